//! Writes a snapshot for PyTorch's memory viewer.

use super::frames::{Frame, Stack};
use super::pickle::Pickler;
use super::{Block, Event, Segment, Snapshot, State};
use record::{ActionKind, Capture, Origin};
use serde_json::{Value, json};
use std::collections::HashMap;

/// Of one of an exercise's captures. `locate` gives the path under which the viewer is to show a source file.
pub fn write(capture: &Capture, locate: &dyn Fn(&str) -> String) -> Vec<u8> {
    let mut stacks = vec![Stack::default()];
    let mut numbers = HashMap::new();
    let mut stack_of = |origin: &Origin| {
        *numbers.entry(origin.clone()).or_insert_with(|| {
            let frame = Frame {
                file: locate(&origin.file),
                line: origin.line,
                function: origin.op.clone(),
            };
            stacks.push(Stack {
                op: origin.op.clone(),
                own_frames: vec![frame],
                ..Stack::default()
            });
            stacks.len() - 1
        })
    };

    let mut segments = Vec::new();
    let mut traces = Vec::new();
    for (device, own) in capture.devices.iter().enumerate() {
        for segment in &own.segments {
            let block = |block: &record::Block| Block {
                address: address(segment.number, block.offset),
                size: block.size,
                requested: block.requested,
                state: if block.origin.is_some() { State::Allocated } else { State::Free },
                stack: block.origin.as_ref().map_or(0, &mut stack_of),
            };
            let blocks = segment.blocks.iter().map(block).collect();
            // An expandable segment may have given back the pages before this run of them.
            let start = segment.blocks.first().map_or(0, |first| first.offset);
            let address = address(segment.number, start);
            segments.push(Segment {
                device,
                address,
                size: segment.size,
                is_small: segment.small,
                is_expandable: segment.expandable,
                blocks,
            });
        }
        let event = |action: &record::Action| Event {
            kind: action.kind,
            address: address(action.segment, action.offset),
            size: action.size,
            time: None,
            stack: stack_of(&action.origin),
        };
        traces.push(own.history.iter().map(event).collect());
    }
    rewrite(&Snapshot { segments, traces, stacks, updates: Vec::new() })
}

/// A made-up address. Segments are 16 GiB apart, so none runs into the next.
fn address(segment: u64, offset: u64) -> u64 {
    ((segment + 1) << 34) + offset
}

/// With the user's own frames only.
pub fn rewrite(snapshot: &Snapshot) -> Vec<u8> {
    let frames = Vec::from_iter(snapshot.stacks.iter().map(frames));
    let note = |&time: &u64| json!({ "stage": "END", "name": "Optimizer.step#", "device": 0, "time_us": time });
    Pickler::dictionary(|pickler| {
        pickler.key("segments").values(snapshot.segments.iter().map(|it| segment(it, &frames)));
        pickler.key("device_traces").list(&snapshot.traces, |pickler, trace| {
            pickler.values(
                trace.iter().enumerate().flat_map(|(index, it)| entries(index, it, &frames)),
            );
        });
        pickler.key("external_annotations").values(snapshot.updates.iter().map(note));
    })
}

fn frames(stack: &Stack) -> Value {
    let frame = |frame: &Frame| json!({ "filename": frame.file, "line": frame.line, "name": frame.function });
    stack.own_frames.iter().map(frame).collect()
}

fn segment(segment: &Segment, frames: &[Value]) -> Value {
    let total = |states: &[State], size: fn(&Block) -> u64| -> u64 {
        segment.blocks.iter().filter(|block| states.contains(&block.state)).map(size).sum()
    };
    let block = |block: &Block| {
        let state = match block.state {
            State::Allocated => "active_allocated",
            State::AwaitingFree => "active_pending_free",
            State::Free => "inactive",
        };
        json!({
            "address": block.address,
            "size": block.size,
            "requested_size": block.requested,
            "state": state,
            "frames": frames[block.stack],
        })
    };
    let active = [State::Allocated, State::AwaitingFree];
    json!({
        "device": segment.device,
        "address": segment.address,
        "total_size": segment.size,
        "allocated_size": total(&[State::Allocated], |block| block.size),
        "active_size": total(&active, |block| block.size),
        "requested_size": total(&active, |block| block.requested),
        "stream": 0,
        "segment_type": if segment.is_small { "small" } else { "large" },
        "segment_pool_id": [0, 0],
        "is_expandable": segment.is_expandable,
        "frames": [],
        "blocks": Vec::from_iter(segment.blocks.iter().map(block)),
    })
}

/// The engine keeps no clock, so an event's place in the history stands for its time.
fn entries(index: usize, event: &Event, frames: &[Value]) -> Vec<Value> {
    let names: &[&str] = match event.kind {
        ActionKind::Allocate => &["alloc"],
        ActionKind::Free => &["free_requested", "free_completed"],
        ActionKind::Reserve => &["segment_alloc"],
        ActionKind::Release => &["segment_free"],
        ActionKind::Map => &["segment_map"],
        ActionKind::Unmap => &["segment_unmap"],
        ActionKind::OutOfMemory => &["oom"],
    };
    let entry = |name| {
        let mut entry = json!({
            "action": name,
            "size": event.size,
            "stream": 0,
            "time_us": event.time.unwrap_or(index as u64),
            "frames": frames[event.stack],
        });
        match event.kind {
            ActionKind::OutOfMemory => entry["device_free"] = json!(0),
            _ => entry["addr"] = json!(event.address),
        }
        entry
    };
    names.iter().map(entry).collect()
}
