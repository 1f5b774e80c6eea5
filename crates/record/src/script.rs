//! What the probe reports of a PyTorch script, besides its samples and its captures.

use crate::Place;
use crate::remedy::Proposal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    pub ending: Ending,
    /// The name and the capacity of the first device; `None` if the script never used one.
    pub gpu: Option<String>,
    pub capacity: Option<u64>,
    pub step_source: Option<StepSource>,
    pub reached: Reached,
    /// How many allocations failed, whether or not the script caught the error.
    pub ooms: usize,
    pub host: Vec<HostGrowth>,
    pub caveats: Vec<Caveat>,
    /// `None` unless the process is one of a job's ranks.
    pub rank: Option<Rank>,
    /// Whether a value that the simulation made up has come to the host.
    pub has_read_made_up: bool,
    /// The largest of cuDNN's workspaces that the job cannot do without. Its size is a model's.
    pub estimated: u64,
    /// The most device memory that Python's collector has freed at once, if it has freed some more than once.
    pub collected: u64,
    pub odd_batch: Option<OddBatch>,
    /// `None` unless the run has surveyed the job for remedies.
    pub proposals: Option<Vec<Proposal>>,
    /// How many weights its optimizers have updated. Only the runs of `fit` count them.
    pub trained: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub rank: usize,
    /// How many ranks the job has, and how many of them are on this one's machine.
    pub world: usize,
    pub on_the_node: usize,
    /// Its simulated process groups that have used NCCL.
    pub communicators: u64,
    /// Ranks that it has tried to exchange messages with, and that were not run.
    pub wanted: Vec<usize>,
}

/// Here and below, places are the user's lines on a stack, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    #[default]
    Finished,
    /// By the probe, which had seen enough.
    Stopped,
    Raised {
        message: String,
        places: Vec<Place>,
    },
    OutOfMemory {
        message: String,
        places: Vec<Place>,
    },
    TimedOut {
        places: Vec<Place>,
    },
}

impl Ending {
    /// To its end, or as far as it was asked to.
    pub fn has_got_through(&self) -> bool {
        matches!(self, Self::Finished | Self::Stopped)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSource {
    /// Names it in the [`CaptureRequest`](crate::CaptureRequest) of a second run.
    pub key: String,
    pub kind: StepKind,
    pub places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepKind {
    Optimizer,
    Loop,
    /// Of a model, from a library's loop.
    Calls,
    /// Of a model that is generating text.
    Tokens,
}

/// A collection that grows on the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostGrowth {
    pub path: String,
    pub bytes_per_step: u64,
    /// Whether it is a library's global, which the script's variables do not reach.
    pub is_a_librarys: bool,
    pub places: Vec<Place>,
}

/// Why a figure may differ from that of the script's own run, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caveat {
    pub text: String,
    /// Separate lines that led to it, and not one stack.
    pub places: Vec<Place>,
}

/// The way from a variable to a tensor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variable {
    /// As in `meter.history[*]`. All the tensors of one list have the same path.
    pub path: String,
    pub reach: Reach,
    pub role: Role,
    /// The lines that store to the last name on the path.
    pub set_at: Vec<Place>,
    /// For garbage: its cycle, if Python's own references show one.
    pub cycle: Option<Loop>,
    /// For garbage: whether it was gone after Python's collector had run. With no `cycle` either, it
    /// is no garbage: something outside Python holds it.
    pub collectable: Option<bool>,
    /// The line that has joined many graphs into this tensor's, as `loss = loss + part` does.
    pub summed_at: Option<Place>,
}

impl Variable {
    /// Whether it is on a cycle, or hangs from one.
    pub fn is_kept_by_a_cycle(&self) -> bool {
        self.reach == Reach::Garbage && (self.cycle.is_some() || self.collectable.is_some())
    }
}

/// Where a path begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Script,
    /// It leads through a traceback.
    Exception,
    /// At a local of a library's function, or at the op, that is running.
    RunningCall,
    Autocast,
    /// DDP or FSDP keeps it, by design.
    Scheme,
    /// At a library's global.
    Library,
    /// At an object that no variable reaches.
    Garbage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Parameter,
    /// A buffer of gradients that is no parameter's `grad`.
    Gradient,
    OptimizerState,
    #[default]
    Other,
}

/// A path from an object back to itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loop {
    pub path: String,
    pub places: Vec<Place>,
}

/// How much of the whole job the run has shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reached {
    /// `None` unless the probe has stopped it.
    pub stop: Option<Stop>,
    /// The whole job's steps, as far as its loops tell.
    pub length: Option<u64>,
    pub doubts: Vec<Doubt>,
    pub guesses: Vec<Guess>,
    /// How many times larger a tensor could have been, whose size rests on a made-up mask.
    pub size_factor: f64,
    /// Whether its steps differ in size.
    pub is_varied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    /// More steps would show nothing new, or nothing that could change the verdict.
    Enough,
    /// As `--steps` has asked.
    Steps,
    Time,
    Interrupt,
    /// The host's memory was running short.
    Host,
    /// So was the room for what the job writes.
    Disk,
}

/// Something that the whole job may do, and the run has not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: DoubtKind,
    /// A clause, about the first of the places.
    pub text: String,
    /// The code itself, and then the test that leads to it.
    pub places: Vec<Place>,
    /// For a limit: the path of what has it, and the step at which that is full.
    pub queue: Option<String>,
    pub step: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DoubtKind {
    /// It could use the GPU, and has never run.
    Code,
    /// It comes round, and has not come three times.
    Rounds,
    Shapes,
    /// What grows has a limit, which it has not reached.
    Limit,
    /// A made-up value has kept code from running, or has ended a loop.
    MadeUp,
    /// It bears only on the fit.
    Size,
}

/// Lines that have run by a test of a made-up value. They are in the test's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guess {
    pub test: Place,
    pub first_line: u32,
    pub last_line: u32,
}

/// A model's input that is far larger than nearly all its others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OddBatch {
    pub shape: Vec<u64>,
    /// The range of the others.
    pub smallest: Vec<u64>,
    pub usual: Vec<u64>,
    pub step: usize,
    pub places: Vec<Place>,
}
