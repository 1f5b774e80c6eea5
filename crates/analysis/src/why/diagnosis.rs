//! All that is found out about a user's own job, from its script or from a snapshot of it.

use super::{Cause, Explanation, HeapGrowth, Split, holders, suspect_the_growing};
use crate::findings::{Counter, Finding, Verdict, without_reference};
use record::script::{Ending, SceneKind, Script};
use record::{Aftermath, Block, Curve, Link, Moment, Record, Scene, Segment};
use serde::Serialize;

pub enum Input {
    Script {
        /// The version of PyTorch.
        pytorch: String,
        is_simulated: bool,
        /// The capacity that the user has asked about.
        gpu_memory: Option<u64>,
        /// If it ran out of that: the curve of a run with no such limit.
        unlimited: Option<Curve>,
        /// The head and the tail of what it printed.
        output: String,
    },
    /// One that was taken without recording the history has no timeline.
    Snapshot { timeline: Option<Timeline> },
}

/// A snapshot's history in equal parts.
pub struct Timeline {
    pub curve: Curve,
    /// As in `12.5s`, or `900 events` where they have no times.
    pub duration: String,
}

pub struct Diagnosis {
    /// The file, as the user would type it.
    pub name: String,
    pub input: Input,
    pub curve: Curve,
    pub script: Option<Script>,
    /// The fullest one.
    pub device: usize,
    pub findings: Vec<Finding>,
    /// Of the first finding about memory. Where there is none, the peak is all that there is to explain.
    pub problem: Option<Explanation>,
    pub peak: Option<Explanation>,
    /// A moment at which the segments are worth seeing, besides those two.
    pub segments: Option<Explanation>,
}

/// Bytes on the fullest device; `None` where the input cannot tell.
#[derive(Serialize)]
pub struct Summary {
    pub steps: Option<usize>,
    pub growth_per_step: Option<u64>,
    pub peak_requested: Option<u64>,
    pub peak_allocated: Option<u64>,
    pub peak_reserved: Option<u64>,
    pub end_allocated: Option<u64>,
    pub end_reserved: Option<u64>,
}

/// The moments that have to be looked at, once the whole curve is known.
pub struct FollowUp {
    pub device: usize,
    /// An early step and the last, if something grows.
    pub steps: Vec<usize>,
    pub allocated: u64,
    pub reserved: Option<u64>,
}

impl FollowUp {
    pub fn of(record: &Record) -> Self {
        let curve = &record.curve;
        let device = without_reference::fullest_device(curve);
        let has_holders = |counter| matches!(counter, Counter::Requested | Counter::Nodes);
        let grows = without_reference::findings(record).iter().any(|finding| {
            finding.verdict == Verdict::Grows
                && finding.measure.is_some_and(|it| has_holders(it.counter))
        });
        let last = curve.last_step();
        Self {
            device,
            steps: if grows { vec![last / 3, last] } else { Vec::new() },
            allocated: Counter::Allocated.highest(curve, device),
            reserved: without_reference::cache_matters(curve, device)
                .then(|| Counter::Reserved.highest(curve, device)),
        }
    }
}

impl Diagnosis {
    /// The record has the scenes of the follow-up too. `ending` is for an input that is no script.
    pub fn new(name: String, input: Input, record: Record, ending: Option<Finding>) -> Self {
        let findings =
            Vec::from_iter(ending.into_iter().chain(without_reference::findings(&record)));
        let device = without_reference::fullest_device(&record.curve);
        let is_snapshot = matches!(input, Input::Snapshot { .. });
        let at = |kind| explain(&record, kind, device, None);
        let problem = findings.iter().find_map(|finding| explain_finding(&record, finding));
        let segments = if is_snapshot { at(SceneKind::End) } else { at(SceneKind::PeakReserved) };
        let about_segments = |it: &Explanation| match it.moment {
            Moment::OutOfMemory => it.is_fragmented(),
            moment => matches!(moment, Moment::Reserved { .. }),
        };
        Self {
            segments: segments.filter(|_| !problem.as_ref().is_some_and(about_segments)),
            peak: at(SceneKind::Peak),
            curve: record.curve,
            script: record.script,
            name,
            input,
            device,
            findings,
            problem,
        }
    }

