//! `attempts.toml`: other right fixes and tempting wrong ones, as small edits.

use super::{Exercise, Source, Verdict};
use crate::files::{self, shown};
use anyhow::{Result, bail};
use serde::Deserialize;
use toml::Spanned;

pub struct Attempt {
    pub name: String,
    pub verdict: Verdict,
    pub source: Source,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(default)]
    attempt: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    verdict: Verdict,
    #[serde(default)]
    from: Base,
    edit: Vec<Edit>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Base {
    #[default]
    Starter,
    Solution,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: Option<String>,
    find: Spanned<String>,
    replace: String,
}

pub fn load(exercise: &Exercise) -> Result<Vec<Attempt>> {
    let path = exercise.attempts_file()?;
    let File { attempt: entries, .. } = files::read_toml(&path)?;
    let starter = exercise.starter()?;
    let solution = exercise.solution_source()?;
    let apply = |Entry { name, verdict, from, edit: edits }| {
        let (mut source, base) = match from {
            Base::Starter => (starter.clone(), "starter"),
            Base::Solution => (solution.clone(), "solution"),
        };
        for Edit { file, find, replace } in edits {
            let file = file.unwrap_or_else(|| source.language.entry_file.to_owned());
            let text = source.text(&file);
            let wanted = find.get_ref().as_str();
            let found = text.matches(wanted).count();
            if found != 1 || !source.files.contains_key(&file) {
                let line = files::line_of(&files::read_text(&path)?, find.span().start);
                bail!(
                    "{}, line {line}: the attempt {name:?} expects {wanted:?} exactly once in the {base}'s {file}, but it is there {found} times",
                    shown(&path)
                );
            }
            source.files.insert(file, text.replace(wanted, &replace).into_bytes());
        }
        Ok(Attempt { name, verdict, source })
    };
    entries.into_iter().map(apply).collect()
}
