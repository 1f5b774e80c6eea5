//! Counts the host heap, and can note which calls made it grow.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A backtrace takes about a millisecond to turn into text, so only the largest blocks get one.
const MAX_EXPLAINED: usize = 300;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static TRACING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread notes new blocks.
    static NOTING: Cell<bool> = const { Cell::new(false) };
    /// Set while the tracer runs, since it allocates too.
    static BUSY: Cell<bool> = const { Cell::new(false) };
    /// The noted blocks that are still alive, by address.
    static NOTED: RefCell<HashMap<usize, (usize, Backtrace)>> = RefCell::default();
}

pub fn in_use() -> u64 {
    IN_USE.load(Relaxed) as u64
}

/// Beyond this, allocation fails, which stops the program.
pub fn set_limit(bytes: u64) {
    LIMIT.store(bytes.try_into().unwrap_or(usize::MAX), Relaxed);
}

/// Starts or stops noting new blocks. Noted blocks are followed until [`take_noted`].
pub fn note_blocks(on: bool) {
    TRACING.store(true, Relaxed);
    NOTING.set(on);
}

/// The size and the backtrace of the noted blocks that are still alive, largest first.
pub fn take_noted() -> Vec<(u64, String)> {
    TRACING.store(false, Relaxed);
    let mut blocks: Vec<_> = NOTED.take().into_values().collect();
    blocks.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    blocks
        .iter()
        .take(MAX_EXPLAINED)
        .map(|(size, trace)| (*size as u64, trace.to_string()))
        .collect()
}

fn trace(freed: *mut u8, made: *mut u8, old: usize, new: usize) {
    if !TRACING.load(Relaxed) || BUSY.replace(true) {
        return;
    }
    let _ = NOTED.try_with(|noted| {
        let noted = &mut *noted.borrow_mut();
        let earlier = noted.remove(&freed.addr());
        if made.is_null() {
            return;
        }
        // A block is charged with what it gains or loses while blocks are being noted.
        if NOTING.get() {
            let size = (earlier.map_or(0, |(size, _)| size) + new).saturating_sub(old);
            noted.insert(made.addr(), (size, Backtrace::force_capture()));
        } else if let Some((size, backtrace)) = earlier {
            noted.insert(made.addr(), (size.min(new), backtrace));
        }
    });
    BUSY.set(false);
}

/// Counts a block that goes from `old` bytes at `before` to `new` bytes, if the limit allows.
fn resize(before: *mut u8, old: usize, new: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if new > old && IN_USE.load(Relaxed).saturating_add(new - old) > LIMIT.load(Relaxed) {
        // The program is about to stop, and its message needs memory too.
        LIMIT.store(usize::MAX, Relaxed);
        return std::ptr::null_mut();
    }
    let block = allocate();
    if !block.is_null() {
        IN_USE.fetch_add(new.wrapping_sub(old), Relaxed);
        trace(before, block, old, new);
    }
    block
}

// SAFETY: each call is passed to the system's allocator as it is, or fails with a null pointer.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same that `System` needs.
        resize(std::ptr::null_mut(), 0, layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        resize(std::ptr::null_mut(), 0, layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        resize(block, layout.size(), size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        trace(block, std::ptr::null_mut(), layout.size(), 0);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
