//! What `why --json` prints. Programs rely on these fields, so they may be added to and never changed.

use super::Line;
use super::why::job::Report;
use crate::why::{Explanation, Fit, Input, OneRank};
use record::script::{Doubt, DoubtKind};
use record::{Block, Moment, Segment};
use serde_json::{Value, json};

/// The version that every JSON object carries.
pub const FORMAT: u32 = 1;

/// `why` for a script or a snapshot.
pub fn job(report: &Report<'_>) -> Value {
    let diagnosis = report.diagnosis;
    let (is_simulated, output) = match &diagnosis.input {
        Input::Script { is_simulated, output, .. } => (*is_simulated, Some(output)),
        Input::Snapshot { .. } => (false, None),
    };
    json!({
        "format": FORMAT,
        "name": diagnosis.name,
        "verdict": diagnosis.verdict(),
        "findings": diagnosis.findings,
        "summary": diagnosis.summary(),
        "fit": Fit::of(diagnosis),
        "unreached": Vec::from_iter(diagnosis.doubts().filter_map(unreached)),
        "doubts": Vec::from_iter(diagnosis.doubts().map(|it| json!({ "text": it.text, "places": it.places }))),
        "outlook": diagnosis.outlook,
        "rank": diagnosis.ranks.as_ref().map(|ranks| ranks.explained),
        "ranks": Vec::from_iter(diagnosis.ranks.iter().flat_map(|ranks| &ranks.all).map(rank)),
        "text": report.lines().iter().map(Line::text).collect::<Vec<_>>(),
        "explanation": diagnosis.explanation().map(explained),
        "peak_split": diagnosis.split(),
        "peaks": diagnosis.peaks(report.code),
        "needed": diagnosis.needed().map(explained),
        "lesson": report.lesson,
        "simulated": is_simulated,
        "caveats": diagnosis.script.as_ref().map_or(&[][..], |script| &script.caveats),
        "curve": diagnosis.curve,
        "output": output,
    })
}

fn rank(one: &OneRank) -> Value {
    json!({ "rank": one.rank, "verdict": one.verdict, "summary": one.summary })
}

fn unreached(doubt: &Doubt) -> Option<Value> {
    let place = doubt.places.first()?;
    let has_never_run = matches!(doubt.kind, DoubtKind::Code | DoubtKind::MadeUp);
    has_never_run.then(|| json!({ "file": place.file, "line": place.line, "reason": doubt.text }))
}

pub fn explained(explanation: &Explanation) -> Value {
    let moment = match explanation.moment {
        Moment::AfterStep { .. } | Moment::Heap { .. } => "after_step",
        Moment::End => "end",
        Moment::Allocated { .. } | Moment::Reserved { .. } => "peak",
        Moment::OutOfMemory => "out_of_memory",
    };
    json!({
        "finding": explanation.finding,
        "moment": moment,
        "steps": explanation.capture.steps,
        "device": explanation.device,
        "counters": explanation.on_device().counters,
        "holders": explanation.holders,
        "segments": explanation.on_device().segments.iter().map(segment).collect::<Vec<_>>(),
        "streams": explanation.on_device().streams,
        "host_heap": explanation.heap,
    })
}

fn segment(segment: &Segment) -> Value {
    let block = |block: &Block| json!({ "size": block.size, "requested": block.requested, "origin": block.origin });
    json!({ "size": segment.size, "expandable": segment.expandable, "blocks": segment.blocks.iter().map(block).collect::<Vec<_>>() })
}
