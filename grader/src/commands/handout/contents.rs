//! What goes into a students' copy. Only what is named here does, so nothing leaks by oversight.

use crate::book;
use crate::files::{self, shown};
use crate::tree::{self, Tree};
use crate::workbook::{Exercise, Workbook};
use anyhow::{Context, Result, anyhow};

/// What it takes to build the grader and these exercises, and with `solutions` to mark them.
pub fn program_files(workbook: &Workbook, exercises: &[Exercise], solutions: bool) -> Result<Tree> {
    exercises.iter().try_for_each(|exercise| {
        exercise.starter().and_then(|_| crate::reference::Reference::load(exercise)).map(drop)
    })?;
    let mut tree = read(workbook)?;
    let is_chosen =
        |folder: &str| exercises.iter().any(|exercise| files::name_of(&exercise.path) == folder);
    let solves_chosen = |folder: &str| {
        solutions
            && exercises
                .iter()
                .filter_map(|e| e.solution.as_deref())
                .any(|path| files::name_of(path) == folder)
    };
    tree.retain(|name, _| match name.split('/').collect::<Vec<_>>()[..] {
        ["exercises", folder, "Cargo.toml" | "exercise.toml" | "src" | "reference", ..] => {
            is_chosen(folder)
        }
        ["solutions", folder, "Cargo.toml" | "src", ..] => solves_chosen(folder),
        ["crates", _, "tests" | "examples", ..] | ["grader", "tests", ..] => false,
        ["crates" | "grader" | ".vscode", ..] => true,
        [file] => !["README.md", "pyproject.toml"].contains(&file),
        _ => false,
    });
    if !solutions {
        edit(&mut tree, "Cargo.toml", |text| Ok(text.replace(", \"solutions/*\"", "")))?;
    }
    // Cargo would drop the absent packages from the lock file itself, except under `--locked`.
    let is_absent = |package: &&str| {
        let named = |name: &str| {
            package.contains(&format!("name = \"{name}\"\n")) && !package.contains("source = ")
        };
        workbook.folders.iter().any(|folder| {
            let chosen = exercises.iter().any(|exercise| exercise.slug == folder.slug);
            (!chosen && named(&folder.slug))
                || (!(chosen && solutions) && named(&format!("{}_solution", folder.slug)))
        })
    };
    edit(&mut tree, "Cargo.lock", |text| {
        Ok(text
            .split("\n\n")
            .filter(|package| !is_absent(package))
            .collect::<Vec<_>>()
            .join("\n\n"))
    })?;
    Ok(tree)
}

pub fn for_students(
    workbook: &Workbook,
    exercises: &[Exercise],
    explicit_hints: bool,
) -> Result<Tree> {
    let mut tree = program_files(workbook, exercises, false)?;
    tree.insert(
        "README.md".to_owned(),
        include_bytes!("../../../templates/handout-README.md").to_vec(),
    );
    for exercise in
        exercises.iter().filter(|exercise| !explicit_hints && exercise.manifest.hints.0.len() > 1)
    {
        edit(
            &mut tree,
            &format!("exercises/{}/exercise.toml", files::name_of(&exercise.path)),
            |text| {
                let mut manifest: toml::Table = text.parse()?;
                manifest.get_mut("hints").and_then(toml::Value::as_array_mut).and_then(Vec::pop);
                Ok(toml::to_string_pretty(&manifest)?)
            },
        )?;
    }
    tree.extend(book_files(workbook, exercises)?);
    Ok(tree)
}

fn read(workbook: &Workbook) -> Result<Tree> {
    tree::read(&workbook.root).with_context(|| format!("{} cannot be read", shown(&workbook.root)))
}

fn edit(tree: &mut Tree, name: &str, change: impl Fn(&str) -> Result<String>) -> Result<()> {
    if let Some(contents) = tree.get_mut(name) {
        let text = record::text::decode(contents).map_err(|why| anyhow!("{name}: {why}"))?;
        *contents = change(&text)?.into_bytes();
    }
    Ok(())
}

/// The book without its answers, the instructor's guide and the other exercises' pages.
fn book_files(workbook: &Workbook, exercises: &[Exercise]) -> Result<Tree> {
    let is_kept = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
        ["book", "src", "exercises", _] if name.ends_with(".md") => {
            exercises.iter().any(|exercise| book::page_path(&exercise.slug) == name)
        }
        ["book", "src", "generated" | "instructors", ..] => false,
        _ => true,
    };
    let whole = read(workbook)?.into_iter().filter(|(name, _)| name.starts_with("book/"));
    let (mut tree, left_out): (Tree, Tree) = whole.partition(|(name, _)| is_kept(name));
    edit(&mut tree, book::SUMMARY, |text| {
        let summary = book::with_course(text, exercises)?;
        let for_instructors =
            |line: &&str| line.contains("](instructors/") || *line == "# For instructors";
        Ok(summary
            .lines()
            .filter(|line| !for_instructors(line))
            .map(|line| format!("{line}\n"))
            .collect())
    })?;
    let gone: Vec<_> = left_out.keys().filter_map(|name| name.strip_prefix("book/src/")).collect();
    for page in Vec::from_iter(tree.keys().filter(|name| name.ends_with(".md")).cloned()) {
        edit(&mut tree, &page, |text| {
            let unclosed = || {
                format!(
                    "{page} must keep its answer between `<!-- answer -->` and `<!-- /answer -->`"
                )
            };
            Ok(unlink(&book::without_answers(text).with_context(unclosed)?, &page, &gone))
        })?;
    }
    for exercise in exercises {
        tree.extend(book::question_files(exercise)?.map(|(name, text)| (name, text.into_bytes())));
    }
    Ok(tree)
}

/// Turns each link to a page that is `gone` into its plain text.
fn unlink(text: &str, page: &str, gone: &[&str]) -> String {
    let folder =
        page.trim_start_matches("book/src/").rsplit_once('/').map_or("", |(folder, _)| folder);
    let is_gone = |target: &str| {
        let target = target.split('#').next().unwrap_or_default();
        let from_root =
            target.strip_prefix("../").map_or_else(|| format!("{folder}/{target}"), String::from);
        gone.contains(&from_root.trim_start_matches('/'))
    };
    let mut pieces = text.split("](");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match (piece.split_once(')'), kept.rfind('[')) {
            (Some((target, rest)), Some(opening)) if is_gone(target) => {
                kept.remove(opening);
                kept += rest;
            }
            _ => kept += &format!("]({piece}"),
        }
    }
    kept
}
