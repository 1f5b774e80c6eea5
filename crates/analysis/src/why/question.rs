//! Chooses, from a first run, the moments that a second run is to capture.

use crate::findings::growth::{self, Growths};
use crate::findings::{Counter, Finding, Measure, Verdict, without_reference};
use record::script::Stop;
use record::{CaptureRequest, Curve, Moment, Record, Sample};

/// What is to be explained.
pub struct Question {
    /// `None` when nothing about the memory is wrong.
    pub finding: Option<Finding>,
    pub moment: Moment,
    pub device: usize,
}

impl Question {
    /// Asks about the first finding about memory or, without one, about the peak on `usual_device`.
    /// It is `None` if the run did not get far enough to have anything to look at.
    pub fn of_exercise(curve: &Curve, findings: &[Finding], usual_device: usize) -> Option<Self> {
        curve.end.as_ref()?;
        let (finding, moment, device) = match Finding::first_measured(findings) {
            _ if curve.out_of_memory => (findings.first(), Moment::OutOfMemory, 0),
            None => (None, peak(curve, Counter::Allocated, usual_device), usual_device),
            Some((finding, measure)) => {
                (Some(finding), moment_of(finding.verdict, measure, curve), measure.device)
            }
        };
        Some(Self { finding: finding.cloned(), moment, device })
    }

    pub fn of_the_peak(curve: &Curve, device: usize) -> Self {
        Self { finding: None, moment: peak(curve, Counter::Allocated, device), device }
    }

    /// For an exercise's second run. Growth shows by a comparison with the first step.
    pub fn request(&self) -> CaptureRequest {
        let moments = match self.moment {
            Moment::AfterStep { step: 2.. } => vec![Moment::AfterStep { step: 1 }, self.moment],
            moment => vec![moment],
        };
        let unwind = matches!(self.moment, Moment::AfterStep { .. } | Moment::Allocated { .. });
        CaptureRequest { moments, unwind, ..CaptureRequest::default() }
    }
}

/// So many steps in which the level rose are watched, to know where what they left was made.
const MOST_RISES_WATCHED: usize = 20;

/// For a job's second run: growth, the peak, the most reserved if that matters, and `others`. It leaves
/// out what the first run has captured, which may be all.
pub fn request_for_job(record: &Record, others: &[Moment]) -> CaptureRequest {
    let curve = &record.curve;
    let mut moments = others.to_vec();
    if curve.out_of_memory && record.script.is_some() {
        moments = vec![Moment::OutOfMemory];
    } else {
        let device = without_reference::fullest_device(curve);
        let Growths { serious, harmless } = growth::growths(record);
        let measures = Vec::from_iter(serious.iter().chain(&harmless).filter_map(|it| it.measure));
        let of_the_cache = measures.iter().find(|it| it.counter == Counter::Reserved);
        if of_the_cache.is_some() || growth::cache_matters(curve, device) {
            let device = of_the_cache.map_or(device, |measure| measure.device);
            moments.push(peak(curve, Counter::Reserved, device));
        }
        let has_holders = |it: &&Measure| matches!(it.counter, Counter::Requested | Counter::Nodes);
        if let Some(&measure) = measures.iter().find(has_holders) {
            let last = growth::step_that_shows(record, measure);
            moments.extend([last / 3, last * 2 / 3, last].map(|step| Moment::AfterStep { step }));
        }
        // A leak's peak is at the run's end, which is not worth a second wait if the first was too long.
        let stop = record.script.as_ref().and_then(|script| script.reached.stop);
        let was_cut_short = !matches!(stop, None | Some(Stop::Enough | Stop::Steps));
        if !was_cut_short || !serious.iter().filter_map(|it| it.measure).any(|it| has_holders(&&it))
        {
            moments.push(peak(curve, Counter::Allocated, device));
            moments.extend(super::outlier::usual_peak(curve, device));
        }
    }
    let mut wanted = Vec::new();
    for moment in moments {
        if record.capture_at(moment).is_none() && !wanted.contains(&moment) {
            wanted.push(moment);
        }
    }

    let script = record.script.as_ref();
    let is_a_peak = |moment: &&Moment| !matches!(moment, Moment::AfterStep { .. });
    let first_peak = wanted.iter().filter(is_a_peak).map(|&it| step_of(curve, it)).min();
    CaptureRequest {
        step_source: script.and_then(|it| Some(it.step_source.as_ref()?.key.clone())),
        watched: steps_to_watch(curve, &wanted),
        last_step: Some(curve.last_step()),
        first_peak: first_peak.unwrap_or(0),
        stops_the_collector: first_peak.is_some() && script.is_some_and(|it| it.collected > 0),
        moments: wanted,
        ..CaptureRequest::default()
    }
}

