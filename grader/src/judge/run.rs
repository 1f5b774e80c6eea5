//! What is judged: a program's record, and how the program ended.

use analysis::findings::{Finding, Verdict};
use record::{Record, format_bytes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    pub record: Record,
    /// The head and the tail of what the program printed.
    pub output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Finished,
    /// The first error in a few words, and all that the compiler said.
    CompileError {
        cause: String,
        message: String,
    },
    Crashed(String),
    Timeout(String),
    /// With the record's `oom`.
    OutOfMemory(String),
    /// With the limit that it passed.
    OutOfHostMemory(u64),
}

impl Run {
    pub fn compiler_message(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::CompileError { message, .. } => Some(message),
            _ => None,
        }
    }
}

impl Outcome {
    /// From a compiler's message, whose first `error: ` line is the cause.
    pub fn compile_error(message: String) -> Self {
        let first = message.lines().find_map(|line| line.strip_prefix("error")?.split_once(": "));
        let cause = first.map_or("see below", |(_, cause)| cause).chars().take(120).collect();
        Self::CompileError { cause, message }
    }

    /// The finding for a run that did not finish.
    pub fn finding(&self) -> Option<Finding> {
        let (verdict, message) = match self {
            Self::Finished => return None,
            Self::CompileError { cause, .. } => {
                (Verdict::CompileError, format!("The program does not compile: {cause}."))
            }
            Self::Crashed(why) => (Verdict::Crashed, format!("The program crashed: {why}")),
            Self::Timeout(why) => (Verdict::Timeout, format!("The program did not finish: {why}.")),
            Self::OutOfMemory(oom) => {
                (Verdict::OutOfMemory, format!("The device ran out of memory in {oom}"))
            }
            Self::OutOfHostMemory(limit) => (
                Verdict::OutOfMemory,
                format!(
                    "The program was stopped at {} of host memory, which `--memory-limit` can change.",
                    format_bytes(*limit)
                ),
            ),
        };
        Some(Finding::plain(verdict, message))
    }
}
