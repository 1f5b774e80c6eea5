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
    let of_stage = |stage: usize| {
        // Enough to keep this stage and the later ones busy until the first gradient comes back.
        let warm_up = STAGES - 1 - stage;
        let steady = [Pass::Forward, Pass::Backward].repeat(MICRO_BATCHES - warm_up);
        [vec![Pass::Forward; warm_up], steady, vec![Pass::Backward; warm_up]].concat()
    };
    (0..STAGES).map(of_stage).collect()
}
