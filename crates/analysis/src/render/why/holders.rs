//! The holders that matter, with like ones folded, and what they add up to.

use super::{Page, beside, holder, place, unshown};
use crate::findings::Counter;
use crate::render::{Line, Tone, count};
use crate::why::{Cycle, Holder, How};
use record::{Origin, format_bytes};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// This many like holders, or more, share one row.
const WORTH_FOLDING: usize = 3;
const NEVER_DROPPED: &str = "What is never dropped is in a static, in a cycle of `Rc`s, or was given to `mem::forget` or `Box::leak`.";

pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let rows = rows(page);
    let mut lines = Vec::new();
    let mut above = None;
    for row in &rows {
        lines.extend(match row[..] {
            [only] => holder::lines(page, only, above),
            _ => folded(page, row),
        });
        above = Some(row[0]).filter(|_| row.len() == 1);
    }
    let shown = rows.concat();
    lines.extend(totals(page, &shown));

    let mut told = Vec::new();
    for cycle in shown.iter().filter_map(|holder| holder.cycle.as_ref()) {
        if !told.contains(&cycle) {
            told.push(cycle);
            lines.extend(Tone::Bad.wrapped("", &cycle_text(cycle), page.width));
            lines.extend(page.quote_op(&cycle.origin, ""));
        }
    }
    if shown.iter().any(|holder| holder.never_dropped && holder.globals.is_empty()) {
        lines.extend(Tone::Bad.wrapped("", NEVER_DROPPED, page.width));
    }
    if shown.iter().any(|holder| holder.nodes > 0) {
        lines.extend(parameters_without_optimizer(page));
    }
    lines
}

/// The holders that are worth showing, in their order. Each row has one, or several like ones.
fn rows<'a>(page: &Page<'a>) -> Vec<Vec<&'a Holder>> {
    let mut groups: Vec<Vec<&Holder>> = Vec::new();
    for holder in page.explanation.holders.iter().filter(|holder| holder.suspect) {
        // They come largest first, so like ones are near each other.
        let same_size = groups.iter_mut().rev().take_while(|group| group[0].bytes == holder.bytes);
        match same_size.into_iter().find(|group| are_alike(group[0], holder)) {
            Some(group) => group.push(holder),
            None => groups.push(vec![holder]),
        }
    }
    let mut rows = Vec::new();
    for group in groups {
        if group.len() >= WORTH_FOLDING {
            rows.push(group);
        } else {
            rows.extend(group.into_iter().map(|holder| vec![holder]));
        }
    }

    if page.counter() == Some(Counter::Nodes) {
        rows.sort_by_key(|row| Reverse(row[0].nodes));
    } else {
        let weight = |row: &[&Holder]| row.iter().map(|holder| holder.weight()).sum::<u64>();
        rows.sort_by_key(|row| Reverse(weight(row)));
        // A row of a hundredth of the largest one's bytes is not worth its lines. One from the same
        // line is, since the two could be taken for each other.
        let largest = rows.first().map(|row| (weight(row), &row[0].origin));
        rows.retain(|row| {
            largest
                .is_some_and(|(most, origin)| weight(row) >= most / 100 || row[0].origin == *origin)
        });
    }
    // In a cycle, the tensor with the graph is the link that closes it, so it goes first.
    rows.sort_by_key(|row| Reverse(row[0].cycle.is_some() && row[0].nodes > 0));
    rows.truncate(page.most_holders);
    rows
}

fn bytes(holders: &[&Holder]) -> u64 {
    holders.iter().map(|holder| holder.bytes).sum()
}

/// Whether each is one plain tensor, and they differ only in their line.
fn are_alike(a: &Holder, b: &Holder) -> bool {
    let is_plain = |holder: &Holder| {
        let is_one_buffer =
            matches!(&holder.parts[..], [only] if only.seen == only.bytes && only.blocks == 1);
        holder.handles == 1
            && holder.nodes == 0
            && is_one_buffer
            && holder.cycle.is_none()
            && !holder.never_dropped
    };
    is_plain(a)
        && is_plain(b)
        && (a.bytes, &a.origin.file, &a.callers) == (b.bytes, &b.origin.file, &b.callers)
        && (&a.held_in, a.within) == (&b.held_in, b.within)
}

