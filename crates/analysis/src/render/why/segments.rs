//! A drawing of the segments, with what pins each.

use super::{MARGIN, Page, beside, place, streams};
use crate::render::{Line, Tone, count};
use record::{Block, Link, Origin, Segment, format_bytes};
use std::collections::{BTreeMap, HashMap};

const BAR: u64 = 24;
const PARTLY_FREE: char = '▒';
/// The allocator has separate segments for blocks up to this size.
const SMALL_LIMIT: u64 = 1 << 20;
const PAGES: &str = "An expandable segment grows by pages, by default of 20 MiB (2 MiB in the small pool). \
    Each wholly free page can go back to the driver, but one block in use pins its page.";

/// After a request has failed: the part of the cache that it could not use, and why not.
pub(super) fn unusable(page: &Page<'_>) -> Vec<Line> {
    let device = page.explanation.on_device();
    let wanted = page.explanation.capture.bytes_wanted();
    let hole = device.largest_hole();
    let largest = format_bytes(hole);
    let has_it = |segment: &&Segment| holes(segment).any(|block| block.size == hole);
    let Some(segment) = device.segments.iter().find(has_it) else { return Vec::new() };
    // For a small request, PyTorch's message has the 2 MiB of a new segment.
    let why = match segment.small {
        _ if hole < wanted && segment.expandable => format!(
            "no free block is over {largest}, and only wholly free pages can go back to the driver"
        ),
        _ if hole < wanted => format!("no free block is over {largest}"),
        false if wanted <= 2 * SMALL_LIMIT => format!(
            "the large pool has a free block of {largest}, but this request is for the small pool (up to 1 MiB)"
        ),
        true if wanted > SMALL_LIMIT => format!(
            "the small pool has a free block of {largest}, but this request is for the large pool (over 1 MiB)"
        ),
        _ => format!(
            "a block of {largest} is free, but the failed op was using it, or it is kept for another stream, pool or size"
        ),
    };
    page.row(Tone::Plain, device.free_bytes(), &format!("reserved but unusable: {why}"))
}

/// The segments with the most free bytes first, and the totals.
pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let device = page.explanation.on_device();
    let groups = like_segments(&device.segments);
    let (shown, rest) = groups.split_at(groups.len().min(page.most_holders));

    let mut lines = streams::lines(page);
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
    let mut totals = format!("reserved: {allocated} allocated (█) and {free} free (·)");
    if shown.iter().any(|group| bar(group[0]).contains(PARTLY_FREE)) {
        totals += &format!("; {PARTLY_FREE} has both");
    }
    lines.extend(page.row(Tone::Heading, device.counters.reserved, &totals));
    let largest = format_bytes(device.largest_hole());
    let limit = format!("The largest free block is {largest}, and none spans two segments.");
    lines.push(beside(Tone::Plain, &limit));
    if device.has_expandable_segments() {
        lines.extend(Tone::Plain.wrapped(&format!("{:MARGIN$}", ""), PAGES, page.width));
    }
    lines
}

/// Groups the segments that would be drawn alike.
fn like_segments(segments: &[Segment]) -> Vec<Vec<&Segment>> {
    let mut groups: Vec<Vec<&Segment>> = Vec::new();
    let mut by_look = HashMap::new();
    for segment in segments {
        // Wholly free ones go together whatever their size.
        let look = (
            segment.expandable,
            pin(segment).map(|_| segment.size),
            bar(segment),
            pin_text(segment),
        );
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
    let kind = if group[0].expandable { "expandable segment" } else { "segment" };
    let segments = count(group.len(), kind);
    match group.len() {
        1 => segments,
        _ if smallest == largest => format!("{segments} of {}", format_bytes(largest)),
        _ => format!("{segments} of {} to {}", format_bytes(smallest), format_bytes(largest)),
    }
}

fn holes(segment: &Segment) -> impl Iterator<Item = &Block> {
    segment.blocks.iter().filter(|block| block.origin.is_none())
}

/// The largest block in use, which keeps the whole segment from going back to the driver.
fn pin(segment: &Segment) -> Option<&Block> {
    if segment.expandable {
        return beside_most_free_bytes(segment);
    }
    segment.in_use().max_by_key(|block| (block.link != Link::Workspace, block.size))
}

/// In an expandable segment a block pins only its own pages, so what matters is the blocks beside the
/// free ones. This is one from the line whose blocks have the most free bytes beside them.
fn beside_most_free_bytes(segment: &Segment) -> Option<&Block> {
    let mut by_origin = BTreeMap::new();
    for pair in segment.blocks.windows(2) {
        for (block, neighbour) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
            if let (Some(origin), None) = (&block.origin, &neighbour.origin) {
                by_origin.entry(origin).or_insert((0, block)).0 += neighbour.size;
            }
        }
    }
    let most = by_origin.into_values().max_by_key(|(free, _)| *free);
    most.map(|(_, block)| block).or(segment.in_use().next())
}

/// `200 MiB free in 20 blocks, beside 10 MiB from randn at train.py:4`
fn free_text(segment: &Segment, pin: &Block, origin: &Origin) -> String {
    let free = format_bytes(holes(segment).map(|block| block.size).sum());
    let neighbour = match pin.link {
        Link::Workspace => "the workspace".to_owned(),
        _ => format!("{} from {}", format_bytes(pin.size), place(origin)),
    };
    match holes(segment).count() {
        1 => format!("{free} free in 1 block, beside {neighbour}"),
        number => format!("{free} free in {number} blocks, beside such blocks as {neighbour}"),
    }
}

pub fn pin_text(segment: &Segment) -> String {
    let in_use: u64 = segment.in_use().map(|block| block.size).sum();
    match pin(segment) {
        Some(_) if in_use == segment.size => "full".to_owned(),
        Some(_) if 8 * in_use > 7 * segment.size => "nearly full".to_owned(),
        Some(pin @ Block { origin: Some(origin), .. }) if segment.expandable => {
            free_text(segment, pin, origin)
        }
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
        let inside = |block: &Block| {
            end.min(block.offset + block.size).saturating_sub(start.max(block.offset))
        };
        match segment.in_use().map(inside).sum::<u64>() {
            0 => '·',
            // One such segment is the whole cache, so a cell has many blocks, and nearly all would look full.
            used if segment.expandable && 8 * used <= 7 * (end - start) => PARTLY_FREE,
            _ => '█',
        }
    };
    (0..BAR).map(cell).collect()
}
