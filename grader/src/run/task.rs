//! The grader's central job: one source for one exercise, run, judged and perhaps explained.

use super::{Job, Runner};
use crate::course::{Exercise, Progress, Reference, Source};
use crate::judge::{Graded, Outcome};
use analysis::why::{self, Explanation};
use anyhow::{Result, bail};
use files::shown;
use record::{Inquiry, Moment, Record, Scene};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

/// An exercise and a source for it, read before anything is built, so that a bad file fails fast.
pub struct Task {
    exercise: Exercise,
    reference: Reference,
    /// Where the source came from.
    pub folder: PathBuf,
    source: Source,
}

/// Whether an earlier run of the very same source will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Yes,
    No,
}

impl Task {
    /// For the student's own folder, or for the one given with `--source`.
    pub fn new(exercise: Exercise, given: Option<&Path>) -> Result<Self> {
        let language = exercise.language;
        let folder = match given {
            None => exercise.source_folder(),
            Some(given) if !given.is_dir() => bail!(
                "{} is not a folder. `--source` takes the folder that holds {}.",
                shown(given),
                language.entry_file
            ),
            Some(given) => {
                let inside = given.join(language.source_folder);
                let is_the_folder_above =
                    !given.join(language.entry_file).exists() && inside.is_dir();
                if is_the_folder_above { inside } else { given.to_owned() }
            }
        };
        let reference = Reference::load(&exercise)?;
        let source = Source::read(language, &folder)?;
        Ok(Self { exercise, reference, folder, source })
    }

    pub fn all(exercises: Vec<Exercise>) -> Result<Vec<Self>> {
        exercises.into_iter().map(|exercise| Self::new(exercise, None)).collect()
    }

    /// Runs and judges it. Only the student's own folder counts as progress.
    pub fn grade(&self, runner: &Runner, reuse: Reuse) -> Result<Graded> {
        self.grade_with(runner, reuse, None, |_| Ok(()))
    }

    /// `meanwhile` is given a run that has passed, to show its curve while it is being confirmed.
    pub fn grade_with(
        &self,
        runner: &Runner,
        reuse: Reuse,
        cancel: Option<&AtomicBool>,
        meanwhile: impl FnOnce(&Graded) -> Result<()>,
    ) -> Result<Graded> {
        let Self { exercise, reference, folder, source } = self;
        let is_own = *folder == exercise.source_folder();
        let run = |seed| {
            let job = Job { seed, cancel, ..Job::new(exercise, source) };
            match (is_own, reuse) {
                (true, Reuse::Yes) => runner.run_or_recall(job),
                (true, Reuse::No) => runner.run_and_remember(job),
                (false, _) => runner.run(job),
            }
        };
        let mut graded = Graded::new(exercise, reference, source, run(reference.expected.seed)?);
        if graded.is_fixed() {
            meanwhile(&graded)?;
            graded.confirm(&reference.second, run)?;
        }
        if is_own {
            Progress::note_verdict(&runner.workbook, exercise, source, graded.verdict())?;
        }
        Ok(graded)
    }
}

/// Second runs, which stop to look at one moment. Each gives `None` if the first did not get far
/// enough to have anything to look at.
impl Runner {
    pub fn explain(
        &self,
        graded: &Graded,
        cancel: Option<&AtomicBool>,
    ) -> Result<Option<Explanation>> {
        let device = graded.focus().device;
        let Some(question) = why::question(graded.curve(), &graded.findings, device) else {
            return Ok(None);
        };
        let record = self.inquire(graded, question.inquiry, cancel)?;
        // A scene with a kind has found its holders by itself, and needs no sequel.
        let sequel = question.sequel.filter(|_| record.scenes.iter().all(|it| it.kind.is_none()));
        let to_the_end = sequel.map(|inquiry| self.inquire(graded, inquiry, cancel));
        let globals = self.track().globals(&graded.source);
        Ok(why::explain(question, record, to_the_end.transpose()?, &globals))
    }

    /// The scene after the last step, or on running out of memory, with all the history before it.
    pub fn history(&self, graded: &Graded) -> Result<Option<Scene>> {
        let curve = graded.curve();
        let moment = match curve.end {
            None => return Ok(None),
            _ if curve.out_of_memory => Moment::OutOfMemory,
            _ if curve.samples.is_empty() => Moment::End,
            _ => Moment::LastStep,
        };
        let inquiry = Inquiry { moment, last_step: curve.last_step(), history: true, stop: false };
        Ok(self.inquire(graded, inquiry, None)?.scenes.pop())
    }

    fn inquire(
        &self,
        graded: &Graded,
        inquiry: Inquiry,
        cancel: Option<&AtomicBool>,
    ) -> Result<Record> {
        let job =
            Job { explain: Some(inquiry), cancel, ..Job::new(&graded.exercise, &graded.source) };
        let run = self.run(job)?;
        if let Outcome::Timeout(why) = &run.outcome {
            bail!("the second run, which looks at the memory, is slower and did not finish: {why}");
        }
        Ok(run.record)
    }
}
