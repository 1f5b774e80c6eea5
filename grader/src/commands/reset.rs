//! `reset`: back to the starter, keeping every earlier version.

use crate::course::{Workbook, backup};
use analysis::render::Tone;
use anyhow::Result;
use files::shown;
use profiler::commands::console;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    let exercise = workbook.exercise(name)?;
    let starter = exercise.starter()?;
    let folder = exercise.source_folder();
    files::remove_abandoned_partials(&folder);
    if exercise.source().is_ok_and(|source| source == starter) {
        console::print(&[Tone::Plain.line(format!("{} is the starter already.", shown(&folder)))])?;
        return Ok(true);
    }
    // Nothing is touched until the copy is safe on the disk.
    if folder.exists() {
        let kept = backup::keep(workbook, &exercise.slug, &folder)?;
        console::print(&[Tone::Code.line(format!("Your version is kept in {}", shown(&kept)))])?;
    }
    starter.install(&folder)?;
    console::print(&[Tone::Plain.line(format!("{} is the starter again.", shown(&folder)))])?;
    Ok(true)
}
