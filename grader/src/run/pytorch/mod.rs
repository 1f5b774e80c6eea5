//! The PyTorch track. Its programs run in real PyTorch, on the profiler's simulated GPU.

mod kit;
pub mod python;
mod track;
#[cfg_attr(not(target_os = "linux"), path = "cold.rs")]
mod warm;

pub use track::PyTorch;
