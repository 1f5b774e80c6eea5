//! PyTorch: the course's second track, and a user's own script under the probe.

mod faults;
mod kit;
mod python;
mod script;
mod self_test;
mod settings;
mod track;
mod warm;

pub use python::{Python, set_up};
pub use script::{Probe, Request};
pub use track::PyTorch;

const NEEDS_LINUX: &str = "without an NVIDIA GPU, PyTorch's memory can be simulated only on Linux.\n\
    Open the workbook in its dev container (.devcontainer/), or in WSL on Windows. A memory snapshot can be read here as it is.";
