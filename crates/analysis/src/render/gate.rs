//! What `check` and `compare` print, as text and as JSON.

use super::why::job::Report;
use super::{Line, Tone, blank, count};
use crate::gate::{Change, Comparison, Gate, Outcome, PeakChange, Profile};
use crate::why::{GpuPeak, Holding, Kind, Source};
use record::format_bytes;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// The column of sizes, with the gap after it.
const MARGIN: &str = "            ";
const MOST_RISES: usize = 6;
const MOST_FALLS: usize = 3;
/// A row with less than this share of the largest is not worth its lines.
const SMALLEST_SHARE: u64 = 100;

/// The evidence comes first and the answer last, where the reader of a CI log begins.
pub fn check(report: &Report<'_>, gate: &Gate, now: &Profile, notes: &[String]) -> Vec<Line> {
    let width = report.width;
    let is_amiss = |name| gate.outcome_of(name).is_some_and(|it| it != Outcome::Pass);
    let has_failed = |name| gate.outcome_of(name) == Some(Outcome::Fail);
    let mut parts = vec![report.heading()];
    let worst = gate.comparison.as_ref().and_then(|it| it.peaks.first());
    let worst = worst.filter(|_| has_failed("baseline"));
    // `why` also names what a rank puts on another's GPU, for which a peak has no holders.
    if is_amiss("steady") || is_amiss("fit") || worst.is_some_and(|it| !it.knows_the_holders()) {
        parts.push(report.body());
    }
    if let Some(worst) = worst {
        parts.push(peak_change(worst, now.peaks.len() > 1, width));
    } else if let Some(peak) = GpuPeak::fullest(&now.peaks)
        && has_failed("max_peak")
        && !is_amiss("steady")
    {
        parts.push(largest_holders(peak, now.peaks.len() > 1, width));
    }

    let mut answer = Vec::new();
    for condition in &gate.conditions {
        let (tone, mark) = match condition.result {
            Outcome::Pass => (Tone::Good, '✓'),
            Outcome::Unknown => (Tone::Heading, '?'),
            Outcome::Fail => (Tone::Bad, '✗'),
        };
        let label = format!("{mark} {:<8}  ", condition.name.replace('_', "-"));
        answer.extend(tone.wrapped(&label, &condition.message, width));
    }
    parts.extend([answer, bullets(notes, width)]);
    paragraphs(parts)
}

pub fn compare(comparison: &Comparison, notes: &[String], width: usize) -> Vec<Line> {
    let has_several = comparison.peaks.len() > 1;
    let mut parts = vec![bullets(notes, width)];
    let mut shown: Vec<&PeakChange> = Vec::new();
    for peak in &comparison.peaks {
        // Ranks mostly change alike.
        let rows = |it: &PeakChange| {
            let row = |it: &Change| (it.sizes(), it.holding().description());
            ([it.before.bytes, it.after.bytes], Vec::from_iter(it.changes.iter().map(row)))
        };
        parts.push(match shown.iter().find(|it| rows(it) == rows(peak)) {
            Some(alike) => {
                let text = format!("On {}, it is as on {}.", peak.after.name(), alike.after.name());
                Tone::Plain.wrapped("", &text, width)
            }
            None => peak_change(peak, has_several, width),
        });
        shown.push(peak);
    }
    paragraphs(parts)
}

pub fn comparison_as_json(comparison: &Comparison) -> Value {
    let side =
        |it: &GpuPeak| json!({ "bytes": it.bytes, "reserved": it.reserved, "during": it.during });
    let holder = |it: &Change| {
        let [before, after] = it.sizes();
        json!({ "change": it.bytes(), "before": before, "after": after, "holder": it.holding() })
    };
    let peak = |it: &PeakChange| {
        json!({
            "rank": it.after.rank,
            "device": it.after.device,
            "before": side(&it.before),
            "after": side(&it.after),
            "change": it.bytes(),
            "moved": it.has_moved(),
            "holders": Vec::from_iter(it.changes.iter().map(holder)),
            "unexplained": it.unexplained(),
        })
    };
    comparison.peaks.iter().map(peak).collect()
}

