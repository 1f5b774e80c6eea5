//! The parts of the book that are made from the exercises: plots, listings and the contents.
//!
//! An exercise's page includes them by slug, so renumbering touches no page.

mod lists;
mod parts;
mod repository;
pub mod trace;
mod twin;

pub use lists::{LISTS, without_course};
pub use parts::question_files;

pub use crate::course::lesson::SUMMARY;
use crate::course::{Exercise, Workbook};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const GENERATED: &str = "book/src/generated";
pub const SETTINGS: &str = "book/book.toml";
const ANSWER_START: &str = "<!-- answer -->";
const ANSWER_END: &str = "<!-- /answer -->";

/// From the workbook's root.
pub fn page_path(slug: &str) -> String {
    format!("book/src/exercises/{slug}.md")
}

/// All that a handout's book has of an exercise: its page, what that includes, and its plot.
pub fn files_of_the_question(slug: &str) -> [String; 3] {
    [page_path(slug), format!("{GENERATED}/{slug}.md"), format!("{GENERATED}/{slug}.svg")]
}

/// Brings the generated files of these exercises, and the contents, up to date. Returns those that
/// were stale; with `write` off, they stay so.
pub fn refresh(workbook: &Workbook, exercises: &[Exercise], write: bool) -> Result<Vec<PathBuf>> {
    let mut wanted = BTreeMap::from([(repository::FILE.to_owned(), repository::text(workbook)?)]);
    for exercise in exercises {
        wanted.extend(question_files(exercise)?);
        wanted.extend(parts::answer_file(exercise)?);
    }
    let _lock = workbook.lock();
    let readable = workbook.readable_exercises();
    for (name, with_exercises) in LISTS {
        let path = workbook.root.join(name);
        // An instructor may have removed the page of stories.
        if name == SUMMARY || path.exists() {
            wanted.insert(name.to_owned(), with_exercises(&files::read_text(&path)?, &readable)?);
        }
    }

    let mut stale = update(workbook, wanted, write)?;
    let is_orphan = |path: &PathBuf| {
        let name = files::name_of(path);
        let slug = name.split('.').next().unwrap_or_default();
        let is_of_an_exercise = !slug.is_empty() && !path.ends_with(repository::FILE);
        is_of_an_exercise && workbook.folders.iter().all(|folder| folder.slug != slug)
    };
    for orphan in files::entries(&workbook.root.join(GENERATED))
        .unwrap_or_default()
        .into_iter()
        .filter(is_orphan)
    {
        if write {
            std::fs::remove_file(&orphan)?;
        }
        stale.push(orphan);
    }
    Ok(stale)
}

/// Returns the files that do not have these texts. With `write`, they are given them.
pub fn update(
    workbook: &Workbook,
    wanted: BTreeMap<String, String>,
    write: bool,
) -> Result<Vec<PathBuf>> {
    let mut stale = Vec::new();
    for (name, text) in wanted {
        let path = workbook.root.join(name);
        if files::read_text(&path).ok().as_ref() != Some(&text) {
            if write {
                files::write(&path, text)?;
            }
            stale.push(path);
        }
    }
    Ok(stale)
}

/// The page without its answer sections; `None` if one is not closed.
pub fn without_answers(page: &str) -> Option<String> {
    let mut sections = page.split(ANSWER_START);
    let mut kept = sections.next()?.to_owned();
    for section in sections {
        kept += section.split_once(ANSWER_END)?.1;
    }
    (!kept.contains(ANSWER_END) && !kept.contains(".answer.md")).then_some(kept)
}
