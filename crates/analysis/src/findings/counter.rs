//! The things that a sample counts.

use record::{Curve, Sample, format_bytes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// Without the workspace, which is no leak.
    Requested,
    Allocated,
    Reserved,
    Nodes,
    HostHeap,
    Hooks,
}

impl Counter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Allocated => "allocated",
            Self::Reserved => "reserved",
            Self::Nodes => "graph nodes",
            Self::HostHeap => "host heap",
            Self::Hooks => "hooks",
        }
    }

    pub fn is_in_bytes(self) -> bool {
        !matches!(self, Self::Nodes | Self::Hooks)
    }

    /// How a sentence about it begins: `Memory`, `Reserved memory on device 1`.
    pub fn subject(self, device: usize, devices: usize) -> String {
        let name = match self {
            Self::Requested | Self::Allocated => "Memory",
            Self::Reserved => "Reserved memory",
            Self::Nodes => return "The graph".to_owned(),
            Self::HostHeap => return "The host heap".to_owned(),
            Self::Hooks => return "The list of hooks".to_owned(),
        };
        if devices > 1 { format!("{name} on device {device}") } else { name.to_owned() }
    }

    pub fn level(self, sample: &Sample, device: usize) -> u64 {
        let counters = sample.device(device);
        match self {
            Self::Requested => counters.requested.saturating_sub(counters.workspace),
            Self::Allocated => counters.allocated,
            Self::Reserved => counters.reserved,
            Self::Nodes => sample.nodes,
            Self::HostHeap => sample.host_heap,
            Self::Hooks => sample.hooks,
        }
    }

    /// The highest level since the sample before, where that is known.
    pub fn peak(self, sample: &Sample, device: usize) -> u64 {
        match self {
            Self::Allocated => sample.device(device).peak_allocated,
            Self::Reserved => sample.device(device).peak_reserved,
            _ => self.level(sample, device),
        }
    }

    /// The level before the first step and after each.
    pub fn levels(self, curve: &Curve, device: usize) -> Vec<u64> {
        curve.samples.iter().map(|sample| self.level(sample, device)).collect()
    }

    pub fn highest(self, curve: &Curve, device: usize) -> u64 {
        curve.highest(|sample| self.peak(sample, device))
    }

    pub fn format(self, value: f64) -> String {
        let plain = || {
            if value.fract() == 0.0 || value >= 10.0 {
                format!("{value:.0}")
            } else {
                format!("{value:.1}")
            }
        };
        match self {
            Self::Nodes if value == 1.0 => "1 node".to_owned(),
            Self::Nodes => format!("{} nodes", plain()),
            Self::Hooks if value == 1.0 => "1 hook".to_owned(),
            Self::Hooks => format!("{} hooks", plain()),
            _ if value < 10.0 => format!("{} B", plain()),
            _ => format_bytes(value.round() as u64),
        }
    }
}