    pub fn verdict(&self) -> &'static str {
        self.findings.first().map_or("steady", |finding| finding.verdict.name())
    }

    /// Whether it got to its end, or as far as it was asked to, or ran out of memory.
    pub fn has_run(&self) -> bool {
        let ending = self.script.as_ref().map(|script| &script.ending);
        !matches!(ending, Some(Ending::Raised { .. } | Ending::TimedOut { .. }))
    }

    pub fn explanation(&self) -> Option<&Explanation> {
        self.problem.as_ref().or(self.peak.as_ref()).or(self.segments.as_ref())
    }

    pub fn cause(&self) -> Option<Cause> {
        Cause::of(self.explanation()?)
    }

    /// Of the peak, or of the moment when memory ran out. A snapshot does not say what a block is for.
    pub fn split(&self) -> Option<Split> {
        let shortage = self.problem.as_ref().filter(|it| it.moment == Moment::OutOfMemory);
        self.script.as_ref().and(self.peak.as_ref().or(shortage)).map(Split::of)
    }

    pub fn summary(&self) -> Summary {
        let Self { curve, device, .. } = self;
        let end = curve.end.as_ref().map(|end| end.device(*device));
        let has_history =
            end.is_some() && !matches!(self.input, Input::Snapshot { timeline: None });
        let peak = |counter: fn(record::Counters) -> u64| {
            has_history.then(|| curve.highest(|sample| counter(sample.device(*device))))
        };
        let steps = curve.last_step();
        let growth = without_reference::growth_per_step(Counter::Requested, curve, *device);
        Summary {
            steps: (steps > 0 || self.script.is_some()).then_some(steps),
            growth_per_step: (steps >= 3).then_some(growth.round() as u64),
            peak_requested: peak(|counters| counters.peak_requested),
            // A snapshot's history has the sizes that were asked for, and not those of the blocks.
            peak_allocated: peak(|counters| counters.peak_allocated)
                .filter(|_| self.script.is_some()),
            peak_reserved: peak(|counters| counters.peak_reserved),
            end_allocated: end.map(|counters| counters.allocated),
            end_reserved: end.map(|counters| counters.reserved),
        }
    }
}

fn explain_finding(record: &Record, finding: &Finding) -> Option<Explanation> {
    let counter = finding.measure.map(|measure| measure.counter);
    let kind = match (finding.verdict, counter) {
        (Verdict::OutOfMemory, _) => SceneKind::OutOfMemory,
        (Verdict::LeftBehind, _) => SceneKind::End,
        (Verdict::Grows, Some(Counter::Reserved)) => SceneKind::PeakReserved,
        // The host's containers need no scene, but an explanation has one.
        (Verdict::Grows, Some(Counter::HostHeap)) => SceneKind::Peak,
        (Verdict::Grows, _) => SceneKind::LastStep,
        _ => return None,
    };
    let device = finding.measure.map_or(0, |measure| measure.device);
    let mut explanation = explain(record, kind, device, Some(finding.clone()))?;
    if counter == Some(Counter::HostHeap) {
        explanation.moment = Moment::Heap { step: record.curve.last_step() };
        for growth in record.script.iter().flat_map(|script| &script.host) {
            let path = Some(growth.path.clone());
            let lines = growth.places.clone();
            explanation.heap.push(HeapGrowth {
                bytes: growth.bytes_per_step,
                blocks: 1,
                lines,
                path,
            });
        }
        explanation.heap.sort_by_key(|growth| std::cmp::Reverse(growth.bytes));
    }
    Some(explanation)
}

fn explain(
    record: &Record,
    kind: SceneKind,
    device: usize,
    finding: Option<Finding>,
) -> Option<Explanation> {
    let of_kind = |kind| record.scenes.iter().find(|scene| scene.kind == Some(kind));
    let mut scene = of_kind(kind)?.clone();
    let device = scene.request.as_ref().map_or(device, |request| request.device);
    let counters = scene.devices.get(device)?.counters;
    let moment = match kind {
        SceneKind::EarlyStep | SceneKind::LastStep => Moment::LastStep,
        SceneKind::Peak => Moment::Allocated { device, bytes: counters.peak_allocated },
        SceneKind::PeakReserved => Moment::Reserved { device, bytes: counters.peak_reserved },
        SceneKind::OutOfMemory => Moment::OutOfMemory,
        SceneKind::End => Moment::End,
    };

    let mut holders = match kind {
        SceneKind::Peak => {
            holders::fold(&with_scratch(&mut scene, device), device, &Aftermath::default())
        }
        _ => holders::fold(&scene, device, &Aftermath::default()),
    };
    if let Some(early) = of_kind(SceneKind::EarlyStep).filter(|_| kind == SceneKind::LastStep) {
        suspect_the_growing(&mut holders, &holders::fold(early, device, &Aftermath::default()));
    }
    for holder in holders.iter_mut().filter(|_| kind == SceneKind::End && finding.is_some()) {
        holder.suspect = holder.variable.as_ref().is_none_or(without_reference::is_left_behind);
    }
    Some(Explanation { finding, moment, device, scene, holders, heap: Vec::new() })
}

/// A census is taken when an op has returned, and has already freed the scratch that made the peak.
/// This sets the scene's counters back to the peak, and returns a copy with a block for that scratch.
pub(super) fn with_scratch(scene: &mut Scene, device: usize) -> Scene {
    let counters = &mut scene.devices[device].counters;
    let size = counters.peak_requested.saturating_sub(counters.requested);
    counters.requested += size;
    counters.allocated = counters.allocated.max(counters.peak_allocated);

    let mut copy = scene.clone();
    let origin = scene.request.as_ref().map(|request| request.origin.clone());
    let block = Block {
        offset: 0,
        size,
        requested: size,
        origin,
        root: None,
        link: Link::None,
        kept_by: Vec::new(),
    };
    if size > 0 {
        copy.devices[device].segments.push(Segment {
            number: 0,
            size,
            small: false,
            blocks: vec![block],
        });
    }
    copy
}