fn peak_change(peak: &PeakChange, names_the_gpu: bool, width: usize) -> Vec<Line> {
    let PeakChange { before, after, .. } = peak;
    let text = |tone: Tone, text: &str| tone.wrapped("", text, width);
    let on = if names_the_gpu { format!(" on {}", after.name()) } else { String::new() };
    let heading = format!(
        "The peak{on} {}. What is reserved {}.",
        course(before.bytes, after.bytes),
        course(before.reserved, after.reserved)
    );
    let mut lines = text(Tone::Heading, &heading);
    if !peak.knows_the_holders() {
        let why =
            "The holders cannot be compared: one of the runs did not capture them at this peak.";
        return [lines, text(Tone::Plain, why)].concat();
    }
    if peak.changes.is_empty() && peak.unexplained() == 0 {
        return [lines, text(Tone::Plain, "No holder has changed.")].concat();
    }
    if let kinds @ [_, _, ..] = &peak.by_kind()[..] {
        lines.extend(
            kinds.iter().flat_map(|(it, bytes)| row(Tone::Plain, *bytes, it.name(), width)),
        );
        lines.extend(unexplained(peak, width));
    }
    if let (Some(was), Some(is), true) = (&before.during, &after.during, peak.has_moved()) {
        let moved = format!(
            "The peak has moved, from {} to {}. So a holder that is new or gone may only be alive at one of the two moments.",
            was.op_and_place(),
            is.op_and_place()
        );
        lines.push(blank());
        lines.extend(text(Tone::Plain, &moved));
    }
    lines.push(blank());
    lines.extend(text(Tone::Heading, "Holder by holder:"));
    lines.extend(holder_by_holder(peak, width));
    lines
}

/// The largest rises and falls, and the rows that make them add up.
fn holder_by_holder(peak: &PeakChange, width: usize) -> Vec<Line> {
    let largest = peak.changes.iter().map(|it| it.bytes().unsigned_abs()).max().unwrap_or(0);
    let is_notable = |it: &&Change| it.bytes().unsigned_abs() >= largest / SMALLEST_SHARE;
    let notable = || peak.changes.iter().filter(is_notable);
    let (rises, falls) = match peak.bytes() {
        0.. => (MOST_RISES, MOST_FALLS),
        _ => (MOST_FALLS, MOST_RISES),
    };
    let rises = notable().filter(|it| it.bytes() > 0).take(rises);
    let falls = notable().rev().filter(|it| it.bytes() < 0).take(falls);
    let mut shown = Vec::from_iter(rises.chain(falls));
    if peak.changes.len() == shown.len() + 1 {
        shown = Vec::from_iter(&peak.changes);
    }
    // What went the way of the peak comes first.
    shown.sort_by_key(|it| ((it.bytes() > 0) != (peak.bytes() >= 0), -it.bytes().abs()));

    let (mut lines, mut quoted) = (Vec::new(), Vec::new());
    for change in &shown {
        lines.extend(row(Tone::Plain, change.bytes(), &change.holding().description(), width));
        if change.holding().kind != Kind::Rounding {
            lines.extend(Tone::Faint.wrapped(MARGIN, &then_and_now(change), width));
        }
        let side = if change.after.is_empty() { &change.before } else { &change.after };
        lines.extend(side.iter().flat_map(|it| quotes(it, &mut quoted)));
    }
    if let others @ 1.. = peak.changes.len() - shown.len() {
        let in_rows: i64 = shown.iter().map(|it| it.bytes()).sum();
        let rest = peak.bytes() - peak.unexplained() - in_rows;
        let text = format!("in {}; see `--json`", count(others, "other holder"));
        lines.extend(row(Tone::Faint, rest, &text, width));
    }
    lines.extend(unexplained(peak, width));
    lines.extend(row(Tone::Heading, peak.bytes(), "in all", width));
    lines
}

fn unexplained(peak: &PeakChange, width: usize) -> Vec<Line> {
    match peak.unexplained() {
        0 => Vec::new(),
        bytes => row(Tone::Faint, bytes, "that no holder accounts for", width),
    }
}

