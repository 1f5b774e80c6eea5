//! The changes that could make a job fit, each as a run has measured it.
//!
//! The probe proposes each remedy as lines to add. [`search`] chooses which to run, alone and
//! together, and a [`Runner`] runs them.

mod change;
mod outcome;
mod search;
#[cfg(test)]
mod tests;

pub use change::Change;
pub use outcome::{Effect, Outcome};
pub use search::{Runner, search};

use crate::why::Answer;
use serde::Serialize;

pub struct Remedies {
    /// The job, as the user would type it.
    pub name: String,
    /// As in `PyTorch 2.11, on a simulated Tesla T4`.
    pub setting: String,
    /// Of the job as it is.
    pub job: Outcome,
    /// A sentence on its growth, if it leaks.
    pub leak: Option<String>,
    /// Each alone, the cheapest first, and then the combinations.
    pub tried: Vec<Remedy>,
    pub skipped: Vec<Skipped>,
    /// Among those tried, the cheapest with which the job has room. `None` too if it has room as it is.
    pub answer: Option<usize>,
}

pub struct Remedy {
    pub change: Change,
    /// What then starts the job, if that is another command.
    pub command: Option<String>,
    pub outcome: Outcome,
}

#[derive(Serialize)]
pub struct Skipped {
    pub name: String,
    pub status: Status,
    /// A clause.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    AlreadyDone,
    NotTried,
    /// It was run, and gave no figures that can be trusted.
    Failed,
}

impl Remedies {
    pub fn answer(&self) -> Option<&Remedy> {
        self.answer.map(|index| &self.tried[index])
    }

    /// Whether the job fits as it is or with the answer, or has no card to be held against.
    pub fn is_solved(&self) -> bool {
        let outcome = self.answer().map_or(&self.job, |remedy| &remedy.outcome);
        outcome.failure.is_none() && outcome.answer().is_none_or(|it| it == Answer::Fits)
    }

    /// Whether the job, or the answer, fits as far as anything has shown, and no further.
    pub fn is_in_doubt(&self) -> bool {
        let outcome = self.answer().map_or(&self.job, |remedy| &remedy.outcome);
        outcome.failure.is_none() && outcome.answer() == Some(Answer::Unknown)
    }
}
