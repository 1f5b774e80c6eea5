//! Plays a snapshot's history, and makes a record of it.
//!
//! A history often begins in the middle of a run. So any earlier state is found by undoing events
//! from the final segments.

use super::frames::UNRECORDED;
use super::ranges::{Range, Ranges};
use super::{Event, Snapshot, State, steps};
use crate::findings::{Finding, Verdict};
use crate::why::{Diagnosis, Input, Timeline, request_for_job};
use record::ActionKind::{self, Allocate, Free, Map, OutOfMemory, Release, Reserve, Unmap};
use record::{
    Allocation, Block, Capture, Counters, Curve, DeviceCapture, Framework, Link, Moment, Record,
    Root, Sample, Segment,
};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const TIME_SLICES: usize = 120;
/// The allocator rounds each block up to a multiple of this.
const GRANULE: u64 = 512;
const SMALL_SEGMENT: u64 = 2 << 20;
/// The largest block of the small pool.
const SMALL_BLOCK: u64 = 1 << 20;

/// One device's history.
struct Replay<'a> {
    snapshot: &'a Snapshot,
    device: usize,
    trace: &'a [Event],
    /// The requested and the reserved bytes before each event, and after the last.
    levels: Vec<(u64, u64)>,
    end_allocated: u64,
}

impl Snapshot {
    pub fn diagnose(&self, name: String) -> Diagnosis {
        let devices =
            self.segments.iter().map(|segment| segment.device + 1).chain([self.traces.len()]).max();
        let replays = (0..devices.unwrap_or(0)).map(|device| Replay::new(self, device));
        let fullest = replays.rev().max_by_key(|replay| (replay.oom().is_some(), replay.peak().1));
        let replay = fullest.expect("a snapshot has a segment or an event");

        let boundaries = steps::boundaries(replay.trace, &self.updates, &self.stacks);
        let mut record = Record { curve: replay.curve(&boundaries), ..Record::default() };
        record.captures = replay.captures(&record, &boundaries);
        let ending = replay.oom().map(|_| Finding {
            verdict: Verdict::OutOfMemory,
            message: "The device ran out of memory.".to_owned(),
            measure: None,
        });
        Diagnosis::new(name, Input::Snapshot { timeline: replay.timeline() }, record, ending)
    }
}

impl<'a> Replay<'a> {
    fn new(snapshot: &'a Snapshot, device: usize) -> Self {
        let trace = snapshot.traces.get(device).map_or(&[][..], Vec::as_slice);
        let mut replay = Self { snapshot, device, trace, levels: Vec::new(), end_allocated: 0 };
        let mut requested = 0;
        let mut allocated = 0;
        for block in replay.segments().flat_map(|segment| &segment.blocks) {
            requested += if block.state == State::Free { 0 } else { block.requested };
            allocated += if block.state == State::Allocated { block.size } else { 0 };
        }
        let mut reserved: u64 = replay.segments().map(|segment| segment.size).sum();
        replay.end_allocated = allocated;
        replay.levels.push((requested, reserved));
        for event in trace.iter().rev() {
            match event.kind {
                Allocate => requested = requested.saturating_sub(event.size),
                Free => requested += event.size,
                Reserve | Map => reserved = reserved.saturating_sub(event.size),
                Release | Unmap => reserved += event.size,
                OutOfMemory => {}
            }
            replay.levels.push((requested, reserved));
        }
        replay.levels.reverse();
        replay
    }

    fn segments(&self) -> impl Iterator<Item = &'a super::Segment> + use<'a> {
        let device = self.device;
        self.snapshot.segments.iter().filter(move |segment| segment.device == device)
    }

    /// After how many events the most is first requested, and how much that is.
    fn peak(&self) -> (usize, u64) {
        let levels = self.levels.iter().map(|(requested, _)| *requested).enumerate();
        levels.rev().max_by_key(|(_, requested)| *requested).unwrap_or_default()
    }

    /// After how many events the most is first reserved.
    fn most_reserved(&self) -> usize {
        let levels = self.levels.iter().enumerate().rev();
        levels.max_by_key(|(_, (_, reserved))| *reserved).map_or(0, |(events, _)| events)
    }

