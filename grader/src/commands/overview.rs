//! The bare command outside a terminal: every verdict, and the next thing to do.

use crate::course::words::command;
use crate::course::{Workbook, case};
use crate::render::{course, verdict};
use crate::run::{Options, Reuse, Runner, Task};
use analysis::render::{Tone, blank};
use anyhow::Result;
use profiler::commands::console;

pub fn run(workbook: &Workbook, options: &Options) -> Result<bool> {
    let tasks = Task::all(workbook.select(&[])?)?;
    let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
    let results = runner.each("Running", &tasks, |task| task.grade(&runner, Reuse::Yes))?;
    let mut lines = course::verdicts(&results);
    lines.push(blank());
    match results.iter().find(|graded| !graded.is_fixed()) {
        Some(next) => lines.extend(verdict::full(next, &next.exercise.source_folder())),
        None => {
            lines.push(Tone::Good.line(course::ALL_DONE));
            if !case::names(workbook).is_empty() {
                lines.push(Tone::Code.line(format!("For a blind case: {}", command("draw"))));
            }
        }
    }
    console::print(&lines)?;
    Ok(true)
}
