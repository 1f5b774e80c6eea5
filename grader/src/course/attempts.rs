//! `attempts.toml`: other right fixes and tempting wrong ones, as small edits.

use super::edit::{self, Edit};
use super::toml_file;
use super::toml_file::FORMAT;
use super::{Exercise, Source};
use analysis::findings::Verdict;
use anyhow::Result;
use serde::{Deserialize, Serialize};

pub struct Attempt {
    pub name: String,
    pub verdict: Verdict,
    pub source: Source,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: u32,
    #[serde(default)]
    attempt: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    verdict: Verdict,
    #[serde(default)]
    from: Base,
    edit: Vec<Edit>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Base {
    #[default]
    Starter,
    Solution,
}

pub fn load(exercise: &Exercise) -> Result<Vec<Attempt>> {
    let path = exercise.attempts_file()?;
    let File { attempt: entries, .. } = toml_file::read_toml(&path)?;
    let starter = exercise.starter()?;
    let solution = exercise.solution_source()?;
    let apply = |Entry { name, verdict, from, edit: edits }| {
        let (source, base) = match from {
            Base::Starter => (&starter, "starter"),
            Base::Solution => (&solution, "solution"),
        };
        let source = edit::apply(&edits, source)
            .map_err(|misfit| misfit.error(&path, &format!("the attempt {name:?}"), base))?;
        Ok(Attempt { name, verdict, source })
    };
    entries.into_iter().map(apply).collect()
}

/// The file's text, for attempts that each edit the solution: a name, a verdict and the edits.
pub fn to_text(attempts: Vec<(String, Verdict, Vec<Edit>)>) -> Result<String> {
    let entry = |(name, verdict, edit)| Entry { name, verdict, from: Base::Solution, edit };
    Ok(toml::to_string(&File {
        format: FORMAT,
        attempt: attempts.into_iter().map(entry).collect(),
    })?)
}
