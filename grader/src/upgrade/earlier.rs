//! What an earlier release shipped. A file that is still as it was then holds nobody's work.

use crate::course::release::Release;
use crate::render::book;
use anyhow::{Context, Result};
use files::Tree;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The keys of `exercise.toml` that a verdict depends on.
pub const RULES: [&str; 8] = [
    "devices",
    "distributed",
    "budget",
    "judge",
    "solution_grows",
    "tolerance",
    "may_keep",
    "costs",
];
const DIGITS: usize = 12;

/// A file in `grader/releases/`, which `scripts/list_release.py` writes.
#[derive(Deserialize)]
pub struct Earlier {
    /// The [`RULES`] of each exercise that has any, by slug.
    pub rules: BTreeMap<String, toml::Table>,
    /// The [`digest`] of each file, by name.
    pub files: BTreeMap<String, String>,
}

impl Earlier {
    /// `current` is the workbook of this grader's release.
    pub fn read(release: Release, current: &Tree) -> Result<Self> {
        let list = current.get(&format!("grader/releases/{release}.toml")).with_context(|| {
            format!(
                "this grader has no list of the files of release {release}. Use one that was built from the whole workbook, not from a handout"
            )
        })?;
        Ok(toml::from_str(&String::from_utf8_lossy(list))?)
    }
}

/// Line ends aside, since git may have changed those, and so is what `book` writes into a page.
pub fn digest(name: &str, contents: &[u8]) -> String {
    let mut text = record::text::decode(contents).ok();
    if book::LISTS.iter().any(|(page, _)| *page == name) {
        text = text.map(|page| book::without_course(&page).unwrap_or(page));
    }
    files::digest([text.as_ref().map_or(contents, String::as_bytes)])[..DIGITS].to_owned()
}
