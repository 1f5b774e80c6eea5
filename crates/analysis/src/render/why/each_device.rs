//! The peaks of an exercise's devices, side by side.

use super::place;
use crate::render::{Line, Tone};
use crate::why::{Explanation, Kind, Split};
use record::{Framework, format_bytes};
use std::cmp::Reverse;

/// The holders beyond these are summed up in one row.
const MOST_ROWS: usize = 5;
const COLUMN: usize = 10;

/// What is held in one way, on each device.
struct Row {
    name: String,
    bytes: Vec<u64>,
}

/// `peaks` has each device at its own peak. Each column adds up to its last row.
pub fn lines(peaks: &[Explanation], width: usize) -> Vec<Line> {
    let Some(first) = peaks.first() else { return Vec::new() };
    // PyTorch can tell what a tensor is for. In Rust, the line that made it says most.
    let rows = match first.capture.framework {
        Framework::PyTorch => by_kind(peaks),
        Framework::Kindling => by_line(peaks),
    };
    let counters = Vec::from_iter(peaks.iter().map(|peak| peak.on_device().counters));
    let in_rows = |device: usize| rows.iter().map(|row| row.bytes[device]).sum::<u64>();
    let rest = counters.iter().enumerate().map(|(device, counters)| {
        counters.requested.saturating_sub(counters.workspace + in_rows(device))
    });
    let row = |name: &str, bytes| Row { name: name.to_owned(), bytes };
    let others = [
        row("other tensors", rest.collect()),
        row("the workspace", counters.iter().map(|it| it.workspace).collect()),
    ];
    let total = row("requested in all", counters.iter().map(|it| it.requested).collect());

    let devices = peaks.iter().map(|peak| format!("device {}", peak.device));
    let mut lines = vec![line(Tone::Heading, devices, "each at its own peak", width)];
    let mut add = |tone, Row { name, bytes }: &Row| {
        if bytes.iter().any(|&bytes| bytes > 0) {
            lines.push(line(tone, bytes.iter().map(|&bytes| format_bytes(bytes)), name, width));
        }
    };
    rows.iter().for_each(|row| add(Tone::Plain, row));
    others.iter().for_each(|row| add(Tone::Faint, row));
    add(Tone::Heading, &total);
    lines
}

fn line(tone: Tone, cells: impl Iterator<Item = String>, name: &str, width: usize) -> Line {
    let cells: String = cells.map(|cell| format!("{cell:>0$} ", COLUMN - 1)).collect();
    tone.line(format!("{cells} {name}")).cut(width)
}

fn by_kind(peaks: &[Explanation]) -> Vec<Row> {
    let splits = Vec::from_iter(peaks.iter().map(Split::of));
    let row = |kind: Kind, part: fn(&Split) -> u64| Row {
        name: kind.name().to_owned(),
        bytes: splits.iter().map(part).collect(),
    };
    vec![
        row(Kind::Parameters, |split| split.parameters),
        row(Kind::Gradients, |split| split.gradients),
        row(Kind::OptimizerState, |split| split.optimizer_state),
        row(Kind::SavedActivations, |split| split.saved_activations),
    ]
}

fn by_line(peaks: &[Explanation]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (device, peak) in peaks.iter().enumerate() {
        for holder in &peak.holders {
            let name = match (holder.handles, holder.nodes) {
                (0, _) => format!("scratch of {}", place(&holder.origin)),
                (_, 0) => place(&holder.origin),
                _ => format!("graph of {}", place(&holder.origin)),
            };
            let index = rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
                rows.push(Row { name, bytes: vec![0; peaks.len()] });
                rows.len() - 1
            });
            rows[index].bytes[device] += holder.bytes;
        }
    }
    let largest = |row: &Row| row.bytes.iter().copied().max().unwrap_or(0);
    rows.sort_by_key(|row| Reverse(largest(row)));
    let least = rows.first().map_or(0, largest) / 100;
    rows.into_iter().filter(|row| largest(row) >= least).take(MOST_ROWS).collect()
}
