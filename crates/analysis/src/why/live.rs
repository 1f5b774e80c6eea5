//! What a running process says of its own memory, and what holds that memory.
//!
//! `python/leaklings/live/schema.py` writes these types. There is no second run, and there may have
//! been no probe when the tensors were made. So a block may have no line, and a workspace is not known for one.

use super::{Explanation, Question, explain};
use crate::findings::{Counter, Finding, growth};
use record::script::Caveat;
use record::{Allocation, Block, Capture, Curve, DeviceCapture, Link, Record, Sample};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// It takes so many steps to see growth. With fewer, the curve is over the ops.
const LEAST_STEPS: usize = 3;

#[derive(Deserialize)]
pub struct Process {
    /// The version; `None` if the process has not imported it.
    pub pytorch: Option<String>,
    pub is_simulated: bool,
    pub prompt: Option<Prompt>,
    /// Those on which PyTorch's allocator has any memory.
    pub gpus: Vec<Gpu>,
    /// `None` if CUDA has not been initialised.
    pub capture: Option<Capture>,
    /// What was wanted, if the exception that is being handled, or the last one, is an OOM.
    pub oom: Option<Allocation>,
    pub watch: Option<Watch>,
    pub caveats: Vec<Caveat>,
}

/// Each keeps the results that it has shown.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Prompt {
    Python,
    IPython,
}

#[derive(Deserialize)]
pub struct Gpu {
    pub device: usize,
    pub name: String,
    pub capacity: u64,
    /// What no process has taken.
    pub free: u64,
    /// Those that cuBLAS's workspaces have on this card, with this process's settings.
    pub workspace_sizes: Vec<u64>,
}

/// What was seen inside `with leaklings.watch():`.
#[derive(Deserialize)]
pub struct Watch {
    /// One from the block's start, and one after each update of an optimizer.
    pub steps: Vec<Sample>,
    /// What has come since the last of those.
    pub rest: Sample,
    /// The same in parts of as many ops each.
    pub timeline: Vec<Sample>,
    pub ops: usize,
    /// The op at which the most was allocated, if it is known.
    pub peak_at: Option<Allocation>,
    /// Whether memory was allocated by something that is no op.
    pub has_unseen_allocations: bool,
}

/// The code on the lines that a question names, by file and by line.
#[derive(Deserialize)]
pub struct Sources(HashMap<String, HashMap<u32, String>>);

/// One device at one moment. The holders, the known workspaces and the rest add up to its `requested`.
pub struct DeviceHolders {
    pub explanation: Explanation,
    pub unreached: Unreached,
}

/// The bytes that no Python object leads to, and that no op is known to have made.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Unreached {
    /// In blocks that have the size of cuBLAS's workspaces.
    pub likely_workspaces: u64,
    pub unattributed: u64,
}

impl Sources {
    pub fn line(&self, file: &str, line: u32) -> Option<String> {
        self.0.get(file)?.get(&line).cloned()
    }
}

impl Process {
    /// For each device that is in use.
    pub fn holders(&self) -> Vec<DeviceHolders> {
        let of = |gpu| DeviceHolders::of(self.capture.as_ref()?, gpu);
        self.gpus.iter().filter_map(of).collect()
    }

    pub fn gpu(&self, device: usize) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.device == device)
    }

    /// What has grown from step to step, inside `watch`.
    pub fn findings(&self) -> Vec<Finding> {
        let Some(watch) = self.watch.as_ref().filter(|it| it.has_steps()) else {
            return Vec::new();
        };
        let record = Record { curve: watch.curve(), ..Record::default() };
        let mut findings = growth::growths(&record).serious;
        findings.retain(|it| it.measure.is_some_and(|it| it.counter == Counter::Requested));
        findings
    }
}

impl Watch {
    pub fn has_steps(&self) -> bool {
        self.steps.len() > LEAST_STEPS
    }

    pub fn curve(&self) -> Curve {
        let (samples, end) = match self.has_steps() {
            true => (self.steps.clone(), Some(self.rest.clone())),
            false => (self.timeline.clone(), None),
        };
        Curve { samples, end, ..Curve::default() }
    }
}

impl Gpu {
    /// Nothing leads to a workspace, and no op returns it.
    pub(super) fn is_likely_a_workspace(&self, block: &Block) -> bool {
        is_unreached(block) && self.workspace_sizes.contains(&block.requested)
    }
}

fn is_unreached(block: &Block) -> bool {
    block.link == Link::None && block.origin.as_ref().is_some_and(|origin| origin.op.is_empty())
}

impl DeviceHolders {
    pub fn of(capture: &Capture, gpu: &Gpu) -> Option<Self> {
        let mut unreached = Unreached::default();
        for block in capture.devices.get(gpu.device)?.blocks().filter(|it| is_unreached(it)) {
            match gpu.is_likely_a_workspace(block) {
                true => unreached.likely_workspaces += block.requested,
                false => unreached.unattributed += block.requested,
            }
        }
        let mut for_the_holders = capture.clone();
        remove_blocks(&mut for_the_holders.devices[gpu.device], |_, block| is_unreached(block));
        // `explain` would turn to the allocation's device.
        for_the_holders.allocation.take_if(|it| it.device != gpu.device);

        let question = Question { finding: None, moment: capture.moment, device: gpu.device };
        let record = Record { captures: vec![for_the_holders], ..Record::default() };
        let mut explanation = explain(&record, question, &[])?;
        explanation.capture.devices[gpu.device].segments =
            capture.devices[gpu.device].segments.clone();
        Some(Self { explanation, unreached })
    }

    pub fn requested(&self) -> u64 {
        self.explanation.on_device().counters.requested
    }
}

/// Takes blocks out, by their segment's number and themselves. Returns the bytes that they had requested.
pub(super) fn remove_blocks(
    device: &mut DeviceCapture,
    is_unwanted: impl Fn(u64, &Block) -> bool,
) -> u64 {
    let mut removed = 0;
    for segment in &mut device.segments {
        let number = segment.number;
        let gone = segment.blocks.extract_if(.., |block| is_unwanted(number, block));
        removed += gone.map(|block| block.requested).sum::<u64>();
    }
    removed
}
