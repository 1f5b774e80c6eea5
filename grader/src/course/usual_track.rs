//! The track that a workbook's commands take where `--track` is not given.

use super::{Language, PACKAGE_FILE, RUST, Workbook};
use std::path::Path;

/// Rust, unless this is a handout that was written for another track, or has no Rust in it.
pub fn of(workbook: &Workbook) -> &'static Language {
    if !workbook.is_a_handout() {
        return &RUST;
    }
    let exercises = workbook.readable_exercises();
    let is_written =
        |language: &&Language| exercises.iter().any(|it| it.version(language).is_some());
    let preferred = named_in(&workbook.root).into_iter().chain([&RUST]);
    preferred.chain(exercises.first().map(|it| it.language)).find(is_written).unwrap_or(&RUST)
}

/// It is in `Cargo.toml`, because a hidden file is often lost when a handout is copied.
pub fn named_in(handout: &Path) -> Option<&'static Language> {
    let manifest: toml::Table = files::read_text(&handout.join(PACKAGE_FILE)).ok()?.parse().ok()?;
    let ours = manifest.get("workspace")?.get("metadata")?.get("leaklings")?;
    Language::named(ours.get("track")?.as_str()?)
}
