//! What the lab and the grader both know. It is internal to the two: exercises do not link it, and
//! its Rust API may change.
//!
//! A run's record is a file with one [`Event`] a line, in JSON. It is written as the run goes, so a
//! run that dies still has a curve.

pub mod chart;
mod curve;
mod scene;
mod size;
pub mod text;

pub use curve::{Counters, Curve, Sample};
pub use scene::*;
pub use size::{Size, format_bytes, unit_for};

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The version of the record. A grader that is older than the workbook sees it and stops.
pub const FORMAT: u32 = 1;
/// The argument after which the grader passes the [`Settings`].
pub const SETTINGS_FLAG: &str = "--graded-run";
/// The record's name, in the folder where the run starts.
pub const RECORD_FILE: &str = "record.jsonl";
/// The exit status of a run that could not write its record. That is not the student's failure.
pub const CANNOT_RECORD: i32 = 74;
/// How the probe's answer begins: before the name of a GPU that passed its self-test,
pub const GPU_WORKS: &str = "GPU: ";
/// or before the reason why there is none.
pub const NO_GPU: &str = "No GPU: ";
/// Steps after this many are counted but not sampled, so that an endless loop fills no disk.
pub const MAX_SAMPLES: usize = 20_000;
/// The seed of the references, and of a student's own runs.
pub const DEFAULT_SEED: u64 = 0;
/// A device's capacity where `exercise.toml` gives none.
pub const DEFAULT_CAPACITY: Size = Size(1 << 30);

/// How to run an exercise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// `auto`, `cpu` or `cuda`.
    pub device: String,
    /// One for each logical device.
    pub capacities: Vec<u64>,
    pub seed: u64,
    pub threads: Option<usize>,
    pub heap_limit: Option<u64>,
    pub explain: Option<Inquiry>,
}

/// What to look into, as found by an earlier run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub moment: Moment,
    pub last_step: usize,
    /// Whether to record the allocator's history up to the moment.
    pub history: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    /// After the first step, and again after the last.
    LastStep,
    /// After `train` has returned.
    End,
    /// When this much is first allocated.
    Allocated { device: usize, bytes: u64 },
    /// When this much is first reserved.
    Reserved { device: usize, bytes: u64 },
    /// The last request that failed.
    OutOfMemory,
    /// What this step put on the host heap, of what is still there after the last.
    Heap { step: usize },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Start {
        format: u32,
    },
    /// The device that was asked for cannot be used, for this reason.
    NoDevice(String),
    /// Before the first step, and after each.
    Sample(Sample),
    End {
        sample: Sample,
        training: Training,
        failure: Option<Failure>,
    },
    Panic(String),
    Scene(Scene),
    Aftermath(Aftermath),
}

/// What a run computed. A fix must leave all of it as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    pub steps: usize,
    /// All that the steps requested on the exercise's devices, freed or not: a measure of their work.
    pub bytes_in_steps: u64,
    /// The share of the multiplications that ran on the host, or on a device of the program's own.
    pub share_elsewhere: f64,
    pub results: BTreeMap<String, f64>,
    pub optimizers: Vec<Fingerprint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fingerprint {
    pub updates: usize,
    pub first_gradient_norm: f64,
    pub early: Vec<f64>,
    pub last: Vec<f64>,
}

/// JSON has no NaN and no infinity, so the record has this in their place.
pub const NOT_FINITE: f64 = f64::MAX;

/// The error that `train` returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub out_of_memory: bool,
    pub message: String,
}

// These keep serde's generic code in this crate, where it is compiled once.
impl Event {
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("an event has only plain data") + "\n"
    }

    pub fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }
}

impl Settings {
    pub fn from_json(json: &str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }
}

/// The capacities in an `exercise.toml`, for an exercise that runs without the grader.
pub fn capacities(manifest: &str) -> Result<Vec<u64>, String> {
    #[derive(Deserialize)]
    struct Manifest {
        devices: Option<Vec<Size>>,
    }
    let manifest: Manifest = toml::from_str(manifest).map_err(|error| error.to_string())?;
    let devices = manifest.devices.filter(|devices| !devices.is_empty());
    Ok(devices.unwrap_or(vec![DEFAULT_CAPACITY]).iter().map(|size| size.0).collect())
}
