//! The rules for what is left behind and for peaks.

use super::{Standard, bounded, growth};
use crate::course::Judged;
use analysis::findings::{Counter, Finding, Measure, Verdict};
use record::Curve;
use std::cmp::Reverse;

/// Each device's requested bytes, and the nodes. Unlike block sizes, neither jitters.
pub fn exact_counters(devices: usize) -> impl Iterator<Item = (Counter, usize)> {
    (0..devices).map(|device| (Counter::Requested, device)).chain([(Counter::Nodes, 0)])
}

/// All that is wrong with the curve of a run that finished.
pub fn findings(curve: &Curve, standard: Standard<'_>) -> Vec<Finding> {
    let mut findings = growth::findings(curve, standard);
    findings.extend(left_behind(curve, standard));
    let mut peaks = peaks(curve, standard);
    if !standard.manifest.distributed {
        return [findings, peaks].concat();
    }
    // The first finding is the one that is drawn and explained, so that is of the fullest rank.
    let rank =
        |it: Measure| (it.counter == Counter::Reserved, Reverse((it.figure - it.limit) as u64));
    peaks.sort_by_key(|finding| finding.measure.map(rank));
    once_for_like_ranks(&[findings, peaks].concat(), standard.manifest.device_count())
}

/// Ranks that do the same have the same fault, and one sentence will do for them all.
fn once_for_like_ranks(findings: &[Finding], devices: usize) -> Vec<Finding> {
    let device = |finding: &Finding| finding.measure.map_or(0, |measure| measure.device);
    let said_of = |finding: &Finding, which: &str| {
        finding.message.replace(&format!("on device {}", device(finding)), which)
    };
    let fold = |alike: &[Finding]| {
        let mut numbers = Vec::from_iter(alike.iter().map(device));
        numbers.sort_unstable();
        let which = match &Vec::from_iter(numbers.iter().map(usize::to_string))[..] {
            all if all.len() == devices => "on each device".to_owned(),
            [most @ .., last] if !most.is_empty() => {
                format!("on devices {} and {last}", most.join(", "))
            }
            _ => return alike[0].clone(),
        };
        Finding { message: said_of(&alike[0], &which), ..alike[0].clone() }
    };
    findings.chunk_by(|a, b| said_of(a, "") == said_of(b, "")).map(fold).collect()
}

fn left_behind(curve: &Curve, standard: Standard<'_>) -> Vec<Finding> {
    let Some((own, fixed)) = curve.end.as_ref().zip(standard.reference.fixed.end.as_ref()) else {
        return Vec::new();
    };
    let devices = fixed.devices.len();
    let judge = |(counter, device): (Counter, usize)| {
        let figure = counter.level(own, device) as f64;
        let room = match counter {
            Counter::Requested => bounded::room_at_the_end(device, standard),
            _ => 0,
        };
        let limit = (counter.level(fixed, device) + room) as f64;
        let subject = counter.subject(device, devices);
        let left = counter.format(figure);
        let message = format!(
            "{subject} is left behind: {left} after `train` has returned; the limit is {}.",
            counter.format(limit)
        );
        let measure = Some(Measure { counter, device, figure, limit, climb: None });
        (figure > limit).then_some(Finding { verdict: Verdict::LeftBehind, message, measure })
    };
    exact_counters(devices).filter_map(judge).collect()
}

/// The limit on a counter's peak; `None` for one that has no limit in this exercise.
pub fn budget(counter: Counter, device: usize, standard: Standard<'_>) -> Option<u64> {
    let Standard { reference, manifest } = standard;
    let about_reserved = manifest.judges(Judged::Reserved);
    let has_one = match counter {
        Counter::Allocated => true,
        Counter::Reserved => about_reserved || reference.buggy.out_of_memory,
        _ => false,
    };
    let fixed = counter.highest(&reference.fixed, device);
    let buggy = counter.highest(&reference.buggy, device);
    has_one.then(|| match manifest.budget {
        Some(given) if counter == Counter::Allocated || about_reserved => given.0,
        _ if reference.buggy.out_of_memory => manifest.devices.0[device].0,
        _ => fixed + (fixed / 10).max(buggy.saturating_sub(fixed) / 4),
    })
}

fn peaks(curve: &Curve, standard: Standard<'_>) -> Vec<Finding> {
    let devices = standard.manifest.device_count();
    let judge = |(counter, device): (Counter, usize)| {
        let limit = budget(counter, device, standard)?;
        // Doing without the workspace is no fix, so it counts as if it were there.
        let workspace = |curve: &Curve| curve.highest(|sample| sample.device(device).workspace);
        let peak = counter.highest(curve, device)
            + workspace(&standard.reference.fixed).saturating_sub(workspace(curve));
        let figure = peak as f64;
        let limit = limit as f64;
        let subject = counter.subject(device, devices);
        let message = format!(
            "{subject} peaks at {}; the budget is {}.",
            counter.format(figure),
            counter.format(limit)
        );
        let measure = Some(Measure { counter, device, figure, limit, climb: None });
        (figure > limit).then_some(Finding { verdict: Verdict::PeakTooHigh, message, measure })
    };
    let of_counter = |counter| (0..devices).map(move |device| (counter, device));
    [Counter::Allocated, Counter::Reserved]
        .into_iter()
        .flat_map(of_counter)
        .filter_map(judge)
        .collect()
}
