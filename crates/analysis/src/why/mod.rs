//! What holds the memory. These are pure functions of two records.
//!
//! Runs repeat exactly. So the first record gives a [`Question`], a second run stops at that moment
//! to look around, and its record gives the [`Explanation`].

mod cause;
mod diagnosis;
mod globals;
mod heap;
mod holders;
mod sharing;
mod split;
#[cfg(test)]
mod tests;

pub use cause::{Cause, Lesson};
pub use diagnosis::{Diagnosis, FollowUp, Input, Timeline};
pub use globals::{Global, GlobalKind};
pub use heap::HeapGrowth;
pub use holders::{Cycle, Holder, How, Part};
pub use split::Split;

use crate::findings::{Counter, Finding, Measure, Thirds, Verdict};
use record::script::SceneKind;
use record::{Aftermath, Curve, DeviceScene, Inquiry, Moment, Record, Scene};
use std::collections::BTreeMap;

pub struct Question {
    /// What is to be explained; `None` when nothing about the memory is wrong.
    finding: Option<Finding>,
    device: usize,
    /// For the second run.
    pub inquiry: Inquiry,
    /// For a third. The second stops early, so it cannot tell what is never dropped.
    pub sequel: Option<Inquiry>,
    heap_growth_per_step: u64,
}

pub struct Explanation {
    /// What is being explained; `None` when nothing about the memory is wrong.
    pub finding: Option<Finding>,
    pub moment: Moment,
    pub device: usize,
    pub scene: Scene,
    pub holders: Vec<Holder>,
    /// For the host heap: what one step left there, by line.
    pub heap: Vec<HeapGrowth>,
}

impl Explanation {
    pub fn on_device(&self) -> &DeviceScene {
        &self.scene.devices[self.device]
    }

    /// Whether there was room for the request that failed, but in pieces.
    pub fn is_fragmented(&self) -> bool {
        let device = self.on_device();
        let wanted = self.scene.request.as_ref().map_or(0, |request| request.size);
        device.free_bytes() >= wanted && device.free_bytes() >= 2 * device.largest_hole()
    }
}

/// Asks about the first finding about memory or, without one, about the peak on `usual_device`.
/// It is `None` if the run did not get far enough to have anything to look at.
pub fn question(curve: &Curve, findings: &[Finding], usual_device: usize) -> Option<Question> {
    let end = curve.end.as_ref()?;
    let (finding, moment, device) = match Finding::first_measured(findings) {
        _ if curve.out_of_memory => (findings.first(), Moment::OutOfMemory, 0),
        None => (None, peak(curve, Counter::Allocated, usual_device), usual_device),
        Some((finding, measure)) => {
            let moment = match (finding.verdict, measure.counter) {
                (Verdict::PeakTooHigh, _) | (_, Counter::Reserved) => {
                    peak(curve, measure.counter, measure.device)
                }
                (Verdict::LeftBehind, _) => Moment::End,
                (_, Counter::HostHeap) => Moment::Heap { step: ordinary_step(curve, measure) },
                _ => Moment::LastStep,
            };
            (Some(finding), moment, measure.device)
        }
    };
    // Growth that is cleared again is looked at where it is highest.
    let climb = finding.and_then(|finding| finding.measure?.climb);
    let last_step = climb.map_or(curve.last_step(), |climb| climb.top);
    let stop = matches!(moment, Moment::LastStep | Moment::Allocated { .. });
    let inquiry = Inquiry { moment, last_step, history: false, stop };

    let bytes_left = (0..end.devices.len()).any(|device| Counter::Requested.level(end, device) > 0);
    let needs_sequel = stop && (bytes_left || end.nodes > 0);
    Some(Question {
        finding: finding.cloned(),
        device,
        inquiry,
        sequel: needs_sequel.then_some(Inquiry { moment: Moment::End, stop: false, ..inquiry }),
        heap_growth_per_step: Thirds::of(Counter::HostHeap, curve, 0).per_step() as u64,
    })
}

fn peak(curve: &Curve, counter: Counter, device: usize) -> Moment {
    let bytes = counter.highest(curve, device);
    match counter {
        Counter::Reserved => Moment::Reserved { device, bytes },
        _ => Moment::Allocated { device, bytes },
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

/// The records are those of the question's inquiry and of its sequel. It is `None` if the moment
/// never came.
pub fn explain(
    question: Question,
    record: Record,
    sequel: Option<Record>,
    globals: &[Global],
) -> Option<Explanation> {
    let Record { mut scenes, mut aftermath, .. } = record;
    if question.inquiry.stop {
        let Aftermath { cycles, survivors, .. } = sequel.unwrap_or_default().aftermath;
        aftermath = Aftermath { cycles, survivors, ..aftermath };
    }
    let mut scene = scenes.pop()?;
    let device = scene.request.as_ref().map_or(question.device, |request| request.device);
    scene.devices.get(device)?;

    let mut holders = match scene.kind {
        Some(SceneKind::Peak) => {
            holders::fold(&diagnosis::with_scratch(&mut scene, device), device, &aftermath)
        }
        _ => holders::fold(&scene, device, &aftermath),
    };
    for holder in &mut holders {
        holder.globals = globals::holding(holder, globals);
    }
    if let Some(after_first_step) = scenes.pop() {
        let at_first = holders::fold(&after_first_step, device, &Aftermath::default());
        suspect_the_growing(&mut holders, &at_first);
    }
    let heap = heap::fold(&aftermath.heap, question.heap_growth_per_step);
    let moment = question.inquiry.moment;
    Some(Explanation { finding: question.finding, moment, device, scene, holders, heap })
}

/// Of a growing run's holders, only those that keep more than they did after the first step matter.
fn suspect_the_growing(holders: &mut [Holder], at_first: &[Holder]) {
    // In Rust by where they were made: where they were kept is known only for the later moment.
    let name = |holder: &Holder| match &holder.variable {
        Some(variable) => variable.path.clone(),
        None => format!("{:?} {:?}", holder.origin, holder.callers),
    };
    let totals = |holders: &[Holder]| {
        let mut totals = BTreeMap::<_, (u64, u64, usize)>::new();
        for holder in holders {
            let total = totals.entry(name(holder)).or_default();
            total.0 += holder.bytes;
            total.1 += holder.nodes;
            total.2 += holder.handles;
        }
        totals
    };
    let before = totals(at_first);
    let after = totals(holders);
    for holder in holders {
        let (bytes, nodes, handles) = before.get(&name(holder)).copied().unwrap_or_default();
        holder.suspect = after[&name(holder)].0 > bytes || after[&name(holder)].1 > nodes;
        holder.gains_handles = after[&name(holder)].2 > handles;
    }
}
