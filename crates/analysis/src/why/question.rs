//! Chooses, from a first run, the moments that a second run is to capture.

use crate::findings::{Counter, Finding, Measure, Verdict, without_reference};
use record::{CaptureRequest, Curve, Moment, Record};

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

/// For a job's second run: growth, the peak, and the most reserved if much of that is idle. The
/// first run captures its own end and its OOM, since it knows those when they come.
pub fn request_for_job(record: &Record) -> CaptureRequest {
    let curve = &record.curve;
    let device = without_reference::fullest_device(curve);
    let has_holders = |counter| matches!(counter, Counter::Requested | Counter::Nodes);
    let grows = without_reference::findings(record).iter().any(|finding| {
        finding.verdict == Verdict::Grows
            && finding.measure.is_some_and(|it| has_holders(it.counter))
    });

    let mut moments = vec![peak(curve, Counter::Allocated, device)];
    if without_reference::cache_matters(curve, device) {
        moments.push(peak(curve, Counter::Reserved, device));
    }
    moments.extend(super::outlier::usual_peak(curve, device));
    if grows {
        let last = curve.last_step();
        moments.extend([last / 3, last].map(|step| Moment::AfterStep { step }));
    }
    let source = record.script.as_ref().and_then(|script| script.step_source.as_ref());
    let step_source = source.map(|source| source.key.clone());
    CaptureRequest { moments, step_source, ..CaptureRequest::default() }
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
