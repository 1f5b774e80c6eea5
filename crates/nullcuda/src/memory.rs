//! Device memory. It is real address space, but costs nothing until something is written to it.
//!
//! The runtime writes only small uploads there. The probe computes the rest of the small values on
//! the CPU, and reads them from there by itself.

use crate::{OUT_OF_MEMORY, Out, SUCCESS, Status, answer, device, fail, pinned, refusals};
use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Far from all that the system maps by itself.
const FIRST_ADDRESS: usize = 0x1000_0000_0000;
/// Linux loads the program itself just above this.
const LAST_ADDRESS: usize = 0x5500_0000_0000;
pub const ALIGNMENT: usize = 2 << 20;

/// Addresses only rise. PyTorch chooses among equal free blocks by address, so a run repeats.
static NEXT_ADDRESS: AtomicUsize = AtomicUsize::new(FIRST_ADDRESS);
/// How many bytes of each device are claimed.
static CLAIMED: Mutex<BTreeMap<c_int, usize>> = Mutex::new(BTreeMap::new());
/// What `cudaMalloc` has given out, by address.
static SEGMENTS: Mutex<BTreeMap<usize, Claim>> = Mutex::new(BTreeMap::new());

static DOWNLOADS: AtomicUsize = AtomicUsize::new(0);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn free_bytes(claimed: &BTreeMap<c_int, usize>, device: c_int) -> usize {
    device::room(device).saturating_sub(claimed.get(&device).copied().unwrap_or(0))
}

/// A part of a device's capacity, until it is dropped.
pub struct Claim {
    device: c_int,
    size: usize,
}

impl Claim {
    /// `None` if the device has no room for it.
    pub fn new(device: c_int, size: usize) -> Option<Self> {
        let mut claimed = lock(&CLAIMED);
        if size > free_bytes(&claimed, device) {
            return None;
        }
        *claimed.entry(device).or_default() += size;
        Some(Self { device, size })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        *lock(&CLAIMED).entry(self.device).or_default() -= self.size;
    }
}

pub fn addresses_left() -> usize {
    LAST_ADDRESS.saturating_sub(NEXT_ADDRESS.load(Ordering::Relaxed))
}

/// The start of a range that has never been used. `protection` is that of `mmap`.
pub fn new_addresses(size: usize, protection: c_int) -> usize {
    let with_a_gap = size.next_multiple_of(ALIGNMENT) + ALIGNMENT;
    let address = NEXT_ADDRESS.fetch_add(with_a_gap, Ordering::Relaxed);
    let start = address as *mut c_void;
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    // SAFETY: these flags never replace a mapping.
    if unsafe { libc::mmap(start, size.max(1), protection, flags, -1, 0) } != start {
        give_up();
    }
    // SAFETY: the mapping is ours. With huge pages, each small write would cost 2 MiB.
    unsafe { libc::madvise(start, size, libc::MADV_NOHUGEPAGE) };
    address
}

/// For when the host refuses. To report that the device is full would be a wrong result.
pub fn give_up() -> ! {
    let reason = c"the simulated GPU cannot map its memory; lift `ulimit -v`, and allow overcommit";
    refusals::tell(reason);
    eprintln!("{}", reason.to_string_lossy());
    std::process::abort();
}

/// A larger one, such as a model's weights, would take as much of the host's memory.
fn largest_upload() -> usize {
    device::setting("NULLCUDA_LARGEST_UPLOAD").unwrap_or(1 << 20)
}

fn is_on_device(address: usize) -> bool {
    (FIRST_ADDRESS..NEXT_ADDRESS.load(Ordering::Relaxed)).contains(&address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: Out<'_, usize>, size: usize) -> Status {
    let Some(claim) = Claim::new(device::current(), size) else { return fail(OUT_OF_MEMORY) };
    let address = new_addresses(size, PROT_READ | PROT_WRITE);
    lock(&SEGMENTS).insert(address, claim);
    answer(out, address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaFree(address: usize) -> Status {
    if let Some(claim) = lock(&SEGMENTS).remove(&address) {
        // SAFETY: the mapping is ours, and the caller has no more use for it.
        unsafe { libc::munmap(address as *mut c_void, claim.size) };
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemGetInfo(free: Out<'_, usize>, total: Out<'_, usize>) -> Status {
    total.write(device::capacity(device::current()));
    answer(free, free_bytes(&lock(&CLAIMED), device::current()))
}

/// A download gives zeros. Some ops read back a count that a kernel should have written, and must
/// not find an old tensor's values there.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpy(to: *mut u8, from: *const u8, size: usize) -> Status {
    // SAFETY: the caller gives two ranges of this size, and device memory is mapped.
    unsafe {
        match (is_on_device(from.addr()), is_on_device(to.addr())) {
            (true, true) => {}
            (true, false) => {
                DOWNLOADS.fetch_add(1, Ordering::Relaxed);
                pinned::clear(to, size);
            }
            (false, true) if size > largest_upload() => {}
            (false, _) => to.copy_from(from, size),
        }
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyAsync(to: *mut u8, from: *const u8, size: usize) -> Status {
    // SAFETY: the contract is the same.
    unsafe { cudaMemcpy(to, from, size) }
}

/// For the probe: how many there have been. It sees by this that ops which it did not watch have read a value.
#[unsafe(no_mangle)]
extern "C" fn nullcuda_downloads() -> c_int {
    DOWNLOADS.load(Ordering::Relaxed) as c_int
}

/// The start of `cudaPointerAttributes`.
#[repr(C)]
struct PointerAttributes {
    /// Two for device memory, and zero for memory that CUDA does not know.
    kind: c_int,
    device: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn cudaPointerGetAttributes(out: Out<'_, PointerAttributes>, address: usize) -> Status {
    const UNREGISTERED: c_int = 0;
    const PINNED: c_int = 1;
    const DEVICE: c_int = 2;
    let kind = if is_on_device(address) {
        DEVICE
    } else if pinned::holds(address, 1) {
        PINNED
    } else {
        UNREGISTERED
    };
    answer(out, PointerAttributes { kind, device: device::current() })
}
