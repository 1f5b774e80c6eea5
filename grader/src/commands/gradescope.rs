//! `gradescope`: the autograder zip.

use super::handout::contents;
use crate::files::{self, shown};
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use anyhow::Result;
use std::io::{Cursor, Write};
use std::path::Path;
use zip::write::{SimpleFileOptions, ZipWriter};

const SCRIPTS: [(&str, &str); 2] = [
    ("setup.sh", include_str!("../../templates/setup.sh")),
    ("run_autograder", include_str!("../../templates/run_autograder")),
];

pub fn run(workbook: &Workbook, names: &[String], out: &Path) -> Result<bool> {
    let exercises = workbook.select(names)?;
    exercises.iter().try_for_each(|exercise| exercise.solution_folder().map(drop))?;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, script) in SCRIPTS {
        zip.start_file(name, SimpleFileOptions::default().unix_permissions(0o755))?;
        // A checkout on Windows may have changed the line ends, which bash would not forgive.
        zip.write_all(script.replace('\r', "").as_bytes())?;
    }
    for (name, contents) in contents::program_files(workbook, &exercises, true)? {
        zip.start_file(format!("workbook/{name}"), SimpleFileOptions::default())?;
        zip.write_all(&contents)?;
    }
    files::write(out, zip.finish()?.into_inner())?;
    let points: f64 = exercises.iter().map(|exercise| exercise.manifest.points.0).sum();
    let text = format!(
        "Wrote {}, with {}. Upload it to a programming assignment worth {points} points. It holds the solutions, so keep it from students.",
        shown(out),
        ui::count(exercises.len(), "exercise")
    );
    ui::print(&Tone::Good.wrapped("", &text, ui::WIDTH))?;
    Ok(true)
}
