//! The devices. All are of one kind of card, by which PyTorch picks its kernels.

use crate::card::Card;
use crate::{INVALID_DEVICE, Out, SUCCESS, Status, answer, fail};
use std::cell::Cell;
use std::ffi::c_int;

const THREADS_PER_BLOCK: c_int = 1024;
const REGISTERS: c_int = 65_536;
const WARP: c_int = 32;

thread_local! {
    static CURRENT: Cell<c_int> = const { Cell::new(0) };
}

pub fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

fn count() -> c_int {
    setting("NULLCUDA_DEVICES").unwrap_or(1)
}

/// All devices are alike, so only the number of those that `CUDA_VISIBLE_DEVICES` names matters.
fn count_visible() -> c_int {
    let Some(list) = setting::<String>("CUDA_VISIBLE_DEVICES") else { return count() };
    let is_a_device = |word: &&str| !word.is_empty() && !word.starts_with('-');
    count().min(list.split(',').map(str::trim).take_while(is_a_device).count() as c_int)
}

pub fn capacity(device: c_int) -> usize {
    let list = setting::<String>("NULLCUDA_BYTES").unwrap_or_default();
    let own = list.split(',').take(device as usize + 1).last();
    own.and_then(|bytes| bytes.parse().ok()).unwrap_or(80 << 30)
}

/// What the CUDA context leaves of the capacity.
pub fn room(device: c_int) -> usize {
    capacity(device).saturating_sub(setting("NULLCUDA_CONTEXT").unwrap_or(0))
}

pub fn current() -> c_int {
    CURRENT.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(out: Out<'_, c_int>) -> Status {
    answer(out, count_visible())
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(out: Out<'_, c_int>) -> Status {
    answer(out, count_visible())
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
    let card = Card::get();
    let multiprocessor = card.multiprocessor();
    let mut fields = Fields([0; SIZE]);
    fields.bytes(0, card.name.as_bytes());
    fields.size(288, capacity(device));
    fields.size(296, 49_152); // sharedMemPerBlock
    fields.ints(304, &[REGISTERS, WARP]); // regsPerBlock, warpSize
    fields.ints(320, &[THREADS_PER_BLOCK, 1024, 1024, 64]); // and maxThreadsDim
    fields.ints(336, &[c_int::MAX, 65_535, 65_535]); // maxGridSize
    fields.ints(360, &[card.major, card.minor]);
    fields.ints(layout.multiprocessors, &[card.multiprocessors]);
    let cache = setting("NULLCUDA_L2").unwrap_or(6 << 20);
    fields.ints(layout.threads_per_multiprocessor - 8, &[cache]); // l2CacheSize
    fields.ints(layout.threads_per_multiprocessor, &[multiprocessor.threads]);
    fields.size(layout.shared_memory_per_multiprocessor, multiprocessor.shared_memory);
    fields.ints(layout.shared_memory_per_multiprocessor + 8, &[REGISTERS]); // regsPerMultiprocessor
    fields.size(layout.shared_memory_on_request, multiprocessor.shared_memory_for_a_block);
    fields.ints(layout.shared_memory_on_request + 16, &[multiprocessor.blocks]);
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
    let card = Card::get();
    let multiprocessor = card.multiprocessor();
    // The numbers are those of `cudaDeviceAttr`.
    let value = match attribute {
        10 => WARP,
        12 | 82 => REGISTERS,
        16 => card.multiprocessors,
        39 => multiprocessor.threads,
        75 => card.major,
        76 => card.minor,
        81 => multiprocessor.shared_memory as c_int,
        97 => multiprocessor.shared_memory_for_a_block as c_int,
        106 => multiprocessor.blocks,
        // The others that PyTorch asks for are limits, which only size a launch.
        _ => 1024,
    };
    answer(out, value)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(out: Out<'_, c_int>, attribute: c_int) -> Status {
    cudaDeviceGetAttribute(out, attribute)
}

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<'_, Fields<144>>) -> Status {
    let card = Card::get();
    let mut fields = Fields([0; 144]);
    fields.ints(24, &[THREADS_PER_BLOCK]);
    // CUB fails on an architecture that PyTorch's wheel was not built for. An Ada card runs the code for sm_86.
    let built_for = match 10 * card.major + card.minor {
        70 => 75,
        89 => 86,
        own => own,
    };
    fields.ints(32, &[built_for; 2]); // ptxVersion, binaryVersion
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
