//! The engine's census and history, in the record's terms.

use super::handles::Examined;
use kindling::{Device, inspect};
use record::{
    Action, ActionKind, Allocation, Block, Capture, DeviceCapture, Link, Moment, Origin, Segment,
};
use std::collections::{BTreeMap, HashMap};

/// The state of memory now, and the handles whose backtraces were resolved.
pub fn take(moment: Moment, devices: &[Device]) -> (Capture, Examined) {
    let census = inspect::census(devices);
    let examined = Examined::choose(&census.roots);
    let device_capture = |(device, holds): (&Device, _)| DeviceCapture {
        counters: crate::counters(device.memory_stats()),
        segments: inspect::segments(device).iter().map(|own| segment(own, holds)).collect(),
        history: Vec::new(),
        streams: Vec::new(),
    };
    let mut callbacks = BTreeMap::new();
    for registered in inspect::callbacks() {
        *callbacks.entry(origin(registered)).or_default() += 1;
    }
    let capture = Capture {
        moment,
        roots: examined.describe(&census.roots),
        devices: devices.iter().zip(&census.holds).map(device_capture).collect(),
        edges: census.edges,
        callbacks: callbacks.into_iter().collect(),
        ..Capture::default()
    };
    (capture, examined)
}

pub fn origin(origin: inspect::Origin) -> Origin {
    Origin {
        file: origin.site.file().replace('\\', "/"),
        line: origin.site.line(),
        op: origin.op.to_owned(),
    }
}

fn segment(
    segment: &inspect::Segment,
    holds: &HashMap<inspect::Address, inspect::Hold>,
) -> Segment {
    let block = |block: &inspect::Block| {
        let hold = holds.get(&block.address);
        let link = match hold.map(|hold| &hold.link) {
            Some(&inspect::Link::Buffer { seen, .. }) => Link::Buffer { seen: seen as u64 },
            Some(&inspect::Link::Saved { by, slot, retained, .. }) => {
                Link::Saved { by: origin(by), slot: slot.to_owned(), retained }
            }
            Some(inspect::Link::Gradient) => Link::Gradient,
            Some(inspect::Link::Leaf) => Link::Leaf,
            Some(inspect::Link::Workspace) => Link::Workspace,
            _ => Link::None,
        };
        Block {
            offset: block.address.offset as u64,
            size: block.size as u64,
            requested: block.requested as u64,
            origin: block.origin.map(origin),
            root: hold.and_then(|hold| hold.root),
            link,
            kept_by: hold.map(|hold| hold.kept_by.clone()).unwrap_or_default(),
            shape: None,
        }
    };
    Segment {
        number: segment.blocks[0].address.segment as u64,
        size: segment.size as u64,
        small: segment.small,
        expandable: false,
        blocks: segment.blocks.iter().map(block).collect(),
    }
}

pub fn allocation(device: usize, event: &inspect::Event) -> Allocation {
    let size = Some(event.size as u64);
    Allocation { device, size, origin: origin(event.origin), callers: Vec::new() }
}

pub fn action(device: usize, event: &inspect::Event) -> Option<Action> {
    let kind = match event.action {
        inspect::Action::Allocate => ActionKind::Allocate,
        inspect::Action::Free => ActionKind::Free,
        inspect::Action::Reserve => ActionKind::Reserve,
        inspect::Action::Release => ActionKind::Release,
        inspect::Action::OutOfMemory => ActionKind::OutOfMemory,
        _ => return None,
    };
    let (segment, offset) =
        event.address.map_or((0, 0), |at| (at.segment as u64, at.offset as u64));
    Some(Action {
        kind,
        device,
        segment,
        offset,
        size: event.size as u64,
        origin: origin(event.origin),
    })
}
