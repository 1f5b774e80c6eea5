//! What goes into a copy of the workbook. Only what is named here does, so nothing leaks by oversight.

use super::{book, probe, readme};
use crate::course::{
    Exercise, LANGUAGES, Language, PACKAGE_FILE, PYTORCH, RUST, Reference, Workbook, shipped,
};
use crate::run::packages;
use anyhow::Result;
use files::Tree;

/// What it takes to build the grader and mark these exercises.
pub fn for_marking(workbook: &Workbook, exercises: &[Exercise]) -> Result<Tree> {
    let mut tree = programs(&read(workbook, exercises)?, exercises, true);
    packages::fit_copy(&mut tree, workbook, exercises, true)?;
    Ok(tree)
}

pub fn for_students(
    workbook: &Workbook,
    exercises: &[Exercise],
    explicit_hints: bool,
    track: &Language,
) -> Result<Tree> {
    let whole = read(workbook, exercises)?;
    let mut tree = programs(&whole, exercises, false);
    packages::fit_copy(&mut tree, workbook, exercises, false)?;
    if *track != RUST {
        packages::name_the_track(&mut tree, track)?;
    }
    tree.insert("README.md".to_owned(), readme::of_a_handout(track, exercises).into_bytes());
    for exercise in exercises {
        if !explicit_hints {
            let name = format!("exercises/{}/exercise.toml", exercise.folder_name());
            files::edit_text(&mut tree, &name, without_last_hint)?;
        }
    }
    tree.extend(book::for_students(whole, exercises)?);
    probe::move_below_pytorch(tree)
}

/// The whole workbook, once these exercises are known to have their references.
fn read(workbook: &Workbook, exercises: &[Exercise]) -> Result<Tree> {
    for exercise in exercises.iter().flat_map(Exercise::versions) {
        exercise.starter()?;
        Reference::load(&exercise)?;
    }
    shipped::read(&workbook.root)
}

/// The grader, the engine and these exercises.
fn programs(whole: &Tree, exercises: &[Exercise], with_solutions: bool) -> Tree {
    let is_wanted = |name: &str| match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["exercises", folder, inside] => {
            exercises.iter().any(|exercise| exercise.folder_name() == folder)
                && (is_of_a_program(inside) || is_a_reference(inside) || inside == "exercise.toml")
        }
        ["solutions", folder, inside] if with_solutions => {
            let mut solutions = exercises.iter().flat_map(|exercise| &exercise.solution);
            solutions.any(|path| path.ends_with(folder)) && is_of_a_program(inside)
        }
        ["crates" | "grader", ..] => packages::is_built_from(name),
        ["pytorch", "lab.py"]
        | ["pytorch", "python", _]
        | ["python", "leaklings" | "leaklings_course", _] => name.ends_with(PYTORCH.extension),
        ["pytorch", "tested-versions.txt"] => true,
        [".vscode", "settings.json"] | [".devcontainer", "Dockerfile" | "devcontainer.json"] => {
            true
        }
        // Only a workbook's own files are read from its top folder.
        [file] => !["README.md", "CONTRIBUTING.md", "pyproject.toml"].contains(&file),
        _ => false,
    };
    let mut tree = whole.clone();
    tree.retain(|name, _| is_wanted(name));
    tree
}

fn is_in(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

fn is_of_a_program(path: &str) -> bool {
    path == PACKAGE_FILE || LANGUAGES.iter().any(|language| is_in(language.source_folder, path))
}

fn is_a_reference(path: &str) -> bool {
    is_a_reference_file(path)
        || LANGUAGES.iter().any(|language| is_in(&language.starter_folder(), path))
}

pub(super) fn is_a_reference_file(path: &str) -> bool {
    LANGUAGES.iter().any(|language| {
        Reference::FILES.iter().any(|file| path == format!("{}/{file}", language.reference_folder))
    })
}

/// The comments go too, since one beside the hint could give the fix away as well.
fn without_last_hint(manifest: &str) -> Result<String> {
    let mut manifest: toml::Table = manifest.parse()?;
    let shorten = |hints: Option<&mut toml::Value>| {
        hints.and_then(toml::Value::as_array_mut).and_then(Vec::pop);
    };
    shorten(manifest.get_mut("hints"));
    shorten(manifest.get_mut("pytorch").and_then(|table| table.get_mut("hints")));
    Ok(toml::to_string_pretty(&manifest)?)
}
