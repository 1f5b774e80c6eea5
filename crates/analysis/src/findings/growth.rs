//! What grows in a user's own job, and whether that is enough to matter.

use super::without_reference::devices;
use super::{Counter, Finding, Measure, Thirds, Verdict};
use record::script::{HostGrowth, Script, StepKind};
use record::{Curve, Record, Sample};

/// Bytes a step that a library may keep on the host, for its logs and its caches of types.
const HEAP_BOOKKEEPING: f64 = 4096.0;
/// The script's own collections on the host matter once they would come to this.
const HEAP_IN_ALL: f64 = (1 << 30) as f64;
/// With steps of many sizes, reserved memory matters once it is twice what is allocated, and this much more.
const CACHE_SLACK: u64 = 40 << 20;
/// With steps of one size, the cache has settled after so many.
const STEPS_TO_SETTLE: usize = 30;
/// Bytes a step that are a few numbers, kept for a plot.
const FEW_NUMBERS: f64 = 1024.0;
/// They are harmless if they stay below this share of the card over the whole job.
const HARMLESS_SHARE: f64 = 0.02;
/// A job is taken to have at least so many steps, since a short one may be a trial of a long one.
const LONG_JOB: u64 = 100_000;
/// Nodes a step. A model that gains a layer now and then has a larger graph, and no leak.
const FEW_NODES: f64 = 0.1;
/// For a snapshot, which does not tell.
const USUAL_CAPACITY: u64 = 24 << 30;

/// Each with the largest first.
#[derive(Default)]
pub struct Growths {
    pub serious: Vec<Finding>,
    pub harmless: Vec<Finding>,
}

/// A counter's rise, which may come only every so many steps.
#[derive(Clone, Copy)]
struct Rate {
    gain: f64,
    every: usize,
    has_pauses: bool,
}

impl Rate {
    fn per_step(self) -> f64 {
        self.gain / self.every as f64
    }
}

pub fn growths(record: &Record) -> Growths {
    let (curve, script) = (&record.curve, record.script.as_ref());
    // A key-value cache grows with each token by design.
    let source = script.and_then(|script| script.step_source.as_ref());
    if source.is_some_and(|source| source.kind == StepKind::Tokens) {
        return Growths::default();
    }
    let judge = |counter, device, limit| finding(counter, curve, script, device, limit);
    let mut all = Vec::new();
    for device in 0..devices(curve) {
        let in_use = judge(Counter::Requested, device, 0.0);
        // The cache grows with what is in use, and is news only where it outgrows that.
        let limit = 2.0 * growth_per_step(Counter::Allocated, curve, script, device);
        let has_settled = are_steps_alike(script) && curve.last_step() >= STEPS_TO_SETTLE;
        let is_news = cache_matters(curve, device) || has_settled && in_use.is_none();
        all.extend(in_use);
        all.extend(judge(Counter::Reserved, device, limit).filter(|_| is_news));
    }
    all.extend(judge(Counter::HostHeap, 0, heap_limit(script)));
    all.sort_by(|a, b| rate_of(b).total_cmp(&rate_of(a)));
    // Where each batch is longer than the last, so are the variables that have it.
    let of_peaks = (0..devices(curve)).map(|device| {
        let peaks = curve.samples.iter().skip(1).map(|it| it.device(device).peak_requested);
        rate_over(&Vec::from_iter(peaks), 0, false).map_or(0.0, Rate::per_step)
    });
    let largest = of_peaks.chain(all.iter().map(rate_of)).fold(0.0, f64::max);
    let (harmless, mut serious): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| is_harmless(it, largest, record));
    serious.extend(judge(Counter::Nodes, 0, FEW_NODES));
    Growths { serious, harmless }
}

fn rate_of(finding: &Finding) -> f64 {
    finding.measure.map_or(0.0, |measure| measure.figure)
}

fn are_steps_alike(script: Option<&Script>) -> bool {
    // Garbage comes and goes at no fixed step.
    script.is_some_and(|script| !script.reached.is_varied && script.collected == 0)
}

fn heap_limit(script: Option<&Script>) -> f64 {
    // A script may collect its results by design, but not there.
    let is_hidden = |growth: &HostGrowth| growth.is_a_librarys || growth.path.contains("_hooks");
    match script {
        Some(script) if !script.host.iter().any(is_hidden) => {
            HEAP_IN_ALL / script.reached.length.unwrap_or(LONG_JOB).max(1) as f64
        }
        _ => HEAP_BOOKKEEPING,
    }
}

