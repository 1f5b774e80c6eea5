//! Compares two runs of a job, and holds a job to its limits.
//!
//! A [`Profile`] is what is kept of a run: its [`Setup`] and its peaks. A [`Comparison`] pairs the
//! holders of two profiles, and a [`Gate`] gives the answer of `check`.

mod comparison;
mod conditions;
mod earlier;
mod matching;
mod profile;
mod setup;

pub use comparison::{Change, Comparison, PeakChange};
pub use conditions::{Baseline, Condition, Gate, Outcome, Tolerance};
pub use profile::Profile;
pub use setup::Setup;
