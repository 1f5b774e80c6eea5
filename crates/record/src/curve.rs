//! Memory samples.

use serde::{Deserialize, Serialize};

/// One device's bytes. The peaks are since the sample before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub requested: u64,
    pub allocated: u64,
    pub reserved: u64,
    pub peak_requested: u64,
    pub peak_allocated: u64,
    pub peak_reserved: u64,
    pub workspace: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub devices: Vec<Counters>,
    pub nodes: u64,
    /// It differs between machines, so snapshots leave it out.
    pub host_heap: u64,
    /// The hooks that are registered. Snapshots leave it out, and a job's are not counted.
    #[serde(default)]
    pub hooks: u64,
}

impl Sample {
    pub fn device(&self, index: usize) -> Counters {
        self.devices.get(index).copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// Sample `n` was taken after step `n`, and sample 0 before the first.
    pub samples: Vec<Sample>,
    /// After `train` returned and everything in it was dropped.
    pub end: Option<Sample>,
    /// Whether the run ended for want of device memory.
    pub out_of_memory: bool,
    /// The bytes that it then asked for, where that is known.
    #[serde(skip)]
    pub failed_request: Option<u64>,
}

impl Curve {
    /// Every sample, the end included.
    pub fn all(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().chain(&self.end)
    }

    /// The number of the last step that was sampled.
    pub fn last_step(&self) -> usize {
        self.samples.len().saturating_sub(1)
    }

    pub fn highest(&self, counter: impl Fn(&Sample) -> u64) -> u64 {
        self.all().map(counter).max().unwrap_or(0)
    }
}
