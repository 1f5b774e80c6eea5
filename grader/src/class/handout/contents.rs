//! What goes into a copy of the workbook. Only what is named here does, so nothing leaks by oversight.

use super::book;
use crate::course::words::command_in;
use crate::course::{Exercise, LANGUAGES, PACKAGE_FILE, Reference, Workbook, shipped};
use crate::files::{self, Tree};
use crate::run::packages;
use anyhow::Result;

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
) -> Result<Tree> {
    let whole = read(workbook, exercises)?;
    let mut tree = programs(&whole, exercises, false);
    packages::fit_copy(&mut tree, workbook, exercises, false)?;
    let readme = include_bytes!("../../../templates/handout-README.md");
    tree.insert("README.md".to_owned(), readme.to_vec());
    for exercise in exercises {
        if !explicit_hints && exercise.versions().iter().any(|it| it.hints().len() > 1) {
            let name = format!("exercises/{}/exercise.toml", exercise.folder_name());
            files::edit_text(&mut tree, &name, without_last_hint)?;
        }
    }
    tree.extend(book::for_students(whole, exercises)?);
    Ok(tree)
}

/// The whole workbook, once these exercises are known to have their references.
fn read(workbook: &Workbook, exercises: &[Exercise]) -> Result<Tree> {
    for exercise in exercises.iter().flat_map(Exercise::versions) {
        exercise.starter()?;
        if Reference::load(&exercise)?.accounting < Some(record::ACCOUNTING) {
            workbook.note(&format!(
                "The references of {} are from an earlier release. If the engine is newer, renew them first with `{}`.",
                exercise.slug,
                command_in(exercise.language, &format!("bless {}", exercise.slug))
            ));
        }
    }
    shipped::read(&workbook.root)
}

/// The grader, the engine and these exercises.
fn programs(whole: &Tree, exercises: &[Exercise], with_solutions: bool) -> Tree {
    let is_program = |part: &str| {
        part == PACKAGE_FILE || LANGUAGES.iter().any(|language| language.source_folder == part)
    };
    let is_wanted = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
        ["exercises", folder, part, ..] => exercises.iter().any(|exercise| {
            let is_needed = is_program(part) || ["exercise.toml", "reference"].contains(&part);
            exercise.folder_name() == folder && is_needed
        }),
        ["solutions", folder, part, ..] if with_solutions => exercises.iter().any(|exercise| {
            exercise.solution.as_ref().is_some_and(|path| path.ends_with(folder))
                && is_program(part)
        }),
        ["crates", _, "tests" | "examples", ..] | ["grader", "tests", ..] => false,
        ["crates" | "grader" | ".vscode" | ".devcontainer", ..]
        | ["pytorch", "probe" | "lab.py", ..] => true,
        [file] => !["README.md", "pyproject.toml"].contains(&file),
        _ => false,
    };
    let mut tree = whole.clone();
    tree.retain(|name, _| is_wanted(name));
    tree
}

/// The comments go too, since one beside the hint could give the fix away as well.
fn without_last_hint(manifest: &str) -> Result<String> {
    let mut manifest: toml::Table = manifest.parse()?;
    let shorten = |hints: Option<&mut toml::Value>| {
        hints
            .and_then(toml::Value::as_array_mut)
            .filter(|hints| hints.len() > 1)
            .and_then(Vec::pop);
    };
    shorten(manifest.get_mut("hints"));
    shorten(manifest.get_mut("pytorch").and_then(|table| table.get_mut("hints")));
    Ok(toml::to_string_pretty(&manifest)?)
}