/// Like holders, which come in the order of their lines.
fn folded(page: &Page<'_>, holders: &[&Holder]) -> Vec<Line> {
    let first = holders[0];
    let last = holders[holders.len() - 1];
    let mut text = format!(
        "{} tensors of {}, from {}:{} to {}",
        holders.len(),
        format_bytes(first.bytes),
        first.origin.file,
        first.origin.line,
        last.origin.line
    );
    if !first.held_in.is_empty() {
        text += &format!(", kept in {}", first.held_in.join(" → "));
    }
    let mut lines = page.row(Tone::Plain, bytes(holders), &text);
    let (quoted, rest) = holders.split_at(holders.len().min(page.most_parts.min(WORTH_FOLDING)));
    lines.extend(quoted.iter().filter_map(|holder| page.quote_op(&holder.origin, "")));
    if !rest.is_empty() {
        lines.push(beside(
            Tone::Faint,
            &format!("and {} like these", count(rest.len(), "more line")),
        ));
    }
    lines
}

/// The rows that make those shown add up to the counter.
fn totals(page: &Page<'_>, shown: &[&Holder]) -> Vec<Line> {
    let named = unshown::worth_a_line(page, shown);
    let is_shown = |holder: &Holder| shown.iter().chain(&named).any(|it| std::ptr::eq(*it, holder));
    let holders = page.explanation.holders.iter();
    let others: Vec<_> = holders.filter(|holder| holder.bytes > 0 && !is_shown(holder)).collect();
    let counters = page.explanation.on_device().counters;

    let mut lines = Vec::new();
    for holder in &named {
        let gradients = holder.parts.iter().filter(|part| part.how == How::Gradient);
        let with = match gradients.map(|part| part.bytes).sum() {
            0 => String::new(),
            bytes => format!(", with {} of gradients", format_bytes(bytes)),
        };
        let text = format!("{}{with}{}", holder::heading(holder), unshown::remark(holder));
        lines.extend(page.row(Tone::Plain, holder.bytes, &text));
    }
    if !others.is_empty() {
        let text = format!("in tensors from {}", count(others.len(), "other place"));
        lines.extend(page.row(Tone::Faint, bytes(&others), &text));
    }
    if counters.workspace > 0 {
        let text = "in the matrix library's workspace, which is no leak";
        lines.extend(page.row(Tone::Faint, counters.workspace, text));
    }
    let text = format!("requested in all; {} as allocated", format_bytes(counters.allocated));
    lines.extend(page.row(Tone::Heading, counters.requested, &text));
    lines
}

fn cycle_text(cycle: &Cycle) -> String {
    let name = cycle.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let what = format!("the {}{name} from {}:{}", cycle.role, cycle.origin.file, cycle.origin.line);
    if cycle.holds_its_owner {
        format!("A cycle: {what} holds the object that holds it, so neither is ever dropped.")
    } else {
        format!("They are inside {what}, whose owner is never dropped.")
    }
}

/// A graph is recorded for their sake, though nothing uses their gradients.
fn parameters_without_optimizer(page: &Page<'_>) -> Vec<Line> {
    let mut by_line = BTreeMap::<&Origin, usize>::new();
    // A checkpoint makes its input a leaf for a moment, and so does a program that hands activations
    // from one device's graph to another's. Those are no parameters.
    let capture = &page.explanation.capture;
    let is_an_input =
        |op| op == "checkpoint" || op == "requires_grad_" && capture.devices.len() > 1;
    let roots = capture.roots.iter().filter(|root| !is_an_input(root.origin.op.as_str()));
    for root in roots.filter(|root| root.lacks_optimizer) {
        *by_line.entry(&root.origin).or_default() += 1;
    }
    let total: usize = by_line.values().sum();
    let Some((origin, &most)) = by_line.iter().max_by_key(|(_, number)| **number) else {
        return Vec::new();
    };
    let these = match total {
        1 => "1 parameter needs gradients and belongs".to_owned(),
        _ => format!("{total} parameters need gradients and belong"),
    };
    let which = if most == total { String::new() } else { format!("{most} of them ") };
    let text = format!("{these} to no optimizer, {which}from {}.", place(origin));
    let mut lines = Tone::Bad.wrapped("", &text, page.width);
    lines.extend(page.quote_op(origin, ""));
    lines
}
