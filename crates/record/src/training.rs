//! The evidence that a run did the work.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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

impl Fingerprint {
    /// One for each number of updates, fewest first. Projections are linear, so these are what one
    /// optimizer of all those parameters would have had.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let add = |totals: &[f64], parts: &[f64]| {
            totals.iter().zip(parts).map(|(total, part)| finite(total + part)).collect()
        };
        let mut by_updates = BTreeMap::<usize, Self>::new();
        for part in parts {
            let merge = |total: &mut Self| {
                let norm = total.first_gradient_norm.hypot(part.first_gradient_norm);
                total.first_gradient_norm = finite(norm);
                total.early = add(&total.early, &part.early);
                total.last = add(&total.last, &part.last);
            };
            by_updates.entry(part.updates).and_modify(merge).or_insert_with(|| part.clone());
        }
        by_updates.into_values().collect()
    }
}

/// What else a run did: evidence that a fix has left no work out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Work {
    /// Whether one of the exercise's devices gave out a block with its cache switched off.
    pub uncached: bool,
    /// How many segments the steps took from the driver, and how many they gave back.
    pub segments_taken: u64,
    pub segments_given_back: u64,
    /// How many numbers were drawn under each name. A stream that is drawn twice counts once.
    pub drawn: BTreeMap<String, u64>,
    /// The scratch files that were written in or after the steps, by name.
    pub files: BTreeMap<String, Written>,
    /// The parameters' fingerprints, whichever optimizers updated them: one for each number of
    /// updates, fewest first.
    pub parameters: Vec<Fingerprint>,
}

/// Projections of the tensors in a file. They are empty for a file that is missing or has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    /// Before the first step.
    pub before: Vec<f64>,
    /// After `train` has returned.
    pub after: Vec<f64>,
}

/// In a distributed exercise, [`Work::files`] has this one name for all the files. Its `after` has the sum
/// of their floats' magnitudes, and that of their squares.
pub const ALL_FILES: &str = "*";

/// JSON has no NaN and no infinity, so the record has this in their place.
pub const NOT_FINITE: f64 = f64::MAX;

pub fn finite(x: f64) -> f64 {
    if x.is_finite() { x } else { NOT_FINITE }
}
