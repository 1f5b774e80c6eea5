//! Unified diffs, in colour.

use analysis::render::{Line, Tone, count};

/// A summary shows this many of the lines that went, and as many of those that came.
const SUMMARY_LINES: usize = 6;

pub fn lines(diff: &str) -> Vec<Line> {
    let tone = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => Tone::Faint,
        [b'+', ..] => Tone::Good,
        [b'-', ..] => Tone::Bad,
        _ => Tone::Plain,
    };
    diff.lines().map(|line| tone(line).line(line)).collect()
}

/// The first few changes from one text to another.
pub fn summary(old: &str, new: &str) -> Vec<Line> {
    let diff = similar::TextDiff::from_lines(old, new).unified_diff().context_radius(0).to_string();
    let changed = lines(&diff).into_iter().filter(|line| !line.text().starts_with('@'));
    let (removed, added): (Vec<_>, Vec<_>) = changed.partition(|line| line.text().starts_with('-'));
    let mut summary = Vec::new();
    for lines in [&removed, &added] {
        summary.extend(lines.iter().take(SUMMARY_LINES).map(|line| line.cut(120)));
    }
    let left_out = removed.len() + added.len() - summary.len();
    if left_out > 0 {
        summary.push(Tone::Faint.line(format!("  and {}", count(left_out, "more line"))));
    }
    summary
}
