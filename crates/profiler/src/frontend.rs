//! What differs between `leaklings` and the grader.

use crate::Listener;
use analysis::why::{Cause, Lesson};
use std::path::PathBuf;

/// The program that the user has started. Advice must name commands and pages that this user has.
#[derive(Clone)]
pub struct Frontend {
    /// What the user types before a subcommand.
    pub command: &'static str,
    /// The Python of the environment that the program is installed in.
    pub own_python: Option<PathBuf>,
    pub lesson: fn(Cause) -> Option<Lesson>,
    pub listener: Listener,
}

impl Frontend {
    /// As the user would type it.
    pub fn command(&self, arguments: &str) -> String {
        format!("{} {arguments}", self.command)
    }
}
