//! What the probe is asked to do. `python/leaklings/settings.py` reads it.

use crate::guard;
use analysis::why::FollowUp;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Serialize)]
pub struct Settings<'a> {
    pub script: &'a PathBuf,
    pub arguments: &'a [String],
    pub steps: usize,
    pub seconds: f64,
    pub simulated: bool,
    /// For a real GPU.
    pub capacity: Option<u64>,
    /// The evidence of a fault goes in the same folder.
    pub record: PathBuf,
    /// Where PyTorch's own snapshot goes, if one is wanted.
    pub history: Option<PathBuf>,
    pub inquiry: Option<Inquiry>,
    pub guard: &'a guard::Settings,
}

#[derive(Serialize)]
pub struct Inquiry {
    step_source: String,
    steps: Vec<usize>,
    allocated: Option<Level>,
    reserved: Option<Level>,
}

#[derive(Serialize)]
struct Level {
    device: usize,
    bytes: u64,
}

impl Inquiry {
    pub fn new(step_source: String, follow_up: FollowUp) -> Self {
        let FollowUp { device, steps, allocated, reserved } = follow_up;
        let level = |bytes| Level { device, bytes };
        Self {
            step_source,
            steps,
            allocated: Some(level(allocated)),
            reserved: reserved.map(level),
        }
    }
}
