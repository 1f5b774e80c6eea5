//! What holds the memory, worked out from a second run that stops to look at the telling moment.

mod backtrace;
mod heap;
mod holders;
mod render;
mod segments;

pub use render::lines;
pub use segments::pin_text;

use crate::judge::{Counter, Finding, Graded, Verdict, memory::Thirds};
use crate::run::{Job, Run, Runner};
use crate::ui::plot::Focus;
use anyhow::Result;
use holders::Holder;
use record::{Aftermath, Inquiry, Moment, Scene};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

pub struct Explanation {
    /// What is being explained; `None` when nothing about the memory is wrong.
    pub finding: Option<Finding>,
    pub moment: Moment,
    pub device: usize,
    pub scene: Scene,
    pub holders: Vec<Holder>,
    /// For the host heap: what one step left there, by line.
    pub heap: Vec<heap::Growth>,
}

/// `None` if the run did not get far enough to have anything to look at.
pub fn explain(
    runner: &Runner,
    graded: &Graded,
    cancel: Option<&AtomicBool>,
) -> Result<Option<Explanation>> {
    let Some((finding, moment, device)) = choose(graded) else { return Ok(None) };
    let last_step = graded.run.curve.samples.len().saturating_sub(1);
    let job = Job {
        explain: Some(Inquiry { moment, last_step, history: false }),
        cancel,
        ..Job::new(&graded.exercise, &graded.source)
    };
    let Run { mut scenes, aftermath, .. } = runner.run(job)?;
    let Some(scene) = scenes.pop() else { return Ok(None) };
    let device = scene.request.as_ref().map_or(device, |request| request.device);
    if device >= scene.devices.len() {
        return Ok(None);
    }
    let mut holders = holders::fold(&scene, device, &aftermath);
    if let Some(first) = scenes.pop() {
        keep_the_growing(&mut holders, &holders::fold(&first, device, &Aftermath::default()));
    }
    let per_step = Thirds::of(Counter::HostHeap, &graded.run.curve, 0).per_step();
    let heap = heap::fold(&aftermath.heap, per_step as u64);
    Ok(Some(Explanation { finding: finding.cloned(), moment, device, scene, holders, heap }))
}

/// The first finding about memory, and the moment that shows it. Without one, the run's peak.
fn choose(graded: &Graded) -> Option<(Option<&Finding>, Moment, usize)> {
    let curve = &graded.run.curve;
    curve.end.as_ref()?;
    if curve.out_of_memory {
        return Some((graded.findings.first(), Moment::OutOfMemory, 0));
    }
    let peak = |counter: Counter, device| match (counter, counter.highest(curve, device)) {
        (Counter::Reserved, bytes) => Moment::Reserved { device, bytes },
        (_, bytes) => Moment::Allocated { device, bytes },
    };
    let Some((finding, measure)) =
        graded.findings.iter().find_map(|finding| Some((finding, finding.measure?)))
    else {
        let device = Focus::of(graded).device;
        return Some((None, peak(Counter::Allocated, device), device));
    };
    let last = curve.samples.len().saturating_sub(1);
    let moment = match (finding.verdict, measure.counter) {
        (Verdict::PeakTooHigh, counter) | (_, counter @ Counter::Reserved) => {
            peak(counter, measure.device)
        }
        (Verdict::LeftBehind, _) => Moment::End,
        (_, Counter::HostHeap) => {
            // A step of ordinary growth: not one in which a table happened to double.
            let heap = Counter::HostHeap.levels(curve, 0);
            let gain = |step: &usize| {
                (heap[*step] as f64 - heap[step - 1] as f64 - measure.figure).abs() as u64
            };
            let rising = (2..last).filter(|&step| heap[step] > heap[step - 1]);
            Moment::Heap { step: rising.min_by_key(gain).unwrap_or(1) }
        }
        _ => Moment::LastStep,
    };
    Some((Some(finding), moment, measure.device))
}

/// Of a growing run's holders, only those that keep more than they did after the first step matter.
fn keep_the_growing(holders: &mut [Holder], first: &[Holder]) {
    let before: HashMap<_, _> =
        first.iter().map(|holder| (&holder.origin, (holder.bytes, holder.nodes))).collect();
    for holder in holders {
        let (bytes, nodes) = before.get(&holder.origin).copied().unwrap_or_default();
        holder.suspect = holder.bytes > bytes || holder.nodes > nodes;
    }
}

pub fn json(graded: &Graded, explanation: Option<&Explanation>) -> Value {
    let mut value = json!({
        "format": crate::files::FORMAT,
        "name": graded.exercise.slug,
        "verdict": graded.verdict(),
        "text": lines(graded, explanation, usize::MAX, usize::MAX).iter().map(|line| line.text()).collect::<Vec<_>>(),
        "explanation": null,
    });
    if let Some(Explanation { finding, moment, device, scene, holders, heap }) = explanation {
        let moment = match moment {
            Moment::LastStep | Moment::Heap { .. } => "after_step",
            Moment::End => "end",
            Moment::Allocated { .. } | Moment::Reserved { .. } => "peak",
            Moment::OutOfMemory => "out_of_memory",
        };
        let on_device = &scene.devices[*device];
        let segment = |segment: &record::Segment| {
            let block = |b: &record::Block| json!({ "size": b.size, "requested": b.requested, "origin": b.origin });
            json!({ "size": segment.size, "blocks": segment.blocks.iter().map(block).collect::<Vec<_>>() })
        };
        value["explanation"] = json!({
            "finding": finding,
            "moment": moment,
            "steps": scene.steps,
            "device": device,
            "counters": on_device.counters,
            "holders": holders,
            "segments": on_device.segments.iter().map(segment).collect::<Vec<_>>(),
            "host_heap": heap,
        });
    }
    value
}
