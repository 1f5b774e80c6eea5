//! `draw`: adds a blind exercise.

use crate::class::draw::{self, Runners};
use crate::commands::arguments::DrawArguments;
use crate::course::{Exercise, Workbook, case};
use crate::render::{book, course};
use crate::run::Options;
use analysis::render::{Tone, WIDTH, blank};
use anyhow::Result;
use files::shown;
use profiler::commands::console;

pub fn run(workbook: &Workbook, options: &Options, arguments: &DrawArguments) -> Result<bool> {
    let exercise = add(workbook, options, arguments)?;
    let mut lines = vec![Tone::Heading.line(format!(
        "Added {}: {}",
        exercise.label(),
        exercise.manifest.title
    ))];
    lines.extend(Tone::Plain.wrapped("", exercise.symptom(), WIDTH));
    lines.extend([
        blank(),
        Tone::Code.line(format!("Edit   {}", shown(&exercise.source_folder()))),
        course::next_step(&exercise.slug, exercise.language),
    ]);
    console::print(&lines)?;
    Ok(true)
}

pub fn add(workbook: &Workbook, options: &Options, arguments: &DrawArguments) -> Result<Exercise> {
    let seed = arguments.seed.unwrap_or_else(|| draw::fresh_seed(workbook));
    draw::check_is_new(workbook, seed)?;
    let cases = case::select(workbook, &arguments.cases)?;
    console::note("Drawing a case, and recording its references.");
    draw::add(workbook, &Runners::new(workbook, options, &cases, 1)?, &cases, seed)?;

    let workbook = workbook.reopened()?;
    let exercise = workbook.exercise_on_any_track(&draw::slug_of(seed))?;
    if workbook.root.join(book::SUMMARY).exists() {
        book::refresh(&workbook, std::slice::from_ref(&exercise), true)?;
    }
    Ok(exercise)
}