/// Those that made what the moments hold: the last few before each, and those that left something.
fn steps_to_watch(curve: &Curve, moments: &[Moment]) -> Vec<(usize, usize)> {
    let steps = Vec::from_iter(moments.iter().map(|&moment| step_of(curve, moment)));
    let mut watched = Vec::from_iter(steps.iter().map(|&step| (step.saturating_sub(2), step)));
    let level = |sample: &Sample| sample.devices.iter().map(|it| it.requested).sum::<u64>();
    let mut highest = 0;
    let rises = curve.samples.iter().enumerate().filter(|(_, sample)| {
        let has_risen = level(sample) > highest;
        highest = highest.max(level(sample));
        has_risen
    });
    // Where growth is looked at, what later steps leave is more of the same.
    let of_growth = moments.iter().filter(|moment| matches!(moment, Moment::AfterStep { .. }));
    let last = of_growth.map(|&moment| step_of(curve, moment)).max().unwrap_or(usize::MAX);
    let rises = rises.map(|(step, _)| (step, step)).take_while(|&(step, _)| step <= last);
    watched.extend(rises.take(MOST_RISES_WATCHED));
    watched
}

/// The step during which a moment comes, or after which it does.
fn step_of(curve: &Curve, moment: Moment) -> usize {
    let first_with = |counter: Counter, device, bytes| {
        curve.samples.iter().position(|sample| counter.peak(sample, device) >= bytes)
    };
    let step = match moment {
        Moment::AfterStep { step } => Some(step),
        Moment::Allocated { device, bytes } => first_with(Counter::Allocated, device, bytes),
        Moment::Reserved { device, bytes } => first_with(Counter::Reserved, device, bytes),
        _ => None,
    };
    step.unwrap_or(curve.last_step() + 1)
}

/// When the counter first reaches its highest.
pub(super) fn peak(curve: &Curve, counter: Counter, device: usize) -> Moment {
    let bytes = counter.highest(curve, device);
    match counter {
        Counter::Reserved => Moment::Reserved { device, bytes },
        _ => Moment::Allocated { device, bytes },
    }
}

fn moment_of(verdict: Verdict, measure: Measure, curve: &Curve) -> Moment {
    // Growth that is cleared again is looked at where it is highest.
    let last_step = measure.climb.map_or(curve.last_step(), |climb| climb.top);
    match (verdict, measure.counter) {
        (Verdict::PeakTooHigh, _) | (_, Counter::Reserved) => {
            peak(curve, measure.counter, measure.device)
        }
        (Verdict::LeftBehind, _) => Moment::End,
        (_, Counter::HostHeap) => Moment::Heap { step: ordinary_step(curve, measure), last_step },
        _ => Moment::AfterStep { step: last_step },
    }
}

/// The step in which the host heap grew most nearly as usual: not one in which a table doubled.
fn ordinary_step(curve: &Curve, measure: Measure) -> usize {
    let (steps, usual) = match measure.climb {
        Some(climb) => {
            (climb.bottom + 1..climb.top + 1, climb.gain as f64 / (climb.top - climb.bottom) as f64)
        }
        None => (2..curve.last_step(), measure.figure),
    };
    let heap = Counter::HostHeap.levels(curve, 0);
    let gain = |step: usize| heap[step] as f64 - heap[step - 1] as f64;
    let rising = steps.filter(|&step| gain(step) > 0.0);
    rising.min_by_key(|&step| (gain(step) - usual).abs() as u64).unwrap_or(1)
}
