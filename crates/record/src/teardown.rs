//! What a Rust program's handles show as they are dropped. Python can be asked what holds a tensor,
//! so the probe writes none of this.

use crate::Origin;
use serde::{Deserialize, Serialize};

/// What became of the handles of the last capture.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TeardownReport {
    pub retainer_paths: Vec<RetainerPath>,
    pub cycles: Vec<Cycle>,
    /// The handles that nothing ever dropped.
    pub survivors: Vec<u64>,
}

/// The containers that held some of the capture's handles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetainerPath {
    pub handles: Vec<u64>,
    /// Outermost first, as in `["Meter", "Vec"]`.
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
