//! The part of the lab that runs for every heap allocation or every weight.
//!
//! It is a crate of its own so that a first build need optimise nothing else of the lab.

pub mod by_value;
#[allow(unsafe_code)]
pub mod heap;
pub mod projection;
