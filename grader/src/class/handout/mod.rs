//! Writes a students' copy, or brings one up to date without touching a student's edits.

mod book;
pub mod contents;
mod ledger;
mod probe;
pub mod readme;
pub mod update;

pub use ledger::Ledger;

use crate::course::release::Release;
use crate::course::{Exercise, Language, RUST, Workbook, parse_name, usual_track};
use anyhow::{Result, ensure};
use files::{Tree, shown};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Handout {
    pub exercises: usize,
    /// How many files were written.
    pub written: usize,
    /// The files and folders that were left as somebody had edited them.
    pub kept: Vec<String>,
    /// Where edited files went that could not stay in another release.
    pub backup: Option<PathBuf>,
}

/// Adds the `named` exercises to the copy in the ledger's folder. It starts on `track`, or else as before.
pub fn write(
    workbook: &Workbook,
    ledger: Ledger,
    named: &[Exercise],
    track: Option<&'static Language>,
) -> Result<Handout> {
    // What was handed out before stays in the copy, and is brought up to date too.
    let earlier = folders_by_slug(&ledger.folder.join("exercises"))?;
    let mut exercises = Vec::new();
    for slug in workbook.folders.iter().map(|folder| &folder.slug) {
        if earlier.contains_key(slug) || named.iter().any(|exercise| exercise.slug == *slug) {
            exercises.push(workbook.exercise_on_any_track(slug)?);
        }
    }
    let track = track.or_else(|| usual_track::named_in(&ledger.folder)).unwrap_or(&RUST);
    let tree = contents::for_students(workbook, &exercises, ledger.explicit_hints, track)?;
    for exercise in exercises.iter().flat_map(Exercise::versions) {
        if exercise.source().ok() != Some(exercise.starter()?) {
            workbook.warn(&format!(
                "{} is not the starter that students get; `bless` would make it so",
                shown(&exercise.source_folder())
            ));
        }
    }
    install(ledger, &tree, &exercises)
}

/// Makes the ledger's folder hold `tree`, which has these exercises.
fn install(mut ledger: Ledger, tree: &Tree, exercises: &[Exercise]) -> Result<Handout> {
    let (before, after) = (Release::of_folder(&ledger.folder), Release::of_tree(tree));
    ensure!(
        before <= after,
        "{} is of a newer release than what would be put into it, so it was left as it is. Use a workbook or a handout of its own release.",
        shown(&ledger.folder)
    );
    let earlier = folders_by_slug(&ledger.folder.join("exercises"))?;
    for exercise in exercises {
        if let Some(old_name) = earlier.get(&exercise.slug) {
            ledger.follow_renumbering(old_name, &exercise.folder_name())?;
        }
    }
    let backup = if before < after { ledger.clear_for_another_release(tree)? } else { None };
    Ok(Handout { backup, ..ledger.write_all(tree, exercises)? })
}

fn folders_by_slug(parent: &Path) -> Result<BTreeMap<String, String>> {
    let paths = if parent.is_dir() { files::entries(parent)? } else { Vec::new() };
    let names = paths.iter().map(|path| files::name_of(path));
    Ok(names.map(|name| (parse_name(&name).1, name)).collect())
}
