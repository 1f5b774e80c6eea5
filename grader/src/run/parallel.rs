//! Runs jobs on several threads.

use anyhow::Result;
use profiler::{Listener, Notice};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The results of `work`, in the order of `items`. After an error, no further item is begun.
pub fn map<T: Sync, R: Send>(
    label: &str,
    items: &[T],
    jobs: usize,
    listener: Listener,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let total = items.len();
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            if result.is_err() {
                next.store(total, Ordering::Relaxed);
            }
            // Under the lock, so that the counts are told in their order.
            let mut results = results.lock().expect("nothing panics under the lock");
            results.push((index, result));
            listener(Notice::Progress { label, done: results.len(), total });
        }
    };
    listener(Notice::Progress { label, done: 0, total });
    std::thread::scope(|scope| {
        for _ in 1..jobs.min(total) {
            scope.spawn(worker);
        }
        worker();
    });
    listener(Notice::Finished { label, total });

    let mut results = results.into_inner().expect("nothing panics under the lock");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
