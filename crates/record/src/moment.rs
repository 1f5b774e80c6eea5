//! When a capture is taken, and how a run is asked for one.

use serde::{Deserialize, Serialize};

/// A point in a run. Runs repeat exactly, so one run finds it and the next can stop there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    /// When this many steps are complete.
    AfterStep { step: usize },
    /// After `train` has returned, or a job's script has ended.
    #[default]
    End,
    /// When this many bytes are first allocated.
    Allocated { device: usize, bytes: u64 },
    /// When this many bytes are first reserved.
    Reserved { device: usize, bytes: u64 },
    /// At the last allocation that failed.
    OutOfMemory,
    /// After `last_step`, with the blocks that `step` put on the host heap and that are still there.
    Heap { step: usize, last_step: usize },
}

/// Asks a run for a [`Capture`](crate::Capture) at each of some moments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaptureRequest {
    pub moments: Vec<Moment>,
    /// For a job, the [key](crate::script::StepSource::key) of the loop or optimizer whose steps
    /// the moments count. An exercise marks its steps itself.
    pub step_source: Option<String>,
    /// Whether each capture includes the allocator's history up to its moment.
    pub history: bool,
    /// Whether to unwind a Rust program at the last moment, so that each handle is dropped by the
    /// container that then holds it.
    pub unwind: bool,
    /// For a job: the first and the last of each run of steps whose ops must be seen, with their lines.
    pub watched: Vec<(usize, usize)>,
    /// That of a job's first run. A moment that has not come by then will not.
    pub last_step: Option<usize>,
    /// The step of the first moment that is a peak.
    pub first_peak: usize,
    /// Whether Python's collector is off from there on, so that garbage reaches the height that it did before.
    pub stops_the_collector: bool,
}
