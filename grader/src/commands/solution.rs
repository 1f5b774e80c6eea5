//! `solution`: the fix as a diff from the starter, and why it works.

use crate::files;
use crate::ui::{self, Line, Tone};
use crate::workbook::Workbook;
use anyhow::Result;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    let exercise = workbook.exercise(name)?;
    let explanation = files::read_text(&exercise.solution_folder()?.join("explanation.md"))?;
    let mut lines =
        vec![Tone::Heading.line(format!("{}: from the starter to the solution", exercise.label()))];
    lines.extend(diff_lines(&exercise.starter()?.diff(&exercise.solution_source()?)));
    lines.extend([ui::blank(), Tone::Heading.line("Why it works")]);
    let paragraphs: Vec<_> = explanation
        .trim()
        .split("\n\n")
        .map(|text| Tone::Plain.wrapped("", text, ui::WIDTH))
        .collect();
    lines.extend(paragraphs.join(&ui::blank()));
    ui::print(&lines)?;
    Ok(true)
}

pub fn diff_lines(diff: &str) -> Vec<Line> {
    let tone = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => Tone::Faint,
        [b'+', ..] => Tone::Good,
        [b'-', ..] => Tone::Bad,
        _ => Tone::Plain,
    };
    diff.lines().map(|line| tone(line).line(line)).collect()
}
