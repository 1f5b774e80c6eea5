//! What can be wrong with a run, and the rules that find it where there is no reference.

mod counter;
mod finding;
pub mod growth;
mod shape;
mod verdict;
pub mod without_reference;

pub use counter::Counter;
pub use finding::{Finding, Measure};
pub use shape::{Climb, Thirds};
pub use verdict::Verdict;
