//! The rules for growth, for what is left behind and for peaks.

use super::{Counter, Finding, Measure, Verdict};
use crate::manifest::{Judged, Manifest};
use crate::reference::Reference;
use record::Curve;

/// A run may rise by this many times the fixed curve's rise.
const GROWTH_ALLOWANCE: f64 = 1.5;
/// The host heap is noisy, so it may rise by this share of the bug's rise besides.
const HEAP_ALLOWANCE: f64 = 0.1;
/// Bytes a step that any program may put on the host heap, for its logs and lists.
const HEAP_BOOKKEEPING: f64 = 65_536.0;

/// The lowest sample in each third of a curve. The lowest, so that a passing bump is no growth.
pub struct Thirds {
    lows: [u64; 3],
    /// From the start of the first third to the start of the last.
    steps: usize,
}

impl Thirds {
    /// The sample before the first step is left out: gradients and optimizer state come after it.
    pub fn of(counter: Counter, curve: &Curve, device: usize) -> Self {
        let levels = counter.levels(curve, device);
        let levels = levels.get(1..).unwrap_or_default();
        if levels.len() < 3 {
            return Self { lows: [0; 3], steps: 1 };
        }
        let start = |third: usize| levels.len() * third / 3;
        let lowest =
            |third| levels[start(third)..start(third + 1)].iter().copied().min().unwrap_or(0);
        Self { lows: [0, 1, 2].map(lowest), steps: start(2) }
    }

    pub fn rises_twice(&self) -> bool {
        self.lows[0] < self.lows[1] && self.lows[1] < self.lows[2]
    }

    pub fn rise(&self) -> f64 {
        self.lows[2].saturating_sub(self.lows[0]) as f64
    }

    pub fn per_step(&self) -> f64 {
        self.rise() / self.steps as f64
    }
}

/// `Memory`, `Reserved memory on device 1`, and so on.
fn subject(counter: Counter, device: usize, devices: usize) -> String {
    let name = match counter {
        Counter::Requested | Counter::Allocated => "Memory",
        Counter::Reserved => "Reserved memory",
        Counter::Nodes => return "The graph".to_owned(),
        Counter::HostHeap => return "The host heap".to_owned(),
    };
    if devices > 1 { format!("{name} on device {device}") } else { name.to_owned() }
}

/// Each device's requested bytes, and the nodes. Unlike block sizes, neither jitters.
pub fn exact_counters(devices: usize) -> impl Iterator<Item = (Counter, usize)> {
    (0..devices).map(|device| (Counter::Requested, device)).chain([(Counter::Nodes, 0)])
}

pub fn growth(curve: &Curve, reference: &Reference, manifest: &Manifest) -> Vec<Finding> {
    let devices = manifest.devices.0.len();
    let about_heap = manifest.judge.contains(&Judged::HostHeap);
    let rise_on_device = |device| Thirds::of(Counter::Requested, &reference.buggy, device).rise();
    let leak: f64 = (0..devices).map(rise_on_device).sum();
    let heap = (about_heap || leak > 0.0).then_some((Counter::HostHeap, 0));
    // A cache may fill up as it likes, as long as it stays within its budget.
    let over_budget = |&device: &usize| {
        budget(Counter::Reserved, device, reference, manifest)
            .is_some_and(|limit| Counter::Reserved.highest(curve, device) > limit)
    };
    let reserved =
        (0..devices).filter(|_| manifest.judge.contains(&Judged::Reserved)).filter(over_budget);
    let counters = exact_counters(devices)
        .chain(heap)
        .chain(reserved.map(|device| (Counter::Reserved, device)));

    let judge = |(counter, device)| {
        let [own, fixed, buggy] =
            [curve, &reference.fixed, &reference.buggy].map(|c| Thirds::of(counter, c, device));
        let allowed = match counter {
            Counter::HostHeap if about_heap => fixed.rise() + HEAP_ALLOWANCE * buggy.rise(),
            // Results may go to the host. The leak itself may not.
            Counter::HostHeap => {
                GROWTH_ALLOWANCE * fixed.rise()
                    + (leak / 2.0).max(HEAP_BOOKKEEPING * own.steps as f64)
            }
            _ => GROWTH_ALLOWANCE * fixed.rise(),
        };
        if !own.rises_twice() || own.rise() <= allowed {
            return None;
        }
        let (figure, limit) = (own.per_step(), allowed / own.steps as f64);
        let in_blocks = Thirds::of(Counter::Allocated, curve, device).per_step();
        let rounding = (counter == Counter::Requested && in_blocks > 2.0 * figure)
            .then(|| format!(" ({} in whole blocks)", counter.format(in_blocks)));
        let bound = if limit > 0.0 {
            format!("the limit is {}", counter.format(limit))
        } else {
            "it should stay flat".to_owned()
        };
        let pauses = counter.levels(curve, device)[1..].windows(2).any(|pair| pair[1] <= pair[0]);
        let average = if pauses { " on average" } else { "" };
        let (subject, rate) = (subject(counter, device, devices), counter.format(figure));
        let message = format!(
            "{subject} grows {rate} a step{average}{}; {bound}.",
            rounding.unwrap_or_default()
        );
        Some(Finding {
            verdict: Verdict::Grows,
            message,
            measure: Some(Measure { counter, device, figure, limit }),
        })
    };
    counters.filter_map(judge).collect()
}

