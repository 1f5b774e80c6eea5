//! The remedies that the probe proposes for a job, once it has surveyed it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RemedyKind {
    ExpandableSegments,
    FusedUpdate,
    PerParameterUpdate,
    UpdateInBackward,
    Checkpointing,
    Autocast,
    Compile,
    Sharding,
}

/// Lines to add to one of the user's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Insertion {
    pub file: String,
    /// They go above this line of the unchanged file.
    pub line: u32,
    /// That line's own, which goes in front of each of them.
    pub indent: String,
    /// With no newline at its end.
    pub code: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub kind: RemedyKind,
    pub gpus: usize,
    pub insertions: Vec<Insertion>,
    /// Sentences on what it means for this job.
    pub notes: Vec<String>,
    /// Whether the job must then be started once for each GPU.
    pub needs_torchrun: bool,
    /// Why it cannot be tried, as a clause. There are then no insertions.
    pub obstacle: Option<String>,
    /// Whether that is because the job has it already.
    pub is_done: bool,
}
