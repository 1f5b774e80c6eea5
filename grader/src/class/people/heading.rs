//! Finds the column that `--column` names.

use super::moodle;
use super::roster::Columns;
use super::sheet::Sheet;
use anyhow::{Result, bail};
use files::shown;
use std::path::Path;

pub fn find(sheet: &Sheet, columns: &Columns, name: &str, path: &Path) -> Result<usize> {
    let headings = Vec::from_iter(sheet.header.texts());
    let those_with = |form: fn(&str) -> String| {
        Vec::from_iter((0..headings.len()).filter(|&at| form(headings[at]) == form(name)))
    };
    let mut found = those_with(|heading| heading.trim().to_lowercase());
    if found.is_empty() {
        found = match &columns.worksheet {
            Some(worksheet) if name.eq_ignore_ascii_case("grade") => {
                Vec::from_iter(worksheet.grade())
            }
            _ if columns.is_translated => {
                those_with(|heading| moodle::item_name(heading).unwrap_or(heading).to_lowercase())
            }
            _ => those_with(bare_name),
        };
    }
    match found[..] {
        [only] => Ok(only),
        [] => bail!(
            "{} has no column {name:?}. Make the assignment before you export, or name one of: {}.",
            shown(path),
            headings.join(", ")
        ),
        [a, b, ..] => bail!(
            "{name:?} could be {:?} or {:?} in {}. Give the whole heading.",
            headings[a],
            headings[b],
            shown(path)
        ),
    }
}

/// `lab 1`, for Canvas's `Lab 1 (4711)` and for Moodle's `Assignment: Lab 1 (Real)`.
fn bare_name(heading: &str) -> String {
    let heading = heading.trim().to_lowercase();
    let name = heading.strip_prefix("assignment: ").unwrap_or(&heading);
    match name.strip_suffix(')').and_then(|it| it.rsplit_once(" (")) {
        Some((name, added)) if added == "real" || added.parse::<u64>().is_ok() => name.to_owned(),
        _ => name.to_owned(),
    }
}
