//! Pinned host memory. Like the devices' own, it costs nothing while it holds only zeros.

use crate::memory::lock;
use crate::{OUT_OF_MEMORY, Out, SUCCESS, Status, answer, fail};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

/// A multiple of every system's page.
const PAGES: usize = 1 << 20;

/// The size of each block, by its address.
static BLOCKS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
extern "C" fn cudaHostAlloc(out: Out<'_, *mut c_void>, size: usize) -> Status {
    // SAFETY: any size may be asked for.
    let memory = unsafe { libc::calloc(1, size.max(1)) };
    if memory.is_null() {
        return fail(OUT_OF_MEMORY);
    }
    lock(&BLOCKS).insert(memory.addr(), size);
    answer(out, memory)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaFreeHost(memory: *mut c_void) -> Status {
    lock(&BLOCKS).remove(&memory.addr());
    // SAFETY: it came from `cudaHostAlloc`.
    unsafe { libc::free(memory) };
    SUCCESS
}

/// Whether the whole range is pinned.
pub fn holds(start: usize, size: usize) -> bool {
    let last_block = lock(&BLOCKS).range(..=start).next_back().map(|(at, size)| at + size);
    last_block.is_some_and(|end| start + size <= end)
}

/// Fills host memory with zeros. Pinned pages are given back instead, and then read as zeros: a job
/// that offloads, or a compiler that sets a tensor aside, may copy more than this machine has.
///
/// # Safety
/// The range can be written.
pub unsafe fn clear(start: *mut u8, size: usize) {
    let is_pinned = holds(start.addr(), size);
    let head = start.align_offset(PAGES).min(size);
    let middle = if is_pinned { (size - head) / PAGES * PAGES } else { 0 };
    // SAFETY: the three parts make up the range, and `calloc`'s pages are private and anonymous.
    unsafe {
        start.write_bytes(0, head);
        libc::madvise(start.add(head).cast(), middle, libc::MADV_DONTNEED);
        start.add(head + middle).write_bytes(0, size - head - middle);
    }
}
