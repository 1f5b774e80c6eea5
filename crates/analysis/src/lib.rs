//! From the record of a run to what is wrong with its memory, and what holds it.
//!
//! It knows no workbook, starts no program and prints nothing.

pub mod findings;
pub mod gate;
pub mod largest;
pub mod remedies;
pub mod render;
pub mod snapshot;
pub mod why;
