//! Runs jobs on several threads, with a progress bar.

use crate::ui::Meter;
use anyhow::Result;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The results of `work`, in the order of `items`. After an error, no further item is begun.
pub fn map<T: Sync, R: Send>(
    label: &str,
    items: &[T],
    jobs: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, meter) = (AtomicUsize::new(0), Meter::new(label, items.len()));
    let results = Mutex::new(Vec::new());
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|&index| index < items.len()) {
            let result = work(&items[index]);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.lock().expect("pushing cannot panic").push((index, result));
            meter.advance();
        }
    };
    std::thread::scope(|scope| {
        (1..jobs.min(items.len())).for_each(|_| drop(scope.spawn(worker)));
        worker();
    });
    let mut results = results.into_inner().expect("pushing cannot panic");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