    /// A request that failed, and after which the program allocated nothing more.
    fn oom(&self) -> Option<usize> {
        let last =
            self.trace.iter().rposition(|event| matches!(event.kind, Allocate | OutOfMemory))?;
        (self.trace[last].kind == OutOfMemory).then_some(last)
    }

    /// The levels after `to` events, with the peaks since `from`.
    fn counters(&self, from: usize, to: usize) -> Counters {
        let (requested, reserved) = self.levels[to];
        let levels = self.levels[from.min(to)..=to].iter();
        let peak_requested = levels.clone().map(|level| level.0).max().unwrap_or(0);
        // Only at the end is it known how large the blocks are.
        let allocated = if to == self.trace.len() { self.end_allocated } else { requested };
        Counters {
            requested,
            allocated,
            reserved,
            peak_requested,
            peak_allocated: peak_requested,
            peak_reserved: levels.map(|level| level.1).max().unwrap_or(0),
            workspace: 0,
        }
    }

    fn sample(&self, from: usize, to: usize) -> Sample {
        let mut devices = vec![Counters::default(); self.device];
        devices.push(self.counters(from, to));
        Sample { devices, ..Sample::default() }
    }

    fn curve(&self, boundaries: &[usize]) -> Curve {
        let starts = std::iter::once(&0).chain(boundaries);
        let samples = starts.zip(boundaries).map(|(&from, &to)| self.sample(from, to)).collect();
        let end = self.sample(boundaries.last().copied().unwrap_or(0), self.trace.len());
        Curve { samples, end: Some(end), out_of_memory: self.oom().is_some(), failed_request: None }
    }

    fn timeline(&self) -> Option<Timeline> {
        let events = self.trace.len();
        let times = self.trace.first()?.time.zip(self.trace.last()?.time);
        // The engine's snapshots count their events in place of a clock.
        let (duration, ends): (_, Vec<_>) = match times
            .filter(|(first, last)| *first > 0 && last > first)
        {
            Some((first, last)) => {
                let until = |slice| {
                    first + (u128::from(last - first) * slice as u128 / TIME_SLICES as u128) as u64
                };
                let before = |slice| {
                    self.trace.partition_point(|event| {
                        event.time.is_some_and(|time| time <= until(slice))
                    })
                };
                (
                    format!("{:.1?}", Duration::from_micros(last - first)),
                    (0..=TIME_SLICES).map(before).collect(),
                )
            }
            None => (
                format!("{events} events"),
                (0..=TIME_SLICES).map(|slice| events * slice / TIME_SLICES).collect(),
            ),
        };
        Some(Timeline { curve: self.curve(&ends), duration })
    }

    /// Those that a script's two runs would take.
    fn captures(&self, record: &Record, boundaries: &[usize]) -> Vec<Capture> {
        let end = self.trace.len();
        let mut captures = vec![self.capture(Moment::End, end, None)];
        if self.trace.is_empty() {
            return captures;
        }
        captures.extend(self.oom().map(|at| self.capture(Moment::OutOfMemory, at, Some(at))));
        for moment in request_for_job(record, &[]).moments {
            let (events, allocation) = match moment {
                Moment::AfterStep { step } => (boundaries[step], None),
                // The event after a new segment is the block that it was for.
                Moment::Reserved { .. } => ((self.most_reserved() + 1).min(end), None),
                _ => (self.peak().0, self.peak().0.checked_sub(1)),
            };
            captures.push(self.capture(moment, events, allocation));
        }
        captures
    }

