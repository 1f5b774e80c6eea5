//! PyTorch's memory snapshots: the dictionary of `torch.cuda.memory._snapshot()`, pickled.

mod frames;
mod opcodes;
mod pickle;
mod ranges;
mod read;
mod replay;
mod roles;
mod steps;
#[cfg(test)]
mod tests;
mod turns;
mod unpickle;
mod write;

pub use write::{rewrite, write};

use frames::Stack;

/// What a snapshot says, with each distinct stack once.
pub struct Snapshot {
    /// As they were when it was taken.
    segments: Vec<Segment>,
    /// For each device, the history up to then. It may begin in the middle of a run.
    traces: Vec<Vec<Event>>,
    stacks: Vec<Stack>,
    /// The times at which an optimizer's update ended.
    updates: Vec<u64>,
}

struct Segment {
    device: usize,
    address: u64,
    size: u64,
    is_small: bool,
    /// PyTorch lists each run of an expandable segment's mapped pages as a segment.
    is_expandable: bool,
    blocks: Vec<Block>,
}

struct Block {
    address: u64,
    size: u64,
    requested: u64,
    state: State,
    stack: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Allocated,
    /// Freed by the program, but still in use on some stream.
    AwaitingFree,
    Free,
}

#[derive(Clone, Copy)]
struct Event {
    kind: record::ActionKind,
    address: u64,
    /// For a block, what was requested.
    size: u64,
    /// In microseconds.
    time: Option<u64>,
    stack: usize,
}
