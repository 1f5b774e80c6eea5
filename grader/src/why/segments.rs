//! A drawing of the segments, with what pins each.

use super::render::{place, quote};
use crate::source::Source;
use crate::ui::{Line, Tone, count};
use record::{Block, Link, Scene, Segment, format_bytes};

const BAR: usize = 24;

fn used(segment: &Segment) -> impl Iterator<Item = &Block> {
    segment.blocks.iter().filter(|block| block.origin.is_some())
}

/// The largest block in use, which keeps the whole segment from going back to the driver.
fn pin(segment: &Segment) -> Option<&Block> {
    used(segment).max_by_key(|block| (block.link != Link::Workspace, block.size))
}

pub fn pin_text(segment: &Segment) -> String {
    match pin(segment).and_then(|block| Some((block, block.origin.as_ref()?))) {
        None => "wholly free, and cached".to_owned(),
        Some((block, _)) if block.link == Link::Workspace => "pinned by the workspace".to_owned(),
        Some((block, origin)) => {
            let also = used(segment).any(|block| block.link == Link::Workspace);
            format!(
                "pinned by {} from {}{}",
                format_bytes(block.size),
                place(origin),
                if also { ", and the workspace" } else { "" }
            )
        }
    }
}

fn bar(segment: &Segment) -> String {
    let cell = |index: u64| {
        let (start, end) =
            (segment.size * index / BAR as u64, segment.size * (index + 1) / BAR as u64);
        if used(segment).any(|block| block.offset < end && start < block.offset + block.size) {
            '█'
        } else {
            '·'
        }
    };
    (0..BAR as u64).map(cell).collect()
}

/// At most `most` rows of segments, the ones with the most free bytes first. Like ones are folded.
pub fn lines(scene: &Scene, device: usize, source: &Source, most: usize) -> Vec<Line> {
    let mut groups: Vec<Vec<&Segment>> = Vec::new();
    let mut by_look = std::collections::HashMap::new();
    for segment in &scene.devices[device].segments {
        let look = (pin(segment).map(|_| segment.size), bar(segment), pin_text(segment));
        let group = *by_look.entry(look).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[group].push(segment);
    }
    let size = |group: &[&Segment]| group.iter().map(|segment| segment.size).sum::<u64>();
    let free = |group: &[&Segment]| {
        size(group) - group.iter().flat_map(|s| used(s)).map(|block| block.size).sum::<u64>()
    };
    groups.sort_by_key(|group| std::cmp::Reverse(free(group)));

    let mut lines = Vec::new();
    for group in groups.iter().take(most) {
        let (first, total) = (group[0], format_bytes(size(group)));
        let (smallest, largest) =
            group.iter().fold((u64::MAX, 0), |(low, high), s| (low.min(s.size), high.max(s.size)));
        let sizes = match (group.len(), smallest == largest) {
            (1, _) => "1 segment".to_owned(),
            (number, true) => format!("{number} segments of {}", format_bytes(largest)),
            (number, false) => format!(
                "{number} segments of {} to {}",
                format_bytes(smallest),
                format_bytes(largest)
            ),
        };
        lines.push(Tone::Plain.line(format!("{total:>9}  [{}] {sizes}", bar(first))));
        lines.push(Tone::Plain.line(format!(
            "{:11}└ {}{}",
            "",
            if group.len() > 1 { "each " } else { "" },
            pin_text(first)
        )));
        let pinned_by = pin(first)
            .filter(|block| block.link != Link::Workspace)
            .and_then(|block| block.origin.as_ref());
        lines.extend(pinned_by.and_then(|origin| quote(source, &origin.file, origin.line, "  ")));
    }
    if groups.len() > most {
        let rest = groups[most..].concat();
        lines.push(Tone::Faint.line(format!(
            "{:>9}  in {}",
            format_bytes(size(&rest)),
            count(rest.len(), "other segment")
        )));
    }
    lines
}
