//! The state of memory at one moment: the evidence for `why`.

use crate::script::Variable;
use crate::{Counters, Moment};
use serde::{Deserialize, Serialize};
use std::fmt;

/// An op, and the line that called it. The file is empty if no line of the user's did.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub file: String,
    pub line: u32,
    pub op: String,
}

impl Origin {
    /// The op of what a long run has made between the steps that it watched. The line is the loop's.
    pub const NOT_WATCHED: &str = "a step that was not watched";
}

/// Every handle and every block at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capture {
    pub framework: Framework,
    pub moment: Moment,
    /// How many steps were complete; `None` before the first had begun.
    pub steps: Option<usize>,
    pub roots: Vec<Root>,
    pub devices: Vec<DeviceCapture>,
    /// The one that was being made, or had just failed. `None` between ops.
    pub allocation: Option<Allocation>,
    /// Each pair is a *keeper* and another that it holds. The first keepers are the roots, in their
    /// order, and the rest are graph nodes.
    pub edges: Vec<(usize, usize)>,
    /// At a peak, the bytes saved by graphs that backward had not visited by the end of the step.
    #[serde(default)]
    pub unused_saved_bytes: u64,
    /// In an exercise, how many hooks and other callbacks are alive, by where they were registered.
    #[serde(default)]
    pub callbacks: Vec<(Origin, usize)>,
    /// At a PyTorch exercise's peak, the names of the parameters that get gradients which nothing uses.
    #[serde(default)]
    pub without_optimizer: Vec<String>,
    /// At a [`Moment::Heap`], what its step left on the host heap.
    #[serde(default)]
    pub heap: Vec<HeapBlock>,
}

impl Capture {
    /// The size of its allocation, or zero if that is not known.
    pub fn bytes_wanted(&self) -> u64 {
        self.allocation.as_ref().and_then(|allocation| allocation.size).unwrap_or(0)
    }
}

/// Whose tensors a capture has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Framework {
    /// Captured inside the allocator. The [`TeardownReport`](crate::TeardownReport) names the holders.
    #[default]
    Kindling,
    /// Captured once the op has returned. Each root names its own variable.
    PyTorch,
}

/// An op's request to the allocator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    pub device: usize,
    /// The probe sees ops and not their allocations, so it knows the size only of one that fails.
    pub size: Option<u64>,
    pub origin: Origin,
    /// The lines that called the function with the op, innermost first.
    pub callers: Vec<Place>,
}

/// A tensor handle in the program's own code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub id: u64,
    pub origin: Origin,
    pub nodes: u64,
    /// The lines that called the function in which it was made, innermost first.
    pub callers: Vec<Place>,
    /// In Rust, whether it is a parameter that collects a gradient, and that no optimizer has.
    #[serde(default)]
    pub lacks_optimizer: bool,
    /// Python can tell which variable it is in.
    pub variable: Option<Variable>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceCapture {
    pub counters: Counters,
    pub segments: Vec<Segment>,
    /// All that the allocator did up to now, if that was asked for.
    #[serde(default)]
    pub history: Vec<Action>,
    /// In PyTorch, those that own any of the segments.
    #[serde(default)]
    pub streams: Vec<Stream>,
}

/// A CUDA stream. A segment serves only the stream that it was reserved for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub is_default: bool,
    /// The user's line, if one made it.
    pub made_at: Option<Place>,
    pub reserved: u64,
    /// How much of that is not allocated.
    pub cached: u64,
}

impl DeviceCapture {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.segments.iter().flat_map(|segment| &segment.blocks)
    }

    /// The bytes that are reserved but not allocated: the allocator's cache.
    pub fn free_bytes(&self) -> u64 {
        self.counters.reserved.saturating_sub(self.counters.allocated)
    }

    pub fn has_expandable_segments(&self) -> bool {
        self.segments.iter().any(|segment| segment.expandable)
    }

    pub fn largest_hole(&self) -> u64 {
        let holes = self.blocks().filter(|block| block.origin.is_none());
        holes.map(|block| block.size).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    pub size: u64,
    pub small: bool,
    /// With PyTorch's `expandable_segments`, it is a run of pages. It can grow, and can give back any free page.
    #[serde(default)]
    pub expandable: bool,
    pub blocks: Vec<Block>,
}

impl Segment {
    pub fn in_use(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| block.origin.is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub offset: u64,
    pub size: u64,
    pub requested: u64,
    /// `None` if it is free.
    pub origin: Option<Origin>,
    /// An index into the capture's roots.
    pub root: Option<usize>,
    pub link: Link,
    /// All the keepers that hold it directly.
    pub kept_by: Vec<usize>,
    /// In PyTorch, that of a tensor that fills it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape {
    /// As in `bfloat16`.
    pub dtype: String,
    pub sizes: Vec<u64>,
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?}", self.dtype, self.sizes)
    }
}

/// How a root reaches a block.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Link {
    /// Its own buffer, of which it sees this many bytes.
    Buffer {
        seen: u64,
    },
    Gradient,
    Saved {
        by: Origin,
        slot: String,
        retained: bool,
    },
    Leaf,
    Workspace,
    /// No root does: it is free, or the running op's working memory.
    None,
}

/// An entry of the allocator's history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub kind: ActionKind,
    pub device: usize,
    pub segment: u64,
    pub offset: u64,
    pub size: u64,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionKind {
    Allocate,
    Free,
    Reserve,
    Release,
    /// An expandable segment gains pages.
    Map,
    /// It gives some back.
    Unmap,
    OutOfMemory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeapBlock {
    pub bytes: u64,
    /// The program's own lines on the stack when it was allocated, innermost first.
    pub lines: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
}
