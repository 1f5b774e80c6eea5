//! A small change to a program, as attempts and cases write them.

use super::Source;
use anyhow::anyhow;
use files::shown;
use serde::{Deserialize, Serialize};
use std::path::Path;
use toml::Spanned;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    file: Option<String>,
    find: Spanned<String>,
    replace: String,
}

/// An edit whose text is not there exactly once.
pub struct Misfit {
    file: String,
    find: Spanned<String>,
    times: usize,
}

/// The source after these edits, in their order.
pub fn apply(edits: &[Edit], source: &Source) -> Result<Source, Misfit> {
    let mut source = source.clone();
    for Edit { file, find, replace } in edits {
        let file = file.clone().unwrap_or_else(|| source.language.entry_file.to_owned());
        let text = source.text(&file);
        let times = text.matches(find.get_ref()).count();
        if times != 1 || !source.files.contains_key(&file) {
            return Err(Misfit { file, find: find.clone(), times });
        }
        source.files.insert(file, text.replace(find.get_ref(), replace).into_bytes());
    }
    Ok(source)
}

impl Misfit {
    /// With its line in `path`, the file of the edits. `owner` has the edit, and `base` was edited.
    pub fn error(self, path: &Path, owner: &str, base: &str) -> anyhow::Error {
        let Self { file, find, times } = self;
        let line = files::line_of(&files::read_text(path).unwrap_or_default(), find.span().start);
        anyhow!(
            "{}, line {line}: {owner} expects {:?} exactly once in the {base}'s {file}, but it is there {times} times",
            shown(path),
            find.get_ref()
        )
    }
}
