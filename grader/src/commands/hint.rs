//! `hint`: one more each time.

use crate::course::{Progress, Workbook};
use crate::render::course;
use analysis::render::WIDTH;
use anyhow::Result;
use profiler::commands::console;

pub fn run(workbook: &Workbook, name: &str) -> Result<bool> {
    let exercise = workbook.exercise(name)?;
    let seen = Progress::take_hint(workbook, &exercise)?;
    console::print(&course::hints(&exercise, seen, WIDTH))?;
    Ok(true)
}
