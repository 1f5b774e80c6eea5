//! What stands in for `warm` on systems other than Linux, where each run is a fresh process.

use super::Probe;
use super::run::{Plan, Run};

#[derive(Default)]
pub enum Warmth {
    #[default]
    Cold,
    Wanted,
}

impl Probe {
    pub(super) fn run_warm(&self, _: &Plan) -> Option<Run> {
        None
    }
}
