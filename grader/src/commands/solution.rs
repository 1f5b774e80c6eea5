//! `solution`: the fix as a diff from the starter, and why it works.

use crate::course::Workbook;
use crate::render::diff;
use analysis::render::{Tone, WIDTH, blank};
use anyhow::Result;
use profiler::commands::console;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    let exercise = workbook.exercise(name)?;
    let explanation = files::read_text(&exercise.explanation_file()?)?;
    let mut lines =
        vec![Tone::Heading.line(format!("{}: from the starter to the solution", exercise.label()))];
    lines.extend(diff::lines(&exercise.starter()?.diff(&exercise.solution_source()?)));
    lines.extend([blank(), Tone::Heading.line("Why it works")]);
    let paragraphs: Vec<_> =
        explanation.trim().split("\n\n").map(|text| Tone::Plain.wrapped("", text, WIDTH)).collect();
    lines.extend(paragraphs.join(&blank()));
    console::print(&lines)?;
    Ok(true)
}
