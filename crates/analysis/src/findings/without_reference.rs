//! The rules for a user's own job, which has no reference to be held to.

use super::{Counter, Finding, Measure, Verdict, growth};
use record::script::{Ending, Reach, Variable};
use record::{Block, Capture, Curve, Link, Moment, Record, format_bytes};

/// Libraries keep small constants for good. More than this share of the peak is a leak.
const SHARE_LEFT_BEHIND: f64 = 0.01;

/// All that is wrong, the verdict first. With none, the job is steady as far as it was run.
pub fn findings(record: &Record) -> Vec<Finding> {
    let mut findings = Vec::from_iter(record.script.as_ref().and_then(|it| ending(&it.ending)));
    findings.extend(growth::growths(record).serious);
    let end = record.capture_at(Moment::End);
    // A snapshot cannot tell what reaches a block.
    if let Some((capture, script)) = end.zip(record.script.as_ref()) {
        findings.extend(left_behind(capture, &record.curve, script.collected > 0));
    }
    findings
}

fn ending(ending: &Ending) -> Option<Finding> {
    let (verdict, message) = match ending {
        Ending::Finished | Ending::Stopped => return None,
        Ending::Raised { message, .. } => {
            (Verdict::Crashed, message.lines().next().unwrap_or_default().to_owned())
        }
        Ending::TimedOut { .. } => {
            (Verdict::Timeout, "It ran out of time, which `--timeout` can change.".to_owned())
        }
        Ending::OutOfMemory { .. } => {
            (Verdict::OutOfMemory, "The device ran out of memory.".to_owned())
        }
    };
    Some(Finding::plain(verdict, message))
}

pub fn devices(curve: &Curve) -> usize {
    curve.all().map(|sample| sample.devices.len()).max().unwrap_or(0)
}

/// The one with the highest peak, and of equals the first.
pub fn fullest_device(curve: &Curve) -> usize {
    let peak = |&device: &usize| curve.highest(|sample| sample.device(device).peak_requested);
    (0..devices(curve)).rev().max_by_key(peak).unwrap_or(0)
}

/// Libraries make cycles of their own, so most scripts end with garbage that the collector would
/// free. That counts only if one of the user's lines closes the cycle.
pub fn is_left_behind(variable: &Variable) -> bool {
    let is_the_users_cycle = variable.cycle.as_ref().is_some_and(|cycle| !cycle.places.is_empty());
    match variable.reach {
        Reach::Script | Reach::Scheme => false,
        Reach::Garbage => is_the_users_cycle || variable.collectable != Some(true),
        _ => true,
    }
}

/// Whether a block is in use, though none of the script's variables reaches it.
fn is_out_of_reach(block: &Block, capture: &Capture, is_collected: bool) -> bool {
    let variable = block.root.and_then(|root| capture.roots.get(root)?.variable.as_ref());
    let is_a_tensors = block.origin.as_ref().is_some_and(|origin| !origin.file.is_empty());
    // Where the collector has been freeing such garbage all along, the last of it is there only by chance.
    let is_only_waiting = is_collected && variable.is_some_and(|it| it.collectable == Some(true));
    let is_a_leftover = variable.is_none_or(is_left_behind) && !is_only_waiting;
    is_a_tensors && block.link != Link::Workspace && is_a_leftover
}

fn left_behind(capture: &Capture, curve: &Curve, is_collected: bool) -> Option<Finding> {
    let judge = |device: usize| {
        let blocks = capture.devices[device]
            .blocks()
            .filter(|block| is_out_of_reach(block, capture, is_collected));
        let left: u64 = blocks.map(|block| block.requested).sum();
        let peak = curve.highest(|sample| {
            let counters = sample.device(device);
            counters.peak_requested.saturating_sub(counters.workspace)
        });
        let message = format!(
            "{} is left behind: at the end, none of the script's variables reaches {} of it.",
            Counter::Requested.subject(device, capture.devices.len()),
            format_bytes(left)
        );
        let figure = left as f64;
        let limit = SHARE_LEFT_BEHIND * peak as f64;
        let measure =
            Some(Measure { counter: Counter::Requested, device, figure, limit, climb: None });
        (figure > limit).then_some(Finding { verdict: Verdict::LeftBehind, message, measure })
    };
    (0..capture.devices.len()).find_map(judge)
}
