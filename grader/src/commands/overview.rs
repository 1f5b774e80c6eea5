//! The bare command outside a terminal: every verdict, and the next thing to do.

use super::check::{Reuse, Task};
use crate::cli::Options;
use crate::judge::Graded;
use crate::parallel;
use crate::run::Runner;
use crate::ui::{self, Line, Tone, verdict};
use crate::workbook::Workbook;
use anyhow::Result;

pub const ALL_DONE: &str =
    "Every exercise is fixed. The book's field guide takes it from here to PyTorch.";

pub fn run(workbook: &Workbook, options: &Options) -> Result<bool> {
    let tasks = Task::all(workbook.select(&[])?)?;
    let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
    let results = parallel::map("Running", &tasks, runner.jobs(), |task| {
        task.grade(workbook, &runner, Reuse::Yes, None)
    })?;
    let mut lines = table(&results);
    lines.push(ui::blank());
    match results.iter().find(|graded| !graded.is_fixed()) {
        Some(next) => lines.extend(verdict::full(next, &next.exercise.src())),
        None => lines.push(Tone::Good.line(ALL_DONE)),
    }
    ui::print(&lines)?;
    Ok(true)
}

/// A line for each exercise, and the count.
pub fn table(results: &[Graded]) -> Vec<Line> {
    let width = results.iter().map(|graded| graded.exercise.label().len()).max().unwrap_or(0);
    let row = |graded: &Graded| {
        let (tone, mark) =
            if graded.is_fixed() { (Tone::Good, '✓') } else { (Tone::Plain, '✗') };
        let finding =
            graded.findings.first().and_then(|finding| finding.message.split([';', ':']).next());
        let text = format!(
            "{mark} {:width$}  {:13}  {}",
            graded.exercise.label(),
            graded.verdict(),
            finding.unwrap_or_default()
        );
        tone.line(text.trim_end()).cut(100)
    };
    let fixed = results.iter().filter(|graded| graded.is_fixed()).count();
    results
        .iter()
        .map(row)
        .chain([Tone::Heading.line(format!("{fixed} of {} fixed", results.len()))])
        .collect()
}
