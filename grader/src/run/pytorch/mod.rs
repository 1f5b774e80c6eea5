//! PyTorch: the course's second track, and a user's own script under the probe.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
mod faults;
#[cfg(target_os = "linux")]
mod guard;
mod kit;
mod python;
mod script;
mod self_test;
mod settings;
mod track;
#[cfg(target_os = "linux")]
mod warm;

#[cfg(not(target_os = "linux"))]
use elsewhere::{guard, warm};
pub use python::{Python, set_up};
pub use script::{Probe, Request};
pub use track::PyTorch;

const NEEDS_LINUX: &str = "without an NVIDIA GPU, PyTorch's memory can be simulated only on Linux.\n\
    Open the workbook in its dev container (.devcontainer/), or in WSL on Windows. A memory snapshot can be read here as it is.";
