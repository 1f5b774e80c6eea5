//! What a student has done so far, by slug, in `.leaklings/progress.toml`. Each track has its
//! own file.

use super::toml_file;
use super::toml_file::{FORMAT, NewerFormat};
use super::words::command;
use super::workbook::STATE_FOLDER;
use super::{Exercise, Language, Manifest, Source, Tolerance, Workbook};
use analysis::findings::Verdict;
use anyhow::Result;
use files::shown;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Progress {
    format: u32,
    #[serde(default)]
    exercises: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    #[serde(default)]
    hints: usize,
    verdict: Option<Verdict>,
    /// Names the source and the references that the verdict is of.
    of: Option<String>,
    /// Names the limits on costs and on bounded buffers that it is of.
    limits: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    NotRun,
    /// The source or the references have changed since the last verdict.
    Changed,
    Judged(Verdict),
}

impl Status {
    pub fn is_fixed(self) -> bool {
        self == Self::Judged(Verdict::Fixed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NotRun => "not_run",
            Self::Changed => "changed",
            Self::Judged(verdict) => verdict.name(),
        }
    }
}

fn path(workbook: &Workbook) -> PathBuf {
    workbook.root.join(Progress::file_name(workbook.language))
}

/// Names what a verdict is of. It is stored, so the way in which it is made cannot change.
fn subject(exercise: &Exercise, source: &Source) -> String {
    let manifest = &exercise.manifest;
    let text = |name| files::read_text(&exercise.reference_folder().join(name)).unwrap_or_default();
    let mut rules = format!(
        "{:?} {:?} {:?}",
        manifest.capacities(),
        manifest.budget.map(|size| size.0),
        manifest.judge
    );
    if manifest.tolerance != Tolerance::default() {
        rules += &format!(" {:?} {:?}", manifest.tolerance.results, manifest.tolerance.training);
    }
    let parts =
        [source.digest(), rules, text("buggy.snap"), text("fixed.snap"), text("results.toml")];
    files::digest(parts.iter().map(String::as_bytes))
}

fn limits(exercise: &Exercise) -> String {
    let Manifest { costs, may_keep, .. } = &exercise.manifest;
    let recorded = files::read_text(&exercise.reference_folder().join("costs.toml"));
    let parts = [format!("{costs:?} {may_keep:?}"), recorded.unwrap_or_default()];
    files::digest(parts.iter().map(String::as_bytes))
}

impl Progress {
    /// From the workbook's root.
    pub fn file_name(language: &Language) -> String {
        format!("{STATE_FOLDER}/{}", language.file_name("progress", "toml"))
    }

    /// A damaged file is put aside: a verdict comes back by running again, and no work is in it.
    pub fn load(workbook: &Workbook) -> Result<Self> {
        let path = path(workbook);
        if path.exists() {
            match toml_file::read_toml(&path) {
                Ok(progress) => return Ok(progress),
                Err(error) if error.is::<NewerFormat>() => return Err(error),
                Err(_) => put_aside(workbook, &path),
            }
        }
        Ok(Self { format: FORMAT, exercises: BTreeMap::new() })
    }

    /// Counts one more of the exercise's hints as seen, and returns how many that makes.
    pub fn take_hint(workbook: &Workbook, exercise: &Exercise) -> Result<usize> {
        Self::update(workbook, &exercise.slug, |entry| {
            entry.hints = entry.hints.saturating_add(1).min(exercise.hints().len());
            entry.hints
        })
    }

    /// Changes one entry, under a lock, so that another grader's changes are kept. Where nothing
    /// can be written, it warns and goes on.
    fn update<T>(
        workbook: &Workbook,
        slug: &str,
        change: impl FnOnce(&mut Entry) -> T,
    ) -> Result<T> {
        let lock = workbook.lock();
        let mut progress = Self::load(workbook)?;
        let result = change(progress.exercises.entry(slug.to_owned()).or_default());
        let saved =
            lock.and_then(|_lock| files::update(&path(workbook), toml::to_string(&progress)?));
        if let Err(error) = saved {
            workbook.warn(&format!("your progress was not saved: {error:#}"));
        }
        Ok(result)
    }

    pub fn note_verdict(
        workbook: &Workbook,
        exercise: &Exercise,
        source: &Source,
        verdict: Verdict,
    ) -> Result<()> {
        let of = Some(subject(exercise, source));
        Self::update(workbook, &exercise.slug, |entry| {
            entry.verdict = Some(verdict);
            entry.of = of;
            entry.limits = Some(limits(exercise));
        })
    }

    pub fn statuses(&self, exercises: &[Exercise]) -> Vec<Status> {
        exercises.iter().map(|exercise| self.status(exercise)).collect()
    }

    pub fn status(&self, exercise: &Exercise) -> Status {
        let Some(Entry { verdict: Some(verdict), of, limits: judged_by, .. }) =
            self.exercises.get(&exercise.slug)
        else {
            return Status::NotRun;
        };
        let now = exercise.source().ok().map(|source| subject(exercise, &source));
        let has_its_limits = judged_by.as_ref().is_none_or(|it| *it == limits(exercise));
        if now.is_some() && now == *of && has_its_limits {
            Status::Judged(*verdict)
        } else {
            Status::Changed
        }
    }
}

fn put_aside(workbook: &Workbook, path: &Path) {
    let mut names = (1..).map(|number| path.with_extension(format!("damaged-{number}.toml")));
    let aside = names.find(|name| !name.exists()).expect("the numbers never end");
    let kept = if std::fs::rename(path, &aside).is_ok() { &aside } else { path };
    workbook.warn(&format!(
        "the progress file is damaged, and is kept as {}. Your code is safe, and `{}` brings the verdicts back.",
        shown(kept),
        command("check")
    ));
}
