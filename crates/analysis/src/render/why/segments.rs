//! A drawing of the segments, with what pins each.

use super::{MARGIN, Page, beside, place};
use crate::render::{Line, Tone, count};
use record::{Block, Link, Segment, format_bytes};
use std::collections::HashMap;

const BAR: u64 = 24;
/// The allocator has separate segments for blocks up to this size.
const SMALL_LIMIT: u64 = 1 << 20;

/// After a request has failed: the part of the cache that it could not use, and why not.
pub(super) fn unusable(page: &Page<'_>) -> Vec<Line> {
    let device = page.explanation.on_device();
    let wanted = page.explanation.capture.bytes_wanted();
    let hole = device.largest_hole();
    let largest = format_bytes(hole);
    // A free block that is large enough can only be in the other pool. For a small request, PyTorch
    // reports the 2 MiB of a new segment, and no free block of the small pool is that large.
    let why = match hole {
        0 => return Vec::new(),
        _ if hole < wanted => format!("no free block is over {largest}"),
        _ if hole >= 2 * SMALL_LIMIT || wanted <= SMALL_LIMIT => format!(
            "the large pool has a free block of {largest}, but this request is for the small pool (up to 1 MiB)"
        ),
        _ => format!(
            "the small pool has a free block of {largest}, but this request is for the large pool (over 1 MiB)"
        ),
    };
    page.row(Tone::Plain, device.free_bytes(), &format!("reserved but unusable: {why}"))
}

/// The segments with the most free bytes first, and the totals.
pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let device = page.explanation.on_device();
    let groups = like_segments(&device.segments);
    let (shown, rest) = groups.split_at(groups.len().min(page.most_holders));

    let mut lines = Vec::new();
    for group in shown {
        let first = group[0];
        let each = if group.len() > 1 { "each " } else { "" };
        lines.extend(page.row(
            Tone::Plain,
            size(group),
            &format!("[{}] {}", bar(first), sizes(group)),
        ));
        let pinned = format!("{each}{}", pin_text(first));
        lines.extend(Tone::Plain.wrapped(&format!("{:MARGIN$}└ ", ""), &pinned, page.width));
        if let Some(Block { origin: Some(origin), link, .. }) = pin(first)
            && *link != Link::Workspace
        {
            lines.extend(page.quote_op(origin, "  "));
        }
    }
    let rest = rest.concat();
    if !rest.is_empty() {
        lines.extend(page.row(
            Tone::Faint,
            size(&rest),
            &format!("in {}", count(rest.len(), "other segment")),
        ));
    }

    let allocated = format_bytes(device.counters.allocated);
    let free = format_bytes(device.free_bytes());
    let totals = format!("reserved: {allocated} allocated (█) and {free} free (·)");
    lines.extend(page.row(Tone::Heading, device.counters.reserved, &totals));
    let largest = format_bytes(device.largest_hole());
    let limit = format!("The largest free block is {largest}, and none spans two segments.");
    lines.push(beside(Tone::Plain, &limit));
    lines
}

/// Groups the segments that would be drawn alike.
fn like_segments(segments: &[Segment]) -> Vec<Vec<&Segment>> {
    let mut groups: Vec<Vec<&Segment>> = Vec::new();
    let mut by_look = HashMap::new();
    for segment in segments {
        // Wholly free ones go together whatever their size.
        let look = (pin(segment).map(|_| segment.size), bar(segment), pin_text(segment));
        let group = *by_look.entry(look).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(segment);
    }
    groups.sort_by_key(|group| {
        let used: u64 =
            group.iter().flat_map(|segment| segment.in_use()).map(|block| block.size).sum();
        std::cmp::Reverse(size(group) - used)
    });
    groups
}

fn size(group: &[&Segment]) -> u64 {
    group.iter().map(|segment| segment.size).sum()
}

/// `3 segments of 20 MiB`
fn sizes(group: &[&Segment]) -> String {
    let smallest = group.iter().map(|segment| segment.size).min().unwrap_or(0);
    let largest = group.iter().map(|segment| segment.size).max().unwrap_or(0);
    match group.len() {
        1 => "1 segment".to_owned(),
        number if smallest == largest => format!("{number} segments of {}", format_bytes(largest)),
        number => {
            format!("{number} segments of {} to {}", format_bytes(smallest), format_bytes(largest))
        }
    }
}

/// The largest block in use, which keeps the whole segment from going back to the driver.
fn pin(segment: &Segment) -> Option<&Block> {
    segment.in_use().max_by_key(|block| (block.link != Link::Workspace, block.size))
}

pub fn pin_text(segment: &Segment) -> String {
    let in_use: u64 = segment.in_use().map(|block| block.size).sum();
    match pin(segment) {
        Some(_) if in_use == segment.size => "full".to_owned(),
        Some(_) if 8 * in_use > 7 * segment.size => "nearly full".to_owned(),
        Some(Block { link: Link::Workspace, .. }) => "pinned by the workspace".to_owned(),
        Some(Block { size, origin: Some(origin), .. }) => {
            let has_workspace = segment.in_use().any(|block| block.link == Link::Workspace);
            let also = if has_workspace { ", and the workspace" } else { "" };
            format!("pinned by {} from {}{also}", format_bytes(*size), place(origin))
        }
        _ => "wholly free, and cached".to_owned(),
    }
}

fn bar(segment: &Segment) -> String {
    let cell = |index: u64| {
        let start = segment.size * index / BAR;
        let end = segment.size * (index + 1) / BAR;
        let reaches_it = |block: &Block| block.offset < end && start < block.offset + block.size;
        if segment.in_use().any(reaches_it) { '█' } else { '·' }
    };
    (0..BAR).map(cell).collect()
}
