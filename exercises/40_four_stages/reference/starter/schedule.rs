//! The order in which each stage does its work.

use crate::{MICRO_BATCHES, STAGES};

/// A pass over the oldest micro-batch that has not had it yet.
#[derive(Clone, Copy)]
pub enum Pass {
    Forward,
    Backward,
}

/// Each stage's passes in one step.
pub fn schedule() -> Vec<Vec<Pass>> {
    let passes = [[Pass::Forward; MICRO_BATCHES], [Pass::Backward; MICRO_BATCHES]].concat();
    vec![passes; STAGES]
}