    /// The blocks and the segments after this many events. `allocation` is the index of an event.
    fn capture(&self, moment: Moment, events: usize, allocation: Option<usize>) -> Capture {
        let stacks = &self.snapshot.stacks;
        let mut capture = Capture { framework: Framework::PyTorch, moment, ..Capture::default() };
        let (mut blocks, segments) = self.state_after(events);
        let mut device =
            DeviceCapture { counters: self.counters(events, events), ..DeviceCapture::default() };
        for (number, (start, Range { size, expandable })) in (0..).zip(segments.by_start) {
            let small = size == SMALL_SEGMENT;
            let mut segment = Segment { number, size, small, expandable, blocks: Vec::new() };
            let inside = Vec::from_iter(
                blocks.range(start..start.saturating_add(size)).map(|(address, _)| *address),
            );
            for address in inside {
                let live = blocks.remove(&address).expect("it was just listed");
                // An expandable segment's size does not tell its pool.
                segment.small |= expandable && live.size <= SMALL_BLOCK;
                add_block(&mut segment, address - start, live, &mut capture.roots, stacks);
            }
            add_hole(&mut segment, size);
            device.segments.push(segment);
        }
        // A history can be recorded without its segments' events, and then does not say where a block lay.
        for live in blocks.into_values() {
            let mut segment = Segment {
                number: 0,
                size: live.size,
                small: false,
                expandable: false,
                blocks: Vec::new(),
            };
            add_block(&mut segment, 0, live, &mut capture.roots, stacks);
            device.segments.push(segment);
        }
        capture.devices.resize(self.device, DeviceCapture::default());
        capture.devices.push(device);
        capture.allocation = allocation.map(|index| self.trace[index]).map(|event| Allocation {
            device: self.device,
            size: Some(event.size),
            origin: stacks[event.stack].origin(),
            callers: stacks[event.stack].callers(),
        });
        capture
    }

    /// The blocks in use and the segments, by address.
    fn state_after(&self, events: usize) -> (BTreeMap<u64, Live>, Ranges) {
        let range = |segment: &super::Segment| {
            (segment.address, Range { size: segment.size, expandable: segment.is_expandable })
        };
        let mut segments = Ranges { by_start: self.segments().map(range).collect() };
        let in_use = self
            .segments()
            .flat_map(|segment| &segment.blocks)
            .filter(|block| block.state != State::Free);
        let live = |block: &super::Block| {
            (
                block.address,
                Live { size: block.size, requested: block.requested, stack: block.stack },
            )
        };
        let mut blocks = HashMap::<_, _>::from_iter(in_use.map(live));
        for event in self.trace[events..].iter().rev() {
            let size = event.size.next_multiple_of(GRANULE);
            match event.kind {
                Allocate => drop(blocks.remove(&event.address)),
                Free => drop(blocks.insert(
                    event.address,
                    Live { size, requested: event.size, stack: UNRECORDED },
                )),
                Reserve => segments.release(event.address),
                Release => segments.reserve(event.address, event.size),
                Map => segments.unmap(event.address, event.size),
                Unmap => segments.map(event.address, event.size),
                OutOfMemory => {}
            }
        }
        // The last request for each address says where its block was made.
        for event in self.trace[..events].iter().filter(|event| event.kind == ActionKind::Allocate)
        {
            if let Some(block) = blocks.get_mut(&event.address) {
                block.stack = event.stack;
            }
        }
        (blocks.into_iter().collect(), segments)
    }
}

#[derive(Clone, Copy)]
struct Live {
    size: u64,
    requested: u64,
    stack: usize,
}

/// A snapshot knows no holders, so each block gets a root of its own.
fn add_block(
    segment: &mut Segment,
    offset: u64,
    live: Live,
    roots: &mut Vec<Root>,
    stacks: &[super::Stack],
) {
    add_hole(segment, offset);
    let stack = &stacks[live.stack];
    segment.blocks.push(Block {
        offset,
        size: live.size,
        requested: live.requested,
        origin: Some(stack.origin()),
        root: Some(roots.len()),
        link: Link::Buffer { seen: live.requested },
        kept_by: Vec::new(),
        shape: None,
    });
    let id = roots.len() as u64;
    roots.push(Root {
        id,
        origin: stack.origin(),
        nodes: 0,
        callers: stack.callers(),
        lacks_optimizer: false,
        variable: None,
    });
}

/// Fills a segment up to `end` with a free block.
fn add_hole(segment: &mut Segment, end: u64) {
    let offset = segment.blocks.last().map_or(0, |last| last.offset + last.size);
    if end > offset {
        let size = end - offset;
        segment.blocks.push(Block {
            offset,
            size,
            requested: 0,
            origin: None,
            root: None,
            link: Link::None,
            kept_by: Vec::new(),
            shape: None,
        });
    }
}
