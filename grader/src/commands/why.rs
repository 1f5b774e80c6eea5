//! `why`: what holds the memory.

use super::cli::Common;
use super::console;
use super::job::{Job, ScriptOptions};
use crate::course::Workbook;
use crate::render::why::{self, Room};
use crate::render::{WIDTH, json, verdict};
use crate::run::{Options, Reuse, Runner, Task};
use anyhow::{Result, ensure};
use std::io::IsTerminal;
use std::path::PathBuf;

/// With the command above it and the prompt below, this fills a screen of 24 lines.
const HEIGHT: usize = 22;

#[derive(clap::Args)]
pub struct Arguments {
    /// The exercise, FILE.py or FILE.pickle
    pub name: String,
    /// Run this folder in place of one exercise's own
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    script: ScriptOptions,
}

impl Arguments {
    /// The user's own job, if that is what they name.
    pub fn job(&self, common: &Common) -> Result<Option<Job>> {
        let job = Job::named(std::slice::from_ref(&self.name), &self.script, common)?;
        ensure!(job.is_none() || self.source.is_none(), "`--source` is for an exercise");
        Ok(job)
    }
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let task = Task::new(workbook.exercise(&arguments.name)?, arguments.source.as_deref())?;
    let runner = Runner::new(workbook, options)?;
    let graded = task.grade(&runner, Reuse::Yes)?;
    let explanation = runner.explain(&graded, None)?;
    if arguments.json {
        console::print_json(&json::why(&graded, explanation.as_ref()))?;
    } else {
        if let Some(message) = graded.run.compiler_message() {
            console::print(&verdict::compiler_message(message, workbook.language, &task.folder))?;
        }
        console::print(&why::lines(&graded, explanation.as_ref(), room()))?;
    }
    // Explaining a bug is this command's success.
    Ok(explanation.is_some())
}

/// A larger terminal gets more of the quoted lines, and more holders.
pub fn room() -> Room {
    if std::io::stdout().is_terminal()
        && let Ok((columns, rows)) = crossterm::terminal::size()
    {
        let width = usize::from(columns).clamp(WIDTH, 120);
        let height = usize::from(rows).saturating_sub(3).max(HEIGHT);
        return Room { width, height, cuts_code: true };
    }
    Room { width: WIDTH, height: HEIGHT, cuts_code: false }
}