fn is_harmless(finding: &Finding, largest: f64, record: &Record) -> bool {
    let Some(Measure { counter: Counter::Requested, device, figure, .. }) = finding.measure else {
        return false;
    };
    let script = record.script.as_ref();
    let steps = script.and_then(|it| it.reached.length).unwrap_or(0).max(LONG_JOB);
    let capacity = script.and_then(|it| it.capacity).unwrap_or(USUAL_CAPACITY);
    let in_all = blocks_per_step(record, device) * steps as f64;
    let is_a_bystander = figure < largest / 1000.0;
    is_a_bystander || figure <= FEW_NUMBERS && in_all < HARMLESS_SHARE * capacity as f64
}

/// The growth in whole blocks, of which the smallest has 512 bytes.
pub fn blocks_per_step(record: &Record, device: usize) -> f64 {
    let growth = |counter| growth_per_step(counter, &record.curve, record.script.as_ref(), device);
    growth(Counter::Allocated).max(growth(Counter::Requested))
}

fn finding(
    counter: Counter,
    curve: &Curve,
    script: Option<&Script>,
    device: usize,
    limit: f64,
) -> Option<Finding> {
    let rate = rate(counter, curve, script, device).filter(|rate| rate.per_step() > limit)?;
    let how_often = match rate {
        Rate { every: 1, has_pauses: false, .. } => "a step".to_owned(),
        Rate { every: 1, .. } => "a step on average".to_owned(),
        Rate { every, .. } => format!("every {every} steps"),
    };
    let subject = counter.subject(device, devices(curve));
    let message = format!("{subject} grows {} {how_often}.", counter.format(rate.gain));
    let measure = Some(Measure { counter, device, figure: rate.per_step(), limit, climb: None });
    Some(Finding { verdict: Verdict::Grows, message, measure })
}

/// A counter's growth a step; zero unless it stands out from the differences between steps.
pub fn growth_per_step(
    counter: Counter,
    curve: &Curve,
    script: Option<&Script>,
    device: usize,
) -> f64 {
    rate(counter, curve, script, device).map_or(0.0, Rate::per_step)
}

fn rate(counter: Counter, curve: &Curve, script: Option<&Script>, device: usize) -> Option<Rate> {
    let mut levels = counter.levels(curve, device);
    if counter == Counter::Reserved {
        // Once the cache has filled the card, the allocator gives it back and begins again.
        let full = script.and_then(|it| it.capacity).map_or(u64::MAX, |capacity| capacity / 10 * 8);
        levels.truncate(
            levels.iter().position(|&level| level > full).map_or(usize::MAX, |at| at + 1),
        );
    }
    let levels = levels.get(1..).unwrap_or_default();
    let peak = curve.highest(|sample| sample.device(device).peak_requested);
    let trifle = if counter == Counter::Requested { peak / 1000 } else { 0 };
    let of = |levels: &[u64]| rate_over(levels, trifle, are_steps_alike(script));
    // A leak may begin late, as after a warm-up. It then rises above all that came before.
    let late = |start: usize| {
        let (before, after) = levels.split_at(start);
        let is_above = after.get(after.len() * 2 / 3..)?.iter().min() > before.iter().max();
        let is_long_enough = after.len() >= 12 && after.is_sorted();
        of(after).filter(|_| is_above && is_long_enough && script.is_some())
    };
    of(levels).or_else(|| late(levels.len() / 2)).or_else(|| late(levels.len() * 3 / 4))
}

fn rate_over(levels: &[u64], trifle: u64, are_steps_alike: bool) -> Option<Rate> {
    let thirds = Thirds::of_levels(levels);
    // What is kept for an epoch and then let go is no noise, so an even rise beneath it is a leak.
    let is_even = (0.25..=0.75).contains(&(thirds.late_rise() / thirds.rise()));
    let is_clear = are_steps_alike && is_even
        || stands_out(levels, &thirds, trifle)
        || rises_throughout(levels);
    if !thirds.rises_twice() || !is_clear || has_levelled_off(levels) {
        return None;
    }
    // Where every step adds some, the usual one says more than an average with the first in it.
    let gains = Vec::from_iter(levels.windows(2).map(|pair| pair[1].saturating_sub(pair[0])));
    if !gains.contains(&0) {
        return Some(Rate { gain: median(gains) as f64, every: 1, has_pauses: false });
    }
    let on_average = Rate { gain: thirds.per_step(), every: 1, has_pauses: true };
    Some(in_rounds(levels).unwrap_or(on_average))
}

