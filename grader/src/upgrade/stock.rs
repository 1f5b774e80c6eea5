//! What becomes of each stock exercise. It is known by its slug, since its owner may renumber it.

use super::comparison::Comparison;
use super::earlier::RULES;
use crate::course::{LANGUAGES, RUST, Workbook, parse_name};
use crate::render::book;
use anyhow::Result;
use std::collections::BTreeMap;

/// Makes `files` follow the owner's folders, and takes out all that is theirs. `rules` are the
/// earlier release's. Returns what they should be told.
pub fn settle(
    workbook: &Workbook,
    files: &mut Comparison,
    rules: &BTreeMap<String, toml::Table>,
) -> Result<Vec<String>> {
    let old = folders_by_slug(files.old.keys());
    let new = folders_by_slug(files.new.keys());
    // One that the release has dropped stays, since it may hold work.
    old.keys().filter(|slug| !new.contains_key(*slug)).for_each(|slug| leave_alone(files, slug));
    let mut notes = Vec::new();
    let mut added = Vec::new();
    for (slug, shipped_as) in &new {
        let Some(earlier_name) = old.get(slug) else {
            if workbook.folder_with(slug).is_some() {
                notes.push(format!(
                    "left out: the new exercise {slug}, since you have one of that name"
                ));
                leave_alone(files, slug);
            } else {
                added.push(shipped_as.as_str());
            }
            continue;
        };
        let Some(own) = workbook.folders.iter().find(|folder| folder.slug == *slug) else {
            leave_alone(files, slug);
            continue;
        };
        let solution = workbook.solution_with(slug).unwrap_or(&own.path);
        let [exercise, solution] =
            [("exercises", &*own.path), ("solutions", solution)].map(|(parent, path)| {
                let folder = format!("{parent}/{}", files::name_of(path));
                files.rename(&format!("{parent}/{earlier_name}"), &folder);
                files.rename(&format!("{parent}/{shipped_as}"), &folder);
                folder
            });

        // Its programs, its rules and its references belong together, on both tracks.
        if has_other_programs(files, &exercise, &solution)?
            || !has_these_rules(files, &exercise, rules.get(slug))
        {
            notes.push(format!("kept as you changed it: the exercise {slug}"));
            leave_alone(files, slug);
            continue;
        }
        for language in LANGUAGES {
            // Half a student's program and half a new starter would be neither.
            let work = format!("{exercise}/{}", language.source_folder);
            if files.has_edits(&work)? {
                files.leave_alone(&|name| name.starts_with(&format!("{work}/")));
            }
        }
    }
    notes.extend(make_room(workbook, files, added));
    Ok(notes)
}

/// The name of each exercise's folder, among these files.
fn folders_by_slug<'a>(names: impl Iterator<Item = &'a String>) -> BTreeMap<String, String> {
    let folders =
        names.filter_map(|name| name.strip_prefix("exercises/")?.strip_suffix("/exercise.toml"));
    folders.map(|folder| (parse_name(folder).1, folder.to_owned())).collect()
}

/// An exercise's two folders, its page, and what that includes.
fn leave_alone(files: &mut Comparison, slug: &str) {
    let page = book::page_path(slug);
    let generated = format!("{}/{slug}.", book::GENERATED);
    files.leave_alone(&|name| match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["exercises" | "solutions", folder, _] => parse_name(folder).1 == slug,
        _ => name == page || name.starts_with(&generated),
    });
}

fn has_other_programs(files: &Comparison, exercise: &str, solution: &str) -> Result<bool> {
    // The Rust track's references have the other track's inside them, and the starters.
    let mut is_edited = files.has_edits(&format!("{exercise}/{}", RUST.reference_folder))?;
    for language in LANGUAGES {
        let folder = format!("{solution}/{}", language.source_folder);
        is_edited |= files.exists(solution) && files.has_edits(&folder)?;
    }
    Ok(is_edited)
}

fn has_these_rules(files: &Comparison, exercise: &str, rules: Option<&toml::Table>) -> bool {
    let text = files.text(&format!("{exercise}/exercise.toml")).ok();
    text.and_then(|text| text.parse::<toml::Table>().ok()).is_some_and(|manifest| {
        RULES.iter().all(|key| manifest.get(*key) == rules.and_then(|rules| rules.get(*key)))
    })
}

/// The owner's numbers are on their syllabus and in their handouts. So if one is in the way, it is
/// the new exercises that move.
fn make_room(workbook: &Workbook, files: &mut Comparison, mut added: Vec<&str>) -> Option<String> {
    let is_taken =
        |name: &&str| workbook.folders.iter().any(|own| Some(own.number) == parse_name(name).0);
    let is_in_the_way = added.iter().any(is_taken);
    added.sort_by_key(|name| parse_name(name).0);
    let mut names = Vec::new();
    for (number, name) in (workbook.next_number()..).zip(added) {
        let placed = match is_in_the_way {
            true => format!("{number:02}_{}", parse_name(name).1),
            false => name.to_owned(),
        };
        for parent in ["exercises", "solutions"] {
            files.rename(&format!("{parent}/{name}"), &format!("{parent}/{placed}"));
        }
        names.push(placed);
    }
    (!names.is_empty()).then(|| format!("new: {}", names.join(", ")))
}
