//! What the grader and the lab agree on before a run.

use crate::{CaptureRequest, Size};
use serde::{Deserialize, Serialize};

/// The argument after which the grader passes the [`Settings`].
pub const SETTINGS_FLAG: &str = "--graded-run";
/// The record's name, in the folder where the run starts.
pub const RECORD_FILE: &str = "record.jsonl";
/// The exit status of a run that could not write its record. That is not the student's failure.
pub const CANNOT_RECORD: i32 = 74;
/// What such a run prints, before the cause.
pub const CANNOT_RECORD_TEXT: &str = "the run record cannot be written";
/// The name under which the grader compiles a program, and so how its types begin in a backtrace.
pub const CRATE_NAME: &str = "exercise";
/// How the answer of the lab's `probe` program begins: before the name of a GPU that passed its self-test,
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
    /// Whether the devices are ranks that train one model between them.
    pub distributed: bool,
    pub seed: u64,
    pub threads: Option<usize>,
    pub heap_limit: Option<u64>,
    pub capture: Option<CaptureRequest>,
    pub trace: Option<Trace>,
}

/// Asks for a capture of the first device at each allocation, and after each step, for the book to play.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trace {
    /// Step 0 is all that comes before the first, and the step after the last is all that follows.
    pub first_step: usize,
    pub last_step: usize,
    /// A smaller allocation gets no capture of its own.
    pub least_bytes: u64,
}

impl Settings {
    pub fn from_json(json: &str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }
}
