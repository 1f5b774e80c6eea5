//! The lines under which the host heap grew.

use super::backtrace::own_lines;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Growth {
    pub bytes: u64,
    pub blocks: usize,
    /// The student's lines on the stack, innermost first; empty for what could not be traced.
    pub lines: Vec<Place>,
}

#[derive(Serialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

/// Groups one step's surviving blocks by their lines, largest first. What they leave of the
/// average growth `per_step` comes last, with no lines.
pub fn fold(blocks: &[(u64, String)], per_step: u64) -> Vec<Growth> {
    let mut by_lines = BTreeMap::<_, (u64, usize)>::new();
    for (size, backtrace) in blocks {
        let mut lines = own_lines(backtrace);
        // The outermost is always `main`.
        lines.truncate(lines.len().max(2) - 1);
        let (bytes, count) = by_lines.entry(lines).or_default();
        (*bytes, *count) = (*bytes + size, *count + 1);
    }
    let traced = by_lines.into_iter().filter(|(lines, _)| !lines.is_empty()).map(
        |(lines, (bytes, blocks))| Growth {
            bytes,
            blocks,
            lines: lines.into_iter().map(|(file, line)| Place { file, line }).collect(),
        },
    );
    let mut growth: Vec<_> = traced.collect();
    growth.sort_by_key(|growth| std::cmp::Reverse(growth.bytes));
    let rest = per_step.saturating_sub(growth.iter().map(|growth| growth.bytes).sum());
    growth.extend((rest > 0 && !blocks.is_empty()).then_some(Growth {
        bytes: rest,
        blocks: 0,
        lines: Vec::new(),
    }));
    growth
}
