//! Which blocks more than one holder keeps alive. Dropping one of those holders frees none of them.

use record::{Block, Capture};
use std::collections::HashMap;

/// For each keeper, the first two holders that reach it. Two are enough to know that it is shared,
/// so the search is linear.
pub struct Sharing(HashMap<usize, Vec<usize>>);

impl Sharing {
    /// `holders` has the number of each root's holder.
    pub fn new(capture: &Capture, holders: &[usize]) -> Self {
        let mut holds = HashMap::<usize, Vec<usize>>::new();
        for &(keeper, held) in &capture.edges {
            holds.entry(keeper).or_default().push(held);
        }
        let mut reached_by = HashMap::<usize, Vec<usize>>::new();
        // The newest first. In a running step that is the loss, which is the one to name.
        for (root, &holder) in holders.iter().enumerate().rev() {
            let mut waiting = vec![root];
            while let Some(keeper) = waiting.pop() {
                let known = reached_by.entry(keeper).or_default();
                if known.len() < 2 && !known.contains(&holder) {
                    known.push(holder);
                    waiting.extend(holds.get(&keeper).into_iter().flatten());
                }
            }
        }
        Self(reached_by)
    }

    /// A holder other than `own` that keeps the block too.
    pub fn other(&self, block: &Block, own: usize) -> Option<usize> {
        let holders = block.kept_by.iter().filter_map(|keeper| self.0.get(keeper)).flatten();
        holders.copied().find(|&holder| holder != own)
    }
}
