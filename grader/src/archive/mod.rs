//! Archives: the grader's own, and those that people hand in.

mod own;
pub mod unpack;

pub use own::{unzip, zip};
