//! `export`: a snapshot that PyTorch's memory viewer opens.

use super::check::{Reuse, Task};
use crate::cli::Options;
use crate::files::{self, shown};
use crate::pickle;
use crate::run::{Job, Runner};
use crate::ui::{self, Tone, verdict};
use crate::workbook::Workbook;
use anyhow::Result;
use record::{Action, ActionKind, Block, Inquiry, Moment, Origin, Scene, Segment};
use serde_json::{Value, json};
use std::path::Path;

pub fn run(workbook: &Workbook, options: &Options, name: &str, out: &Path) -> Result<bool> {
    let task = Task::new(workbook.exercise(name)?, None)?;
    let runner = Runner::new(workbook, options)?;
    let graded = task.grade(workbook, &runner, Reuse::Yes, None)?;
    let curve = &graded.run.curve;
    let (moment, last_step) = match curve.samples.len().checked_sub(1) {
        last if curve.out_of_memory => (Moment::OutOfMemory, last.unwrap_or(0)),
        Some(last) => (Moment::LastStep, last),
        None => (Moment::End, 0),
    };
    let job = Job {
        explain: Some(Inquiry { moment, last_step, history: true }),
        ..Job::new(&task.exercise, &task.source)
    };
    let run = curve.end.is_some().then(|| runner.run(job)).transpose()?;
    let Some(scene) = run.and_then(|mut run| run.scenes.pop()) else {
        ui::print(&verdict::findings(&graded, ui::WIDTH))?;
        ui::print(&[
            Tone::Plain.line("There is nothing to export until the program runs to its end.")
        ])?;
        return Ok(false);
    };
    files::write(out, pickle::encode(&snapshot(&scene, &task.folder)))?;
    ui::print(&[Tone::Good.line(format!(
        "Wrote {}. Drop it on https://pytorch.org/memory_viz to explore it.",
        shown(out)
    ))])?;
    Ok(true)
}

/// The dictionary of `torch.cuda.memory._snapshot()`.
fn snapshot(scene: &Scene, src: &Path) -> Value {
    let frames = |origin: Option<&Origin>| {
        let frame = |Origin { file, line, op }: &Origin| {
            let filename =
                file.strip_prefix("src/").map_or(file.clone(), |name| shown(&src.join(name)));
            json!({ "filename": filename, "line": line, "name": op })
        };
        Vec::from_iter(origin.map(frame))
    };
    let describe_segment = |device: usize, segment: &Segment| {
        let describe_block = |block: &Block| {
            json!({
                "address": address(segment.number, block.offset),
                "size": block.size,
                "requested_size": block.requested,
                "state": if block.origin.is_some() { "active_allocated" } else { "inactive" },
                "frames": frames(block.origin.as_ref()),
            })
        };
        let used = || segment.blocks.iter().filter(|block| block.origin.is_some());
        let allocated: u64 = used().map(|block| block.size).sum();
        json!({
            "device": device,
            "address": address(segment.number, 0),
            "total_size": segment.size,
            "allocated_size": allocated,
            "active_size": allocated,
            "requested_size": used().map(|block| block.requested).sum::<u64>(),
            "stream": 0,
            "segment_type": if segment.small { "small" } else { "large" },
            "segment_pool_id": [0, 0],
            "is_expandable": false,
            "frames": [],
            "blocks": segment.blocks.iter().map(describe_block).collect::<Vec<_>>(),
        })
    };
    let describe_action = |(index, action): (usize, &Action)| {
        let names: &[&str] = match action.kind {
            ActionKind::Allocate => &["alloc"],
            ActionKind::Free => &["free_requested", "free_completed"],
            ActionKind::Reserve => &["segment_alloc"],
            ActionKind::Release => &["segment_free"],
            ActionKind::OutOfMemory => &["oom"],
        };
        let entry = |name: &&str| {
            let mut entry = json!({
                "action": name,
                "size": action.size,
                "stream": 0,
                "time_us": index,
                "frames": frames(Some(&action.origin)),
            });
            match action.kind {
                ActionKind::OutOfMemory => entry["device_free"] = json!(0),
                _ => entry["addr"] = json!(address(action.segment, action.offset)),
            }
            entry
        };
        names.iter().map(entry).collect::<Vec<_>>()
    };
    let devices = || scene.devices.iter().enumerate();
    let segments = devices()
        .flat_map(|(index, device)| device.segments.iter().map(move |segment| (index, segment)));
    let traces = devices().map(|(_, device)| {
        device.history.iter().enumerate().flat_map(describe_action).collect::<Vec<_>>()
    });
    json!({
        "segments": segments.map(|(device, segment)| describe_segment(device, segment)).collect::<Vec<_>>(),
        "device_traces": traces.collect::<Vec<_>>(),
    })
}

/// A made-up address. Segments are 16 GiB apart, so none runs into the next.
fn address(segment: u64, offset: u64) -> u64 {
    ((segment + 1) << 34) + offset
}
