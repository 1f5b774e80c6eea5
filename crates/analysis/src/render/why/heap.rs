//! What one step left on the host heap, by the lines that allocated it.

use super::{Page, beside};
use crate::render::{Line, Tone, count};
use crate::why::HeapGrowth;

pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let heap = &page.explanation.heap;
    let traced = heap.iter().take_while(|growth| !growth.lines.is_empty()).count();
    let (shown, rest) = heap.split_at(traced.min(page.most_holders));

    let mut lines = Vec::new();
    for growth in shown {
        let at = &growth.lines[0];
        let text = format!("in {}, at {}:{}", count(growth.blocks, "block"), at.file, at.line);
        lines.extend(page.row(Tone::Plain, growth.bytes, &text));
        lines.extend(page.quote(at, ""));
        for caller in growth.lines[1..].iter().take(page.most_parts) {
            lines.push(beside(
                Tone::Plain,
                &format!("└ called from {}:{}", caller.file, caller.line),
            ));
            lines.extend(page.quote(caller, "  "));
        }
    }
    if !rest.is_empty() {
        lines.extend(page.row(Tone::Faint, total(rest), "elsewhere"));
    }
    lines.extend(page.row(Tone::Heading, total(heap), "of host heap for this one step"));
    lines
}

fn total(growth: &[HeapGrowth]) -> u64 {
    growth.iter().map(|growth| growth.bytes).sum()
}
