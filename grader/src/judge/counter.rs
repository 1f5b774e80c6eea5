//! The things that a sample counts.

use record::{Curve, Sample, format_bytes};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// Without the workspace, which is no leak.
    Requested,
    Allocated,
    Reserved,
    Nodes,
    HostHeap,
}

impl Counter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Allocated => "allocated",
            Self::Reserved => "reserved",
            Self::Nodes => "graph nodes",
            Self::HostHeap => "host heap",
        }
    }

    pub fn level(self, sample: &Sample, device: usize) -> u64 {
        let counters = sample.device(device);
        match self {
            Self::Requested => counters.requested.saturating_sub(counters.workspace),
            Self::Allocated => counters.allocated,
            Self::Reserved => counters.reserved,
            Self::Nodes => sample.nodes,
            Self::HostHeap => sample.host_heap,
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
            _ if value < 10.0 => format!("{} B", plain()),
            _ => format_bytes(value.round() as u64),
        }
    }
}
