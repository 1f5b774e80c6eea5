//! Finds the steps in a history: the optimizer's updates if it notes them, or else what repeats.

use super::Event;
use super::frames::WITHOUT_PYTHON;
use record::ActionKind;
use std::collections::{BTreeMap, HashMap};

/// A count of repeats is believed if this many different stacks have it.
const WITNESSES: usize = 3;

/// Indices into the trace: where the first step begins, and where each ends.
pub fn boundaries(trace: &[Event], updates: &[u64]) -> Vec<usize> {
    let before =
        |time: &u64| trace.partition_point(|event| event.time.is_some_and(|own| own <= *time));
    // The notes may reach further back than the history does.
    let mut ends = Vec::from_iter(std::iter::once(0).chain(updates.iter().map(before)));
    ends.dedup();
    if ends.len() > 1 { ends } else { repeats(trace) }
}

/// A line that runs once a step has the lowest count of all those that run throughout. One in a
/// layer runs a multiple of that.
fn repeats(trace: &[Event]) -> Vec<usize> {
    let mut by_stack = HashMap::<usize, Vec<usize>>::new();
    for (index, event) in trace.iter().enumerate() {
        if event.kind == ActionKind::Allocate {
            by_stack.entry(event.stack).or_default().push(index);
        }
    }
    // A line may allocate several times in a row, but a forward pass's layers are not steps.
    let mut by_count = BTreeMap::<usize, Vec<Vec<usize>>>::new();
    for (_, indices) in by_stack.into_iter().filter(|(stack, _)| *stack > WITHOUT_PYTHON) {
        let span = indices[indices.len() - 1] - indices[0];
        let with_last_step = span + span / (indices.len() - 1).max(1);
        if indices.len() > 1 && with_last_step * 4 >= trace.len() * 3 {
            by_count.entry(indices.len()).or_default().push(indices);
        }
    }
    let believed = by_count.values().find(|stacks| stacks.len() >= WITNESSES);
    let Some(stacks) = believed.or(by_count.values().next()) else { return Vec::new() };
    // The first of them in the step, when the least of the step's own memory is in use.
    let mut starts = stacks.iter().min().cloned().unwrap_or_default();
    starts.push(trace.len());
    starts
}
