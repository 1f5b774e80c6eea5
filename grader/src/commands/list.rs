//! `list`: progress, without running anything.

use crate::course::{Progress, Reference, Workbook};
use crate::render::{course, json};
use anyhow::Result;
use profiler::commands::console;

pub fn run(workbook: &Workbook, as_json: bool) -> Result<bool> {
    let exercises = workbook.select(&[])?;
    // A stored verdict is no better than the references that gave it.
    exercises.iter().try_for_each(Reference::ensure_current)?;
    let statuses = Progress::load(workbook)?.statuses(&exercises);
    if as_json {
        console::print_json(&json::list(&exercises, &statuses))?;
    } else {
        console::print(&course::list(&exercises, &statuses))?;
    }
    Ok(true)
}
