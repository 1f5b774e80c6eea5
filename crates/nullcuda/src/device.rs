//! The devices. Each is like an RTX 3090 but for its capacity: PyTorch picks its kernels by the card.

use crate::{INVALID_DEVICE, Out, SUCCESS, Status, answer, fail};
use std::cell::Cell;
use std::ffi::c_int;

const NAME: &[u8] = b"null sm_86";
const MAJOR: c_int = 8;
const MINOR: c_int = 6;
const MULTIPROCESSORS: c_int = 82;
const THREADS_PER_BLOCK: c_int = 1024;

thread_local! {
    static CURRENT: Cell<c_int> = const { Cell::new(0) };
}

pub fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

fn count() -> c_int {
    setting("NULLCUDA_DEVICES").unwrap_or(1)
}

pub fn capacity(device: c_int) -> usize {
    let list = setting::<String>("NULLCUDA_BYTES").unwrap_or_default();
    let own = list.split(',').take(device as usize + 1).last();
    own.and_then(|bytes| bytes.parse().ok()).unwrap_or(80 << 30)
}

pub fn current() -> c_int {
    CURRENT.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(out: Out<'_, c_int>) -> Status {
    answer(out, count())
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(out: Out<'_, c_int>) -> Status {
    answer(out, count())
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(out: Out<'_, c_int>) -> Status {
    answer(out, current())
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: c_int) -> Status {
    if !(0..count()).contains(&device) {
        return fail(INVALID_DEVICE);
    }
    CURRENT.set(device);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(out: Out<'_, c_int>) -> Status {
    answer(out, 13_000)
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(out: Out<'_, c_int>) -> Status {
    answer(out, 13_000)
}

/// A C struct, filled in by its fields' offsets. CUDA moves them between its major versions.
#[repr(transparent)]
struct Fields<const SIZE: usize>([u8; SIZE]);

impl<const SIZE: usize> Fields<SIZE> {
    fn bytes(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..offset + bytes.len()].copy_from_slice(bytes);
    }

    fn ints(&mut self, offset: usize, values: &[c_int]) {
        self.bytes(offset, &Vec::from_iter(values.iter().flat_map(|value| value.to_ne_bytes())));
    }

    fn size(&mut self, offset: usize, value: usize) {
        self.bytes(offset, &value.to_ne_bytes());
    }
}

/// The offsets in `cudaDeviceProp` that differ between CUDA 12 and 13.
struct Layout {
    multiprocessors: usize,
    threads_per_multiprocessor: usize,
    shared_memory_per_multiprocessor: usize,
    shared_memory_on_request: usize,
}

fn properties<const SIZE: usize>(device: c_int, layout: Layout) -> Fields<SIZE> {
    let mut fields = Fields([0; SIZE]);
    fields.bytes(0, NAME);
    fields.size(288, capacity(device));
    fields.size(296, 49_152); // sharedMemPerBlock
    fields.ints(304, &[65_536, 32]); // regsPerBlock, warpSize
    fields.ints(320, &[THREADS_PER_BLOCK, 1024, 1024, 64]); // and maxThreadsDim
    fields.ints(336, &[c_int::MAX, 65_535, 65_535]); // maxGridSize
    fields.ints(360, &[MAJOR, MINOR]);
    fields.ints(layout.multiprocessors, &[MULTIPROCESSORS]);
    fields.ints(layout.threads_per_multiprocessor, &[1536]);
    fields.size(layout.shared_memory_per_multiprocessor, 102_400);
    fields.ints(layout.shared_memory_per_multiprocessor + 8, &[65_536]); // regsPerMultiprocessor
    fields.size(layout.shared_memory_on_request, 101_376);
    fields.ints(layout.shared_memory_on_request + 16, &[16]); // maxBlocksPerMultiProcessor
    fields
}

/// CUDA 13.
#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceProperties(out: Out<'_, Fields<1008>>, device: c_int) -> Status {
    let layout = Layout {
        multiprocessors: 384,
        threads_per_multiprocessor: 604,
        shared_memory_per_multiprocessor: 624,
        shared_memory_on_request: 672,
    };
    answer(out, properties(device, layout))
}

/// CUDA 12.
#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceProperties_v2(out: Out<'_, Fields<1032>>, device: c_int) -> Status {
    let layout = Layout {
        multiprocessors: 388,
        threads_per_multiprocessor: 624,
        shared_memory_per_multiprocessor: 640,
        shared_memory_on_request: 696,
    };
    answer(out, properties(device, layout))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetAttribute(out: Out<'_, c_int>, attribute: c_int) -> Status {
    let value = match attribute {
        16 => MULTIPROCESSORS,
        75 => MAJOR,
        76 => MINOR,
        // The others that PyTorch asks for are limits, which only size a launch.
        _ => 1024,
    };
    answer(out, value)
}

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<'_, Fields<144>>) -> Status {
    let mut fields = Fields([0; 144]);
    fields.ints(24, &[THREADS_PER_BLOCK]);
    fields.ints(32, &[10 * MAJOR + MINOR; 2]); // ptxVersion, binaryVersion
    answer(out, fields)
}

#[unsafe(no_mangle)]
extern "C" fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    out: Out<'_, c_int>,
) -> Status {
    answer(out, 2)
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceCanAccessPeer(out: Out<'_, c_int>) -> Status {
    answer(out, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetStreamPriorityRange(
    least: Out<'_, c_int>,
    greatest: Out<'_, c_int>,
) -> Status {
    least.write(0);
    answer(greatest, -3)
}
