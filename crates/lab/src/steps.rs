//! The iterator that samples memory between steps.

use crate::Lab;

/// The iterator of [`Lab::steps`].
pub struct Steps<'a, I> {
    lab: &'a Lab,
    items: I,
    /// While a step is running, all that had been requested before it.
    step_began_at: Option<u64>,
}

impl<'a, I> Steps<'a, I> {
    pub(crate) fn new(lab: &'a Lab, items: I) -> Self {
        Self { lab, items, step_began_at: None }
    }

    fn end_step(&mut self) {
        if let Some(before) = self.step_began_at.take() {
            self.lab.bytes_in_steps.update(|bytes| bytes + self.lab.total_requested() - before);
            self.lab.take_sample();
        }
    }
}

impl<I: Iterator> Iterator for Steps<'_, I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        // Before the next item is made, so that a batch is not in the sample.
        self.end_step();
        if self.lab.samples.get() == 0 {
            self.lab.take_sample();
        }
        let before = self.lab.total_requested();
        self.items.next().inspect(|_| self.step_began_at = Some(before))
    }
}

/// A loop that ends early still ends its last step.
impl<I> Drop for Steps<'_, I> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.end_step();
        }
    }
}
