//! Interpreters that have already imported PyTorch, which takes longer than most exercises do.

use crate::course::words::bare_command;
use anyhow::{Result, anyhow};
use profiler::process::server::{Died, Server};
use profiler::process::{Ending, Limits, Silent};
use sandbox::Confinement;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

static IDLE: Mutex<Vec<Server>> = Mutex::new(Vec::new());

fn idle() -> std::sync::MutexGuard<'static, Vec<Server>> {
    IDLE.lock().expect("pushing and popping do not panic")
}

/// If that fails, the first run will fail too, and say why.
pub fn start_one(interpreter: Command) {
    idle().extend(Server::start(interpreter, Command::spawn));
}

/// For when they may be damaged.
pub fn dismiss_all() {
    idle().clear();
}

pub struct Job<'a> {
    /// Where it starts.
    pub folder: &'a Path,
    pub arguments: &'a [&'a str],
    /// The forked process applies it to itself, before it has read the program.
    pub confinement: Option<Confinement>,
}

/// Runs a program in an idle interpreter, or else in a new one.
pub fn run(interpreter: Command, job: &Job<'_>, limits: Limits<'_>) -> Result<(Ending, String)> {
    let restrictions = job.confinement.as_ref().map(Confinement::restrictions).transpose()?;
    let request = serde_json::json!({
        "folder": job.folder,
        "environment": { "TMPDIR": job.folder },
        "arguments": job.arguments,
        "filters": restrictions.as_ref().map(|it| &it.filters),
    });
    let ruleset = restrictions.as_ref().map(|it| it.ruleset.as_raw_fd());

    let waiting = idle().pop();
    let mut server = waiting.map_or_else(|| Server::start(interpreter, Command::spawn), Ok)?;
    let result = server.run(&request, ruleset, &Silent, limits);
    // A save in watch mode cancels the run, and must not cost the import.
    if result.is_ok() || limits.is_cancelled() {
        idle().push(server);
    }
    result.map_err(|error| match error.downcast::<Died>() {
        Ok(death) => anyhow!(
            "{death}\nCheck that the machine has memory to spare, or install PyTorch with `{}`.",
            bare_command("setup pytorch")
        ),
        Err(error) => error,
    })
}
