//! The iterator that samples memory between steps.

use crate::Lab;

/// The iterator of [`Lab::steps`].
pub struct Steps<'a, I> {
    lab: &'a Lab,
    items: I,
    in_step: bool,
}

impl<'a, I> Steps<'a, I> {
    pub(crate) fn new(lab: &'a Lab, items: I) -> Self {
        Self { lab, items, in_step: false }
    }
}

impl<I: Iterator> Iterator for Steps<'_, I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        // Before the next item is made, so that a batch is not in the sample.
        if self.in_step || self.lab.samples.get() == 0 {
            self.lab.take_sample();
        }
        let item = self.items.next();
        self.in_step = item.is_some();
        item
    }
}

/// A loop that ends early still ends its last step.
impl<I> Drop for Steps<'_, I> {
    fn drop(&mut self) {
        if self.in_step && !std::thread::panicking() {
            self.lab.take_sample();
        }
    }
}
