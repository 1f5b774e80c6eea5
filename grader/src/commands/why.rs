//! `why`: what holds the memory.

use super::check::{Reuse, Task};
use crate::cli::{Arguments, Options};
use crate::run::Runner;
use crate::workbook::Workbook;
use crate::{ui, why};
use anyhow::Result;
use std::io::IsTerminal;
use std::path::PathBuf;

/// With the command above it and the prompt below, this fills a screen of 24 lines.
const HEIGHT: usize = 22;

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let exercise = workbook.exercise(&arguments.value::<String>("name"))?;
    let task = Task::new(exercise, arguments.optional::<PathBuf>("source").as_deref())?;
    let runner = Runner::new(workbook, options)?;
    let graded = task.grade(workbook, &runner, Reuse::Yes, None)?;
    let explanation = why::explain(&runner, &graded, None)?;
    if arguments.flag("json") {
        ui::print_json(&why::json(&graded, explanation.as_ref()))?;
    } else {
        if let Some(message) = graded.run.compiler_message() {
            ui::print(&ui::verdict::compiler_message(message, &task.folder))?;
        }
        // A larger terminal gets more of the quoted lines, and more holders.
        let terminal =
            std::io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
        let (columns, rows) =
            terminal.map_or((0, 0), |(columns, rows)| (usize::from(columns), usize::from(rows)));
        let (width, height) = (columns.clamp(ui::WIDTH, 120), rows.saturating_sub(3).max(HEIGHT));
        ui::print(&why::lines(&graded, explanation.as_ref(), width, height))?;
    }
    // Explaining a bug is this command's success.
    Ok(explanation.is_some())
}
