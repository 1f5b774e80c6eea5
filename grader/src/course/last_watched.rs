//! The track that watch mode was last on, in `.leaklings/watch.toml`.

use super::toml_file;
use super::toml_file::FORMAT;
use super::{Language, RUST, Workbook};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub struct LastWatched {
    format: u32,
    track: String,
    /// As `--python` gave it.
    pub python: Option<PathBuf>,
}

fn path(workbook: &Workbook) -> PathBuf {
    workbook.state_folder().join("watch.toml")
}

impl LastWatched {
    /// It holds nobody's work, so a damaged file is as good as none.
    pub fn load(workbook: &Workbook) -> Option<Self> {
        toml_file::read_toml(&path(workbook)).ok()
    }

    pub fn language(&self) -> &'static Language {
        Language::named(&self.track).unwrap_or(&RUST)
    }

    pub fn save(workbook: &Workbook, python: Option<PathBuf>) -> Result<()> {
        let last = Self { format: FORMAT, track: workbook.language.name.to_owned(), python };
        files::update(&path(workbook), toml::to_string(&last)?).map(drop)
    }
}
