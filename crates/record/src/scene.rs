//! What a run reports when it is asked to look into one moment: the evidence for `why`.

use crate::Counters;
use crate::script::{SceneKind, Variable};
use serde::{Deserialize, Serialize};

/// An op, and the line that called it. The file is empty if no line of the user's did.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub file: String,
    pub line: u32,
    pub op: String,
}

/// Every handle and every block at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scene {
    /// How many steps were complete; `None` before the first had begun.
    pub steps: Option<usize>,
    pub roots: Vec<Root>,
    pub devices: Vec<DeviceScene>,
    /// The request that was being met, or had just failed.
    pub request: Option<Action>,
    /// Each pair is a *keeper* and another that it holds. The first keepers are the roots, in their
    /// order, and the rest are graph nodes.
    #[serde(default)]
    pub edges: Vec<(usize, usize)>,
    /// How many hooks and other callbacks are alive, by where they were registered.
    #[serde(default)]
    pub callbacks: Vec<(Origin, usize)>,
    /// For a run that has scenes of several moments.
    pub kind: Option<SceneKind>,
    /// The bytes saved by graphs that backward had not visited by the end of the step.
    #[serde(default)]
    pub saved_in_vain: u64,
    /// The lines that called the function with the request, innermost first.
    #[serde(default)]
    pub callers: Vec<Place>,
    /// In PyTorch, the names of the parameters that get gradients which nothing uses.
    #[serde(default)]
    pub without_optimizer: Vec<String>,
}

/// A tensor handle in the program's own code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub id: u64,
    pub origin: Origin,
    pub nodes: u64,
    /// The lines that called the function in which it was made, innermost first.
    #[serde(default)]
    pub callers: Vec<Place>,
    /// Whether it is a parameter that collects a gradient, and that no optimizer has.
    #[serde(default)]
    pub lacks_optimizer: bool,
    /// Python can tell which variable it is in.
    pub variable: Option<Variable>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceScene {
    pub counters: Counters,
    pub segments: Vec<Segment>,
    /// All that the allocator did up to now, if that was asked for.
    pub history: Vec<Action>,
}

impl DeviceScene {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.segments.iter().flat_map(|segment| &segment.blocks)
    }

    /// Those in the allocator's cache.
    pub fn free_bytes(&self) -> u64 {
        self.counters.reserved.saturating_sub(self.counters.allocated)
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
    /// An index into the scene's roots.
    pub root: Option<usize>,
    pub link: Link,
    /// All the keepers that hold it directly.
    #[serde(default)]
    pub kept_by: Vec<usize>,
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
    OutOfMemory,
}

/// What became of the handles after the scene.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Aftermath {
    pub whereabouts: Vec<Whereabouts>,
    /// Release 0.1 has these in their place: the types around a few handles from each line.
    pub held_in: Vec<(Origin, Vec<String>)>,
    pub cycles: Vec<Cycle>,
    /// The handles that nothing ever dropped.
    pub survivors: Vec<u64>,
    /// What one step left on the host heap.
    pub heap: Vec<HeapBlock>,
}

/// Where some of the scene's handles were kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whereabouts {
    pub handles: Vec<u64>,
    /// The types around them, outermost first.
    pub types: Vec<String>,
    pub within: Within,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Within {
    /// The program's own variables.
    #[default]
    Program,
    /// A layer or an op that was running.
    RunningCall,
    ThreadLocal,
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

/// A `Function`, hook or callback whose removal freed handles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cycle {
    pub role: String,
    /// The name of its type, if that has one.
    pub name: Option<String>,
    pub origin: Origin,
    pub held_its_owner: bool,
    pub freed: Vec<u64>,
}
