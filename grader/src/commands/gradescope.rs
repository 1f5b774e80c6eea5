//! `gradescope`: the autograder zip.

use super::handout::contents;
use crate::files::{self, shown};
use crate::tree::Tree;
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use crate::zip;
use anyhow::Result;

use std::path::Path;

const SCRIPTS: [(&str, &str); 2] = [
    ("setup.sh", include_str!("../../templates/setup.sh")),
    ("run_autograder", include_str!("../../templates/run_autograder")),
];

pub fn run(workbook: &Workbook, names: &[String], out: &Path) -> Result<bool> {
    let exercises = workbook.select(names)?;
    exercises.iter().try_for_each(|exercise| exercise.solution_folder().map(drop))?;
    let program = contents::program_files(workbook, &exercises, true)?.into_iter();
    let mut tree: Tree = program.map(|(name, bytes)| (format!("workbook/{name}"), bytes)).collect();
    for (name, script) in SCRIPTS {
        // A checkout on Windows may have changed the line ends, which bash would not forgive.
        tree.insert(name.to_owned(), script.replace('\r', "").into_bytes());
    }
    files::write(out, zip::encode(&tree)?)?;
    let points: f64 = exercises.iter().map(|exercise| exercise.manifest.points.0).sum();
    let text = format!(
        "Wrote {}, with {}. Upload it to a programming assignment worth {points} points. It holds the solutions, so keep it from students.",
        shown(out),
        ui::count(exercises.len(), "exercise")
    );
    ui::print(&Tone::Good.wrapped("", &text, ui::WIDTH))?;
    Ok(true)
}
