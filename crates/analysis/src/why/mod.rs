//! What holds the memory. These are pure functions of records.
//!
//! Runs repeat exactly. So a first run's curve gives a [`Question`], a second run captures that
//! moment, and [`explain`] makes the capture into an [`Explanation`]. An exercise has one question,
//! and a job's [`Diagnosis`] has several.

mod cause;
mod diagnosis;
mod explain;
mod fit;
mod globals;
mod growth;
mod heap;
mod holders;
mod holdings;
pub mod live;
pub mod marked_test;
mod outlier;
mod outlook;
mod peaks;
mod question;
mod ranks;
mod schemes;
mod sharing;
mod split;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_jobs;

pub use cause::{Cause, Lesson};
pub use diagnosis::{Diagnosis, Input, Summary, Timeline};
pub use explain::{Explanation, explain, explain_the_peak};
pub use fit::{Answer, Budget, Estimate, Fit, Peak, Trial};
pub use globals::{Global, GlobalKind};
pub use heap::HeapGrowth;
pub use holders::{Cycle, Holder, How, Part, Tensors};
pub use holdings::{Code, Holding, Source, holdings};
pub use outlook::Outlook;
pub use peaks::GpuPeak;
pub use question::{Question, request_for_job};
pub use ranks::{Guest, OneRank, Ranks, guests};
pub use split::{Kind, Split};
