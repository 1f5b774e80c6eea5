//! `update`: a student brings in a newer handout.

use crate::class::handout::update;
use crate::course::Workbook;
use analysis::render::{Tone, count};
use anyhow::Result;
use profiler::commands::console;
use std::path::Path;

pub fn run(workbook: &Workbook, path: &Path) -> Result<bool> {
    let handout = update::from(workbook, path)?;
    let mut lines = Vec::new();
    for name in &handout.kept {
        lines.push(Tone::Plain.line(format!("kept as yours: {name}")));
    }
    for folder in workbook.reopened()?.folders {
        if workbook.folder_with(&folder.slug).is_none() {
            lines.push(Tone::Plain.line(format!("new: {:02} {}", folder.number, folder.slug)));
        }
    }
    let exercises = count(handout.exercises, "exercise");
    let written = count(handout.written, "file");
    lines.push(Tone::Good.line(format!("You have {exercises}; {written} written.")));
    console::print(&lines)?;
    Ok(true)
}
