//! `hint`: one more each time.

use crate::progress::Progress;
use crate::ui::{self, Line, Tone};
use crate::workbook::{Exercise, Workbook};
use anyhow::Result;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    ui::print(&next(workbook, &workbook.exercise(name)?, ui::WIDTH)?)?;
    Ok(true)
}

/// The hints seen so far, and one more.
pub fn next(workbook: &Workbook, exercise: &Exercise, width: usize) -> Result<Vec<Line>> {
    let hints = &exercise.manifest.hints.0;
    let shown = Progress::update(workbook, &exercise.slug, |entry| {
        entry.hints = entry.hints.saturating_add(1).min(hints.len());
        entry.hints
    })?;
    let mut lines = Vec::new();
    for (number, hint) in (1..).zip(&hints[..shown]) {
        let tone = if number == shown { Tone::Plain } else { Tone::Faint };
        lines.extend(tone.wrapped(&format!("Hint {number} of {}: ", hints.len()), &hint.0, width));
        lines.push(ui::blank());
    }
    lines.push(Tone::Code.line(match &exercise.solution {
        _ if shown < hints.len() => "Ask again (h in watch mode) for the next hint.".to_owned(),
        Some(_) => format!("For the fix: {}", ui::command(&format!("solution {}", exercise.slug))),
        None => "That was the last hint.".to_owned(),
    }));
    Ok(lines)
}