pub fn left_behind(curve: &Curve, reference: &Reference) -> Vec<Finding> {
    let Some((own, fixed)) = curve.end.as_ref().zip(reference.fixed.end.as_ref()) else {
        return Vec::new();
    };
    let devices = fixed.devices.len();
    let judge = |(counter, device): (Counter, usize)| {
        let (figure, limit) =
            (counter.level(own, device) as f64, counter.level(fixed, device) as f64);
        let (subject, left) = (subject(counter, device, devices), counter.format(figure));
        let message = format!(
            "{subject} is left behind: {left} after `train` has returned; the limit is {}.",
            counter.format(limit)
        );
        let measure = Some(Measure { counter, device, figure, limit });
        (figure > limit).then_some(Finding { verdict: Verdict::LeftBehind, message, measure })
    };
    exact_counters(devices).filter_map(judge).collect()
}

/// The limit on a counter's peak; `None` for one that has no limit in this exercise.
pub fn budget(
    counter: Counter,
    device: usize,
    reference: &Reference,
    manifest: &Manifest,
) -> Option<u64> {
    let about_reserved = manifest.judge.contains(&Judged::Reserved);
    let has_one = match counter {
        Counter::Allocated => true,
        Counter::Reserved => about_reserved || reference.buggy.out_of_memory,
        _ => false,
    };
    let (fixed, buggy) =
        (counter.highest(&reference.fixed, device), counter.highest(&reference.buggy, device));
    has_one.then(|| match manifest.budget {
        Some(given) if counter == Counter::Allocated || about_reserved => given.0,
        _ if reference.buggy.out_of_memory => manifest.devices.0[device].0,
        _ => fixed + (fixed / 10).max(buggy.saturating_sub(fixed) / 4),
    })
}

pub fn peaks(curve: &Curve, reference: &Reference, manifest: &Manifest) -> Vec<Finding> {
    let devices = manifest.devices.0.len();
    let judge = |(counter, device): (Counter, usize)| {
        let limit = budget(counter, device, reference, manifest)?;
        // Doing without the workspace is no fix, so it counts as if it were there.
        let workspace = |curve: &Curve| curve.highest(|sample| sample.device(device).workspace);
        let peak = counter.highest(curve, device)
            + workspace(&reference.fixed).saturating_sub(workspace(curve));
        let (figure, limit) = (peak as f64, limit as f64);
        let subject = subject(counter, device, devices);
        let message = format!(
            "{subject} peaks at {}; the budget is {}.",
            counter.format(figure),
            counter.format(limit)
        );
        let measure = Some(Measure { counter, device, figure, limit });
        (figure > limit).then_some(Finding { verdict: Verdict::PeakTooHigh, message, measure })
    };
    let of_counter = |counter| (0..devices).map(move |device| (counter, device));
    [Counter::Allocated, Counter::Reserved]
        .into_iter()
        .flat_map(of_counter)
        .filter_map(judge)
        .collect()
}