/// With batches of many sizes, one curve in six would rise twice by chance.
fn stands_out(levels: &[u64], thirds: &Thirds, trifle: u64) -> bool {
    let mut first_third = levels[..levels.len() / 3].to_vec();
    first_third.sort_unstable();
    let Some(&usual_high) = first_third.get(first_third.len() * 3 / 4) else { return false };
    let stays_above = levels[levels.len() * 2 / 3..].iter().all(|&level| level > usual_high);
    // Models or batches of several sizes may also come in a rising order, and then some are smaller again.
    let falls = levels.windows(2).filter(|pair| pair[1] < pair[0]).map(|pair| pair[0] - pair[1]);
    let falls = Vec::from_iter(falls);
    let noise = if falls.is_empty() { 0 } else { median(falls).max(trifle) };
    stays_above && thirds.rise() > noise as f64
}

/// A long run shows a rise that is far below the differences between its steps: the lowest of each eighth rises.
fn rises_throughout(levels: &[u64]) -> bool {
    let lows = levels.chunks(levels.len().div_ceil(8).max(1)).map(|part| part.iter().min());
    levels.len() >= 80 && lows.is_sorted_by(|earlier, later| earlier < later)
}

/// What each step after the first has added for good.
fn lasting_rises(levels: &[u64]) -> Vec<u64> {
    let mut floors = levels.to_vec();
    for step in (1..floors.len()).rev() {
        floors[step - 1] = floors[step - 1].min(floors[step]);
    }
    floors.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// As a cache does. The last fifth is flat, which is far longer than any earlier pause.
fn has_levelled_off(levels: &[u64]) -> bool {
    let rises = lasting_rises(levels);
    let mut pauses = Vec::from_iter(rises.split(|&rise| rise > 0).map(<[u64]>::len));
    let last = pauses.pop().unwrap_or(0);
    last >= (levels.len() / 5).max(20) && pauses.iter().all(|&pause| last > 2 * pause)
}

/// For a floor that rises at even gaps, as once an epoch.
fn in_rounds(levels: &[u64]) -> Option<Rate> {
    let rises = lasting_rises(levels);
    let largest = *rises.iter().max()?;
    let steps = Vec::from_iter((0..rises.len()).filter(|&step| rises[step] > largest / 10));
    let gaps = Vec::from_iter(steps.windows(2).map(|pair| pair[1] - pair[0]));
    let every = *gaps.last().filter(|&&gap| gap > 1)?;
    // The first round may also leave what later ones only replace.
    let gain = median(steps[1..].iter().map(|&step| rises[step]).collect()) as f64;
    gaps.iter().all(|&gap| gap == every).then_some(Rate { gain, every, has_pauses: true })
}

fn median(mut figures: Vec<u64>) -> u64 {
    figures.sort_unstable();
    figures[figures.len() / 2]
}

/// Whether most of what the allocator took from the device was never in use at once.
pub fn cache_matters(curve: &Curve, device: usize) -> bool {
    let in_use = curve.highest(|sample| sample.device(device).peak_requested);
    Counter::Reserved.highest(curve, device) > in_use.saturating_mul(2).saturating_add(CACHE_SLACK)
}

/// The step after which to look at what grows. Each step up to it may have to be watched, so an early one is best.
pub fn step_that_shows(record: &Record, measure: Measure) -> usize {
    let last = record.curve.last_step();
    let shows = |&step: &usize| {
        let samples: Vec<Sample> = record.curve.samples[..=step].to_vec();
        let curve = Curve { samples, ..Curve::default() };
        let growth =
            growth_per_step(measure.counter, &curve, record.script.as_ref(), measure.device);
        growth >= 0.9 * measure.figure
    };
    let steps = std::iter::successors(Some(50), |step| Some(step * 2));
    let early = steps.take_while(|step| step * 2 <= last).find(shows);
    early.filter(|_| record.script.is_some()).unwrap_or(last)
}
