//! `list`: progress, without running anything.

use crate::files::FORMAT;
use crate::progress::{Progress, Status};
use crate::ui::{self, Line, Tone};
use crate::workbook::{Exercise, Workbook};
use anyhow::Result;
use serde_json::json;

pub fn run(workbook: &Workbook, as_json: bool) -> Result<bool> {
    let (exercises, progress) = (workbook.select(&[])?, Progress::load(workbook)?);
    let statuses: Vec<_> = exercises.iter().map(|exercise| progress.status(exercise)).collect();
    if as_json {
        let entry = |(exercise, status): (&Exercise, &Status)| {
            json!({
                "name": exercise.slug,
                "number": exercise.number,
                "title": exercise.manifest.title.0,
                "chapter": exercise.manifest.chapter.0,
                "status": status.name(),
            })
        };
        let exercises: Vec<_> = exercises.iter().zip(&statuses).map(entry).collect();
        return ui::print_json(&json!({ "format": FORMAT, "exercises": exercises })).map(|()| true);
    }
    let (mut lines, mut chapter) = (Vec::new(), None);
    for (exercise, row) in exercises.iter().zip(rows(&exercises, &statuses, |_| ' ')) {
        if chapter.replace(&exercise.manifest.chapter.0) != Some(&exercise.manifest.chapter.0) {
            lines.push(Tone::Heading.line(exercise.manifest.chapter.to_string()));
        }
        lines.push(row);
    }
    let fixed = statuses.iter().filter(|status| status.is_fixed()).count();
    lines
        .extend([ui::blank(), Tone::Heading.line(format!("{fixed} of {} fixed", exercises.len()))]);
    if let Some(next) = statuses.iter().position(|status| !status.is_fixed()) {
        lines.push(
            Tone::Code.line(format!(
                "Next   {}",
                ui::command(&format!("check {}", exercises[next].slug))
            )),
        );
    }
    ui::print(&lines)?;
    Ok(true)
}

/// A line for each exercise, which starts with its `cursor`.
pub fn rows(
    exercises: &[Exercise],
    statuses: &[Status],
    cursor: impl Fn(usize) -> char,
) -> Vec<Line> {
    let width = exercises.iter().map(|exercise| exercise.label().len()).max().unwrap_or(0);
    let row = |(index, (exercise, status)): (usize, (&Exercise, &Status))| {
        let (tone, mark) = match status {
            _ if status.is_fixed() => (Tone::Good, '✓'),
            Status::Judged(_) => (Tone::Plain, '✗'),
            _ => (Tone::Plain, '·'),
        };
        let (label, title) = (exercise.label(), &exercise.manifest.title);
        tone.line(format!("{}{mark} {label:width$}  {:13}  {title}", cursor(index), status.name()))
    };
    exercises.iter().zip(statuses).enumerate().map(row).collect()
}
