//! What the bytes of one moment are for.

use super::Explanation;
use record::script::Role;
use record::{Block, Link, Root};
use serde::{Deserialize, Serialize};

/// In requested bytes. The six add up to that counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    pub parameters: u64,
    pub gradients: u64,
    pub optimizer_state: u64,
    pub saved_activations: u64,
    pub workspace: u64,
    pub rest: u64,
}

impl Split {
    pub fn of(explanation: &Explanation) -> Self {
        let device = explanation.on_device();
        let mut split = Self { rest: device.counters.requested, ..Self::default() };
        for block in device.blocks() {
            let total = match Kind::of(block, &explanation.capture.roots) {
                Kind::Parameters => &mut split.parameters,
                Kind::Gradients => &mut split.gradients,
                Kind::OptimizerState => &mut split.optimizer_state,
                Kind::SavedActivations => &mut split.saved_activations,
                Kind::Workspace => &mut split.workspace,
                Kind::Rest | Kind::Rounding => continue,
            };
            *total += block.requested;
            split.rest = split.rest.saturating_sub(block.requested);
        }
        split
    }
}

/// The parts of a [`Split`], and the rounding that takes them from requested bytes to allocated ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Parameters,
    Gradients,
    OptimizerState,
    SavedActivations,
    #[default]
    Rest,
    Workspace,
    Rounding,
}

impl Kind {
    pub fn of(block: &Block, roots: &[Root]) -> Self {
        let variable = block.root.and_then(|root| roots.get(root)?.variable.as_ref());
        // A tensor may have a name, and be saved too.
        let is_in_a_graph = block.kept_by.iter().any(|&keeper| keeper >= roots.len());
        match (&block.link, variable.map(|variable| variable.role)) {
            (Link::Workspace, _) => Self::Workspace,
            (Link::Gradient, _) | (_, Some(Role::Gradient)) => Self::Gradients,
            (Link::Leaf, _) | (Link::Buffer { .. }, Some(Role::Parameter)) => Self::Parameters,
            (Link::Buffer { .. }, Some(Role::OptimizerState)) => Self::OptimizerState,
            // A compiled backward takes what was saved out of the graph.
            (Link::Saved { .. }, _) => Self::SavedActivations,
            _ if is_in_a_graph => Self::SavedActivations,
            _ => Self::Rest,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Parameters => "parameters",
            Self::Gradients => "gradients",
            Self::OptimizerState => "optimizer state",
            Self::SavedActivations => "saved activations",
            Self::Rest => "inputs, outputs, other tensors and working memory",
            Self::Workspace => "cuBLAS's workspaces",
            Self::Rounding => "the allocator's rounding",
        }
    }
}
