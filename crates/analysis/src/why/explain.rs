//! From the capture of one moment to the holders of its memory.

use super::question::peak;
use super::{Global, HeapGrowth, Holder, Question, globals, growth, heap, holders, outlier};
use crate::findings::{Counter, Finding, Thirds, without_reference};
use record::{
    Block, Capture, DeviceCapture, Framework, Link, Moment, Record, Segment, TeardownReport,
};

pub struct Explanation {
    /// What is being explained; `None` when nothing about the memory is wrong.
    pub finding: Option<Finding>,
    pub moment: Moment,
    pub device: usize,
    pub capture: Capture,
    pub holders: Vec<Holder>,
    /// For the host heap: what one step left there, by line.
    pub heap: Vec<HeapGrowth>,
    /// At the peak of a step that is far larger than the others, the peak of a usual one.
    pub usual: Option<Box<Explanation>>,
    /// For a distributed exercise, each device at its own peak.
    pub each_device: Vec<Explanation>,
}

impl Explanation {
    pub fn on_device(&self) -> &DeviceCapture {
        &self.capture.devices[self.device]
    }

    /// Whether there was room for the request that failed, but in pieces.
    pub fn is_fragmented(&self) -> bool {
        let device = self.on_device();
        let free = device.free_bytes();
        free >= self.capture.bytes_wanted() && free >= 2 * device.largest_hole()
    }

    /// Whether much of what is reserved lies in the caches of streams besides the two fullest. A job
    /// may well have one stream for its work, and one for its copies.
    pub fn is_spread_over_streams(&self) -> bool {
        let device = self.on_device();
        let mut cached = Vec::from_iter(device.streams.iter().map(|stream| stream.cached));
        cached.sort_unstable();
        cached.iter().rev().skip(2).sum::<u64>() > device.counters.reserved / 4
    }
}

/// `record` has the first run's curve, and the captures of the later runs. It is `None` if the
/// question's moment never came.
pub fn explain(record: &Record, question: Question, globals: &[Global]) -> Option<Explanation> {
    let Question { finding, moment, device } = question;
    let mut capture = record.capture_at(moment)?.clone();
    let device = capture.allocation.as_ref().map_or(device, |allocation| allocation.device);
    capture.devices.get(device)?;

    let mut holders = match (capture.framework, moment) {
        (Framework::PyTorch, Moment::Allocated { .. }) => {
            holders::fold(&with_scratch(&mut capture, device), device, &record.teardown)
        }
        _ => holders::fold(&capture, device, &record.teardown),
    };
    for holder in &mut holders {
        holder.globals = globals::holding(holder, globals);
    }
    let earlier = earlier_steps(record, moment);
    if let (Moment::AfterStep { step }, Some((first, _))) = (moment, earlier.first()) {
        let fold = |(_, it): &(_, &Capture)| holders::fold(it, device, &TeardownReport::default());
        let earlier = Vec::from_iter(earlier.iter().map(fold));
        let measure = finding.as_ref().and_then(|finding| finding.measure);
        growth::suspect_the_growing(&mut holders, &earlier, step - first, measure, &record.curve);
    }
    let heap_growth = Thirds::of(Counter::HostHeap, &record.curve, 0).per_step() as u64;
    let heap = heap::fold(&capture.heap, heap_growth);
    Some(Explanation {
        finding,
        moment,
        device,
        capture,
        holders,
        heap,
        usual: None,
        each_device: Vec::new(),
    })
}

/// That of a job, on its fullest device.
pub fn explain_the_peak(record: &Record) -> Option<Explanation> {
    let device = without_reference::fullest_device(&record.curve);
    let at = |moment| explain(record, Question { finding: None, moment, device }, &[]);
    let usual = outlier::usual_peak(&record.curve, device).and_then(at).map(Box::new);
    Some(Explanation { usual, ..at(peak(&record.curve, Counter::Allocated, device))? })
}

/// The captures after earlier steps, each with its step, in their order.
fn earlier_steps(record: &Record, moment: Moment) -> Vec<(usize, &Capture)> {
    let Moment::AfterStep { step: later } = moment else { return Vec::new() };
    let mut earlier = Vec::from_iter(record.captures.iter().filter_map(|it| match it.moment {
        Moment::AfterStep { step } if step < later => Some((step, it)),
        _ => None,
    }));
    earlier.sort_by_key(|(step, _)| *step);
    earlier
}

/// The probe captures when an op has returned, and has already freed the scratch that made the peak.
/// This sets the capture's counters back to the peak, and returns a copy with a block for that scratch.
fn with_scratch(capture: &mut Capture, device: usize) -> Capture {
    let counters = &mut capture.devices[device].counters;
    let size = counters.peak_requested.saturating_sub(counters.requested);
    counters.requested += size;
    counters.allocated = counters.allocated.max(counters.peak_allocated);

    let mut copy = capture.clone();
    let origin = capture.allocation.as_ref().map(|allocation| allocation.origin.clone());
    let block = Block {
        offset: 0,
        size,
        requested: size,
        origin,
        root: None,
        link: Link::None,
        kept_by: Vec::new(),
        shape: None,
    };
    if size > 0 {
        copy.devices[device].segments.push(Segment {
            number: 0,
            size,
            small: false,
            expandable: false,
            blocks: vec![block],
        });
    }
    copy
}
