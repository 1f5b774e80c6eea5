//! One thing that is wrong with a run.

use super::{Climb, Counter, Verdict};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    /// One sentence, with the figure beside its limit.
    pub message: String,
    #[serde(flatten)]
    pub measure: Option<Measure>,
}

/// What a finding about memory measured. For growth, the figures are for one step.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measure {
    pub counter: Counter,
    pub device: usize,
    pub figure: f64,
    pub limit: f64,
    /// For growth that does not last through the run, its largest stretch.
    #[serde(skip)]
    pub climb: Option<Climb>,
}

impl Finding {
    pub fn plain(verdict: Verdict, message: String) -> Self {
        Self { verdict, message, measure: None }
    }

    /// The first of these that is about memory.
    pub fn first_measured(findings: &[Self]) -> Option<(&Self, Measure)> {
        findings.iter().find_map(|finding| Some((finding, finding.measure?)))
    }
}
