//! The grader's central job: one source for one exercise, run, judged and perhaps explained.

use super::{Job, Runner};
use crate::course::{Exercise, Progress, Reference, Source};
use crate::judge::{Graded, Outcome};
use analysis::findings::Counter;
use analysis::why::{self, Explanation, Question};
use anyhow::{Result, bail};
use files::shown;
use record::{Capture, CaptureRequest, Framework, Moment, Record, TeardownReport};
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
        let curve = graded.curve();
        let Some(question) = Question::of_exercise(curve, &graded.findings, device) else {
            return Ok(None);
        };
        let request = question.request();
        let mut record = Record { curve: curve.clone(), ..self.capture(graded, &request, cancel)? };

        // A Rust program that was unwound cannot tell what it would never have dropped.
        if request.unwind && record.captures.iter().all(|it| it.framework == Framework::Kindling) {
            let at_the_end = self.whole_teardown(graded, cancel)?;
            record.teardown.cycles = at_the_end.cycles;
            record.teardown.survivors = at_the_end.survivors;
        }
        let explanation = why::explain(&record, question, &self.track().globals(&graded.source));
        match explanation {
            Some(explanation) if graded.exercise.manifest.distributed => Ok(Some(Explanation {
                each_device: self.each_device(graded, cancel)?,
                ..explanation
            })),
            other => Ok(other),
        }
    }

    /// From a run of its own, since that for the finding stops at its moment.
    fn each_device(
        &self,
        graded: &Graded,
        cancel: Option<&AtomicBool>,
    ) -> Result<Vec<Explanation>> {
        let curve = graded.curve();
        let used = (0..graded.exercise.manifest.device_count())
            .filter(|&device| Counter::Allocated.highest(curve, device) > 0);
        let questions = Vec::from_iter(used.map(|device| Question::of_the_peak(curve, device)));
        let moments = questions.iter().map(|question| question.moment).collect();
        let request = CaptureRequest { moments, ..CaptureRequest::default() };
        let record = Record { curve: curve.clone(), ..self.capture(graded, &request, cancel)? };
        Ok(questions.into_iter().filter_map(|it| why::explain(&record, it, &[])).collect())
    }

    /// That of a third run, which goes to its end. It is needed only if something is left there.
    fn whole_teardown(
        &self,
        graded: &Graded,
        cancel: Option<&AtomicBool>,
    ) -> Result<TeardownReport> {
        let leaves_something = graded.curve().end.as_ref().is_some_and(|end| {
            let has_bytes = |device| Counter::Requested.level(end, device) > 0;
            end.nodes > 0 || (0..end.devices.len()).any(has_bytes)
        });
        if !leaves_something {
            return Ok(TeardownReport::default());
        }
        let request = CaptureRequest { moments: vec![Moment::End], ..CaptureRequest::default() };
        Ok(self.capture(graded, &request, cancel)?.teardown)
    }

    /// The capture after the last step, or on running out of memory, with all the history before it.
    pub fn history(&self, graded: &Graded) -> Result<Option<Capture>> {
        let curve = graded.curve();
        let moment = match curve.end {
            None => return Ok(None),
            _ if curve.out_of_memory => Moment::OutOfMemory,
            _ if curve.samples.is_empty() => Moment::End,
            _ => Moment::AfterStep { step: curve.last_step() },
        };
        let request =
            CaptureRequest { moments: vec![moment], history: true, ..CaptureRequest::default() };
        Ok(self.capture(graded, &request, None)?.captures.pop())
    }

    fn capture(
        &self,
        graded: &Graded,
        request: &CaptureRequest,
        cancel: Option<&AtomicBool>,
    ) -> Result<Record> {
        let job =
            Job { capture: Some(request), cancel, ..Job::new(&graded.exercise, &graded.source) };
        let run = self.run(job)?;
        if let Outcome::Timeout(why) = &run.outcome {
            bail!("the second run, which looks at the memory, is slower and did not finish: {why}");
        }
        Ok(run.record)
    }
}
