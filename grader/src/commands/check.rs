//! `check`: verdicts and curves.

use super::overview;
use crate::cli::{Arguments, Options};
use crate::files::{FORMAT, shown};
use crate::judge::Graded;
use crate::parallel;
use crate::progress::Progress;
use crate::reference::Reference;
use crate::run::{Job, Runner};
use crate::source::Source;
use crate::ui::{self, Tone, verdict};
use crate::workbook::{Exercise, Workbook};
use anyhow::{Result, bail};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

/// An exercise and a source for it, read before anything is built, so that a bad file fails fast.
pub struct Task {
    pub exercise: Exercise,
    pub reference: Reference,
    pub folder: PathBuf,
    pub source: Source,
}

/// Whether an earlier run of the very same source will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Yes,
    No,
}

impl Task {
    /// For the student's own `src/`, or for the folder given with `--source`.
    pub fn new(exercise: Exercise, given: Option<&Path>) -> Result<Self> {
        let folder = match given {
            None => exercise.src(),
            Some(given) if !given.is_dir() => bail!(
                "{} is not a folder. `--source` takes the folder that holds main.rs.",
                shown(given)
            ),
            Some(given) if !given.join("main.rs").exists() && given.join("src").is_dir() => {
                given.join("src")
            }
            Some(given) => given.to_owned(),
        };
        Ok(Self {
            reference: Reference::load(&exercise)?,
            source: Source::read(&folder)?,
            exercise,
            folder,
        })
    }

    pub fn all(exercises: Vec<Exercise>) -> Result<Vec<Self>> {
        exercises.into_iter().map(|exercise| Self::new(exercise, None)).collect()
    }

    /// Runs and judges it. Only the student's own `src/` counts as progress.
    pub fn grade(
        &self,
        workbook: &Workbook,
        runner: &Runner,
        reuse: Reuse,
        cancel: Option<&AtomicBool>,
    ) -> Result<Graded> {
        let Self { exercise, reference, folder, source } = self;
        let (job, is_own) =
            (Job { cancel, ..Job::new(exercise, source) }, *folder == exercise.src());
        let run = match (is_own, reuse) {
            (true, Reuse::Yes) => runner.run_or_recall(job)?,
            (true, Reuse::No) => runner.run_and_remember(job)?,
            (false, _) => runner.run(job)?,
        };
        let graded = Graded::new(exercise, reference, source, run);
        if is_own {
            Progress::note_verdict(workbook, exercise, source, graded.verdict())?;
        }
        Ok(graded)
    }
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let (source, solutions) =
        (arguments.optional::<PathBuf>("source"), arguments.flag("solutions"));
    let exercises = workbook.select(&arguments.list("names"))?;
    if source.is_some() && exercises.len() != 1 {
        bail!(
            "`--source` stands in for one exercise. Name it, as in `{}`.",
            ui::command("check 1 --source DIR")
        );
    }
    let task = |exercise: Exercise| {
        let solution = solutions
            .then(|| exercise.solution_folder().map(|folder| folder.join("src")))
            .transpose()?;
        Task::new(exercise, solution.as_deref().or(source.as_deref()))
    };
    let tasks = exercises.into_iter().map(task).collect::<Result<Vec<_>>>()?;
    let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
    let results = parallel::map("Checking", &tasks, runner.jobs(), |task| {
        task.grade(workbook, &runner, Reuse::No, None)
    })?;
    let all_fixed = results.iter().all(Graded::is_fixed);

    if arguments.flag("json") {
        let exercises: Vec<_> = results.iter().map(verdict::json).collect();
        ui::print_json(
            &json!({ "format": FORMAT, "device": runner.device, "exercises": exercises }),
        )?;
        return Ok(all_fixed);
    }
    let sections =
        results.iter().zip(&tasks).map(|(graded, task)| verdict::full(graded, &task.folder));
    let mut lines = sections.collect::<Vec<_>>().join(&ui::blank());
    if results.len() > 1 {
        lines.push(ui::blank());
        lines.extend(overview::table(&results));
    }
    if all_fixed && !solutions && source.is_none() {
        lines.extend([ui::blank(), Tone::Code.line(next_step(workbook)?)]);
    }
    ui::print(&lines)?;
    Ok(all_fixed)
}

fn next_step(workbook: &Workbook) -> Result<String> {
    let progress = Progress::load(workbook)?;
    let is_open = |slug: &&String| {
        !workbook.exercise(slug).is_ok_and(|exercise| progress.status(&exercise).is_fixed())
    };
    Ok(match workbook.folders.iter().map(|folder| &folder.slug).find(is_open) {
        Some(slug) => format!("Next   {}", ui::command(&format!("check {slug}"))),
        None => overview::ALL_DONE.to_owned(),
    })
}
