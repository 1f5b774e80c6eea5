//! Finds the steps in a history: the optimizer's updates if it notes them, or else the turns of a
//! loop that is shown to be over steps.

use super::Event;
use super::frames::Stack;
use super::roles::Role;
use super::turns::Turns;
use record::ActionKind;
use std::collections::{BTreeMap, HashMap};

/// A count of repeats is tried first if this many different lines have it.
const WITNESSES: usize = 3;
/// Each try reads the history once more.
const MOST_TRIES: usize = 16;
const MOST_IN_A_LINE: usize = 8;

/// Indices into the trace: where the first step begins, and where each ends.
pub fn boundaries(trace: &[Event], updates: &[u64], stacks: &[Stack]) -> Vec<usize> {
    let has_stacks = trace.iter().any(|event| stacks[event.stack].role != Role::Unknown);
    let before =
        |time: &u64| trace.partition_point(|event| event.time.is_some_and(|own| own <= *time));
    // The notes may reach further back than the history does.
    let mut ends = Vec::from_iter(updates.iter().map(before).filter(|&end| end > 0));
    ends.dedup();
    if ends.is_empty() {
        return repeats(trace, stacks, has_stacks);
    }
    // Each parameter may have an optimizer of its own. With no work between them, updates are one.
    let is_work = |event: &Event| {
        let role = stacks[event.stack].role;
        event.kind == ActionKind::Allocate && !matches!(role, Role::Unknown | Role::Upkeep)
    };
    let mut boundaries = vec![0];
    for pair in ends.windows(2) {
        if !has_stacks || trace[pair[0]..pair[1]].iter().any(is_work) {
            boundaries.push(pair[0]);
        }
    }
    boundaries.extend(ends.last());
    boundaries
}

/// A line that runs once a step has the lowest count of all those that run throughout. One in a
/// layer runs a multiple of that.
fn repeats(trace: &[Event], stacks: &[Stack], has_stacks: bool) -> Vec<usize> {
    let mut by_count = BTreeMap::<usize, Vec<Vec<usize>>>::new();
    for indices in allocations_by_line(trace, stacks, has_stacks) {
        let span = indices[indices.len() - 1] - indices[0];
        let with_last_step = span + span / (indices.len() - 1).max(1);
        if indices.len() > 1 && with_last_step * 4 >= trace.len() * 3 {
            by_count.entry(indices.len()).or_default().push(indices);
        }
    }
    let fewest = by_count.keys().next().copied().unwrap_or(0);
    let first = by_count.values().flatten().map(|indices| indices[0]).min().unwrap_or(0);
    let mut candidates = Vec::from_iter(by_count.into_values().take(MOST_TRIES));
    candidates.sort_by_key(|lines| lines.len() < WITNESSES);
    for lines in candidates {
        // The first of them in the step, when the least of the step's own memory is in use.
        let starts = lines.into_iter().min().unwrap_or_default();
        if Turns::new(trace, stacks, &starts, has_stacks).are_steps(&trace[first], fewest) {
            let stride = allocations_a_step(trace, &starts);
            return starts.into_iter().step_by(stride).chain([trace.len()]).collect();
        }
    }
    Vec::new()
}

/// One line may allocate several times in a step, which shows as a cycle in its sizes.
fn allocations_a_step(trace: &[Event], indices: &[usize]) -> usize {
    let sizes = Vec::from_iter(indices.iter().map(|&index| trace[index].size));
    let is_a_cycle = |&length: &usize| sizes[length..] == sizes[..sizes.len() - length];
    (1..=MOST_IN_A_LINE.min(sizes.len() / 3)).find(is_a_cycle).unwrap_or(1)
}

/// With no stacks, a size has to stand for a line.
fn allocations_by_line(trace: &[Event], stacks: &[Stack], has_stacks: bool) -> Vec<Vec<usize>> {
    let mut by_line = HashMap::<u64, Vec<usize>>::new();
    for (index, event) in trace.iter().enumerate() {
        let is_known = stacks[event.stack].role != Role::Unknown;
        if event.kind == ActionKind::Allocate && (is_known || !has_stacks) {
            let line = if has_stacks { event.stack as u64 } else { event.size };
            by_line.entry(line).or_default().push(index);
        }
    }
    by_line.into_values().collect()
}