/// `1 × float32 [64, 512], where it was 1 × float32 [32, 512]`
fn then_and_now(change: &Change) -> String {
    let describe = |side: &[Holding], bytes| match side {
        [only] if !only.tensors.is_empty() => only.tensors.clone(),
        _ => format_bytes(bytes),
    };
    let [before, after] = change.sizes();
    let (was, is) = (describe(&change.before, before), describe(&change.after, after));
    match (before, after) {
        (0, _) => format!("new: {is}"),
        (_, 0) => format!("gone: {was}"),
        _ if was == is => format!("{}, was {}", format_bytes(after), format_bytes(before)),
        _ => format!("{is}; was {was}"),
    }
}

fn largest_holders(peak: &GpuPeak, names_the_gpu: bool, width: usize) -> Vec<Line> {
    let mut holders = Vec::from_iter(&peak.holders);
    holders.sort_by_key(|it| Reverse(it.bytes));
    holders.retain(|it| it.bytes >= peak.bytes / SMALLEST_SHARE);
    holders.truncate(MOST_RISES);
    if holders.is_empty() {
        return Vec::new();
    }
    let row = |tone: Tone, bytes, text: &str| {
        tone.wrapped(&format!("{:>10}  ", format_bytes(bytes)), text, width)
    };
    let on = if names_the_gpu { format!(" on {}", peak.name()) } else { String::new() };
    let mut lines =
        Tone::Heading.wrapped("", &format!("The largest holders at the peak{on}:"), width);
    let mut quoted = Vec::new();
    for holding in &holders {
        lines.extend(row(Tone::Plain, holding.bytes, &holding.description()));
        lines.extend(quotes(holding, &mut quoted));
    }
    if let rest @ 1.. = peak.bytes.saturating_sub(holders.iter().map(|it| it.bytes).sum()) {
        lines.extend(row(Tone::Faint, rest, "elsewhere"));
    }
    lines.extend(row(Tone::Heading, peak.bytes, "in all"));
    lines
}

/// The line that made a holder's tensors and the one that keeps them, unless they are `quoted` already.
fn quotes(holding: &Holding, quoted: &mut Vec<String>) -> Vec<Line> {
    // For these, the model's own line tells more than that of `backward` or `step`.
    let follows_the_model = matches!(holding.kind, Kind::Gradients | Kind::OptimizerState);
    let made_at = Some(&holding.source).filter(|_| !follows_the_model || quoted.is_empty());
    let text = |it: &Source| Some(format!("{MARGIN}{}  {}", it.place(), it.code.as_ref()?));
    let mut lines = Vec::new();
    for text in made_at.into_iter().chain(&holding.set_at).filter_map(text) {
        if !quoted.contains(&text) {
            lines.push(Tone::Code.line(&text).cut(400));
            quoted.push(text);
        }
    }
    lines
}

fn course(before: u64, after: u64) -> String {
    let [was, is, by] = [before, after, before.abs_diff(after)].map(format_bytes);
    let verb = if after > before { "rose" } else { "fell" };
    match () {
        () if before == after => format!("stays at {is}"),
        () if was == is => format!("{verb} by {by}, to {is}"),
        () => format!("{verb} from {was} to {is}"),
    }
}

fn row(tone: Tone, bytes: i64, text: &str, width: usize) -> Vec<Line> {
    let sign = ["-", "", "+"][(bytes.signum() + 1) as usize];
    let figure = format!("{sign}{}", format_bytes(bytes.unsigned_abs()));
    tone.wrapped(&format!("{figure:>10}  "), text, width)
}

fn bullets(notes: &[String], width: usize) -> Vec<Line> {
    notes.iter().flat_map(|note| Tone::Plain.wrapped("· ", note, width)).collect()
}

fn paragraphs(parts: Vec<Vec<Line>>) -> Vec<Line> {
    Vec::from_iter(parts.into_iter().filter(|lines| !lines.is_empty())).join(&blank())
}
