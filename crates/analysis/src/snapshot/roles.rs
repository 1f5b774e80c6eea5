//! What a stack's functions say about an allocation's part in a job.

use super::frames::Frame;
use std::hash::{DefaultHasher, Hash, Hasher};

/// These go through a model's parameters, to make, move or load them.
const SETTING_UP: [&str; 5] =
    ["__init__", "_apply", "__deepcopy__", "from_pretrained", "load_state_dict"];
/// The second recomputes a checkpoint's layer.
const IN_BACKWARD: [&str; 2] = ["backward", "unpack_hook"];
const OVER_PARAMETERS: [&str; 3] = ["/torch/optim/", "/torch/serialization.py", "/clip_grad.py"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// No Python was recorded. If other stacks have some, this is backward's thread.
    #[default]
    Unknown,
    /// Backward, an update, or the making of a model: each goes over the layers or the parameters.
    Upkeep,
    /// Inside `generate`, which loops over tokens.
    Generation,
    /// Inside a module's `forward`.
    Model,
    /// Anywhere else, such as where a batch is moved or a loss is computed.
    Script,
}

/// The frames are those of Python or Rust, innermost first.
pub fn role(frames: &[&Frame]) -> Role {
    let is_in = |functions: &[&str]| frames.iter().any(|it| functions.contains(&&*it.function));
    let is_over_parameters =
        |frame: &&Frame| OVER_PARAMETERS.iter().any(|path| frame.file.contains(path));
    match frames {
        [] => Role::Unknown,
        _ if is_in(&IN_BACKWARD) => Role::Upkeep,
        _ if is_in(&["generate"]) => Role::Generation,
        _ if is_in(&["forward"]) => Role::Model,
        _ if is_in(&SETTING_UP) || frames.iter().any(is_over_parameters) => Role::Upkeep,
        _ => Role::Script,
    }
}

/// A number for each call of a module that is under way, outermost first. Two stacks have the same
/// number if the same lines led to that call.
pub fn module_calls(frames: &[&Frame]) -> Vec<u64> {
    let mut path = DefaultHasher::new();
    let mut calls = Vec::new();
    for frame in frames.iter().rev() {
        (&frame.file, &frame.function).hash(&mut path);
        // A checkpoint wraps a layer as a module would.
        if ["forward", "checkpoint"].contains(&&*frame.function) {
            calls.push(path.finish());
        }
        frame.line.hash(&mut path);
    }
    calls
}
