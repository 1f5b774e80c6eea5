//! Shares large work among threads.
//!
//! A task's result never depends on which thread runs it or on how many there are.

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Mutex;

/// About this many elements make a task: handing over less costs more than it saves.
pub const GRAIN: usize = 1 << 15;
/// The work of an exercise is too small to keep more threads busy.
const DEFAULT_LIMIT: usize = 8;

thread_local! {
    static COUNT: Cell<Option<usize>> = const { Cell::new(None) };
    static HELPERS: RefCell<OnceCell<Option<ThreadPool>>> = const { RefCell::new(OnceCell::new()) };
}

/// Sets how many threads the calling thread's CPU work may use, itself included.
pub fn set_num_threads(count: usize) {
    COUNT.set(Some(count.max(1)));
    HELPERS.take();
}

pub fn count() -> usize {
    COUNT.get().unwrap_or_else(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(DEFAULT_LIMIT);
        COUNT.set(Some(cores));
        cores
    })
}

/// How many items of `size` elements make a task.
pub fn per_task(size: usize) -> usize {
    (GRAIN / size.max(1)).max(1)
}

/// Runs `work` on each task.
pub fn for_each<T>(tasks: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let threads = if tasks.len() > 1 { count().min(tasks.len()) } else { 1 };
    if threads == 1 {
        return tasks.for_each(work);
    }
    let queue = Mutex::new(tasks);
    let next = || queue.lock().expect("taking a task cannot panic").next();
    together(threads, &|| std::iter::from_fn(next).for_each(&work));
}

/// Runs `work` on this thread and on `threads - 1` others, and waits for them all.
fn together(threads: usize, work: &(dyn Fn() + Sync)) {
    HELPERS.with_borrow(|helpers| {
        // If the system gives us no threads, this one does it all.
        let start = || ThreadPoolBuilder::new().num_threads(count() - 1).build().ok();
        let Some(pool) = helpers.get_or_init(start) else { return work() };
        pool.in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    });
}
