//! `reset`: back to the starter, keeping every earlier version.

use crate::backup;
use crate::files::shown;
use crate::source::Source;
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use anyhow::Result;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    let exercise = workbook.exercise(name)?;
    let (starter, src) = (exercise.starter()?, exercise.src());
    if Source::read(&src).is_ok_and(|source| source == starter) {
        ui::print(&[Tone::Plain.line(format!("{} is the starter already.", shown(&src)))])?;
        return Ok(true);
    }
    // Nothing is touched until the copy is safe on the disk.
    if src.exists() {
        let kept = backup::keep(workbook, &exercise.slug, &src)?;
        ui::print(&[Tone::Code.line(format!("Your version is kept in {}", shown(&kept)))])?;
    }
    starter.install(&src)?;
    ui::print(&[Tone::Plain.line(format!("{} is the starter again.", shown(&src)))])?;
    Ok(true)
}
