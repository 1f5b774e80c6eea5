//! What the probe is asked to do. `python/leaklings/settings.py` reads it.

use crate::guard;
use crate::script::Experiment;
use record::CaptureRequest;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Serialize)]
pub struct Settings<'a> {
    /// The record names the user's files from there.
    pub source_folder: &'a PathBuf,
    /// `None` to run until more steps would show nothing new, but no fewer than `least_steps`.
    pub steps: Option<usize>,
    pub least_steps: usize,
    pub seconds: f64,
    pub simulated: bool,
    /// For a real GPU.
    pub capacity: Option<u64>,
    /// Where the record goes, and the evidence of a fault.
    pub folder: &'a PathBuf,
    /// PyTorch's own.
    pub wants_snapshot: bool,
    /// For a second run, by the key of the process.
    pub captures: Option<&'a BTreeMap<String, CaptureRequest>>,
    pub experiment: Option<&'a Experiment>,
    pub guard: &'a guard::Settings,
    /// The ranks of a simulated job that are run.
    pub ranks: &'a [usize],
    pub no_weights: bool,
    /// If not, nothing is captured, and the host is not surveyed.
    pub wants_holders: bool,
}
