//! Runs a user's own PyTorch job under the probe, on a GPU or a simulated one, and explains its memory.
//!
//! Two programs are built on it: `leaklings`, which pip installs, and the grader. Their commands and
//! their JSON are promised to last; this Rust API is not.

// The full build reports what is really unused.
#![cfg_attr(not(feature = "full"), allow(dead_code))]

mod cards;
pub mod commands;
mod device_choice;
#[cfg(feature = "full")]
pub mod faults;
mod frontend;
#[cfg(feature = "full")]
#[cfg_attr(not(target_os = "linux"), path = "unguarded.rs")]
mod guard;
#[cfg(feature = "full")]
pub mod kit;
#[cfg(feature = "full")]
mod notebook;
mod notice;
pub mod process;
pub mod python;
#[cfg(feature = "full")]
mod replies;
#[cfg(feature = "full")]
mod script;
#[cfg(feature = "full")]
pub mod self_test;
#[cfg(feature = "full")]
mod settings;
pub mod setup;

pub use device_choice::DeviceChoice;
pub use frontend::Frontend;
pub use notice::{Listener, Notice};

pub const NEEDS_LINUX: &str = "without an NVIDIA GPU, PyTorch's memory can be simulated only on Linux.\n\
    Run this in WSL on Windows, or in a Linux container. A memory snapshot can be read here as it is.";
