//! The verdicts. Progress, attempts and marks store them by these names.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    CompileError,
    Crashed,
    Timeout,
    OutOfMemory,
    WrongResults,
    Grows,
    LeftBehind,
    PeakTooHigh,
    TooCostly,
    Fixed,
}

impl Verdict {
    /// Whether the program ran to its end, and its curve is what is wrong.
    pub fn is_about_the_curve(self) -> bool {
        matches!(self, Self::Grows | Self::LeftBehind | Self::PeakTooHigh)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CompileError => "compile_error",
            Self::Crashed => "crashed",
            Self::Timeout => "timeout",
            Self::OutOfMemory => "out_of_memory",
            Self::WrongResults => "wrong_results",
            Self::Grows => "grows",
            Self::LeftBehind => "left_behind",
            Self::PeakTooHigh => "peak_too_high",
            Self::TooCostly => "too_costly",
            Self::Fixed => "fixed",
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
