//! The lines under which the host heap grew.

use record::{HeapBlock, Place};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct HeapGrowth {
    pub bytes: u64,
    pub blocks: usize,
    /// The student's lines on the stack, innermost first; empty for what could not be traced.
    pub lines: Vec<Place>,
    /// For a PyTorch script, the container that has it.
    pub path: Option<String>,
    /// Whether that is a library's global.
    pub is_a_librarys: bool,
}

/// Groups one step's surviving blocks by their lines, largest first. What they leave of the
/// average growth `per_step` comes last, with no lines.
pub fn fold(blocks: &[HeapBlock], per_step: u64) -> Vec<HeapGrowth> {
    let mut by_lines = BTreeMap::<_, HeapGrowth>::new();
    for block in blocks.iter().filter(|block| !block.lines.is_empty()) {
        let growth = by_lines.entry(&block.lines).or_default();
        growth.bytes += block.bytes;
        growth.blocks += 1;
        growth.lines.clone_from(&block.lines);
    }
    let mut growth: Vec<_> = by_lines.into_values().collect();
    growth.sort_by_key(|growth| std::cmp::Reverse(growth.bytes));

    let rest = per_step.saturating_sub(growth.iter().map(|growth| growth.bytes).sum());
    if rest > 0 && !blocks.is_empty() {
        growth.push(HeapGrowth { bytes: rest, ..HeapGrowth::default() });
    }
    growth
}
