//! Marks submissions with the instructor's engine, references and solutions, and a fresh seed.

mod class;
mod judging;
mod papers;
mod rows;

use super::draw::signs::{self, Fault};
use super::exam::Exam;
use super::feedback;
use super::journal::{Journal, Judgement};
use super::marks::Marks;
use super::people::Person;
use super::submission::{Found, Work};
use crate::course::{Exercise, LANGUAGES, Reference, Source, Workbook};
use crate::run::{Isolation, Job, Options, Runner, Sandbox};
use anyhow::{Context, Result, bail};
use class::Class;
use files::ScratchFolder;
use profiler::DeviceChoice;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

pub struct Request<'a> {
    /// Each is one student's submission, or a download with many.
    pub paths: &'a [PathBuf],
    /// The students in the gradebook, if there is one. They help to tell whose each path is.
    pub enrolled: &'a [Person],
    /// Whether the paths are known to be one student's, as on Gradescope.
    pub is_one_student: bool,
    pub set: Set,
    pub seed: Option<u64>,
    pub isolation: Isolation<'a>,
    pub with_feedback: bool,
}

/// What the students were set.
pub enum Set {
    Exercises(Vec<Exercise>),
    Exam(Exam),
}

pub struct Marking {
    pub marks: Marks,
    /// The grader's own failure, if that left some marks empty.
    failure: Option<String>,
    journal: Journal,
}

/// An exercise that is marked.
struct Question {
    /// Its slug or, in an exam, its student.
    name: String,
    /// One for each track, with the preferred one first.
    versions: Vec<Version>,
    starters: Vec<Source>,
}

/// An exercise on one track, with what the instructor has for it.
struct Version {
    exercise: Exercise,
    reference: Reference,
    solution: Source,
    /// Those that have points of their own. With none, it is marked as a whole.
    faults: Vec<Fault>,
}

impl Question {
    fn new(name: String, preferred: &Exercise) -> Result<Self> {
        let mut question = Self { name, versions: Vec::new(), starters: Vec::new() };
        let others =
            preferred.versions().into_iter().filter(|it| it.language != preferred.language);
        for exercise in [preferred.clone()].into_iter().chain(others) {
            let reference = Reference::load(&exercise)?;
            let solution = exercise.solution_source()?;
            question.starters.push(exercise.starter()?);
            question.versions.push(Version { exercise, reference, solution, faults: Vec::new() });
        }
        Ok(question)
    }

    fn of_a_paper(exam: &Exam, student: &Person) -> Result<Self> {
        let mut question = Self::new(student.label(), &exam.exercise_of(student)?)?;
        if exam.has_points_for_each_fault() {
            for Version { exercise, faults, .. } in &mut question.versions {
                *faults = signs::load(&exercise.path, exercise.language)?;
            }
        }
        Ok(question)
    }

    fn with_starters(&self) -> (&Exercise, &[Source]) {
        (&self.versions[0].exercise, &self.starters)
    }

    /// As journals store it. A digest covers the files' names, and so tells the tracks apart.
    fn key(&self, found: &Found) -> String {
        format!("{} {}", self.name, found.digest)
    }
}

/// By question and source, since identical sources are graded once.
type Judgements = HashMap<String, Result<Judgement, String>>;

/// A source that has no verdict yet.
struct Waiting<'a> {
    key: String,
    question: &'a str,
    version: &'a Version,
    found: &'a Found,
}

pub fn mark(workbook: &Workbook, options: &Options, request: &Request<'_>) -> Result<Marking> {
    files::create_folder(&workbook.cache_folder())?;
    let scratch = ScratchFolder::new(&workbook.cache_folder(), "submissions-")
        .context("no scratch folder can be made")?;
    let class = Class::read(workbook, request, scratch.path())?;
    let programs = class.candidates.iter().map(|it| it.questions.len()).sum();
    let mut private = vec![workbook.root.as_path(), scratch.path()];
    private.extend(request.paths.iter().map(PathBuf::as_path));
    private.extend(class.questions.iter().map(|it| it.versions[0].exercise.path.as_path()));
    let runner_for = |workbook: &Workbook, options: &Options| -> Result<Runner> {
        let runner = Runner::new(workbook, options)?.shared_by(programs);
        runner.in_sandbox(Sandbox::new(request.isolation, &private)?)
    };
    let runner = runner_for(workbook, options)?;

    let name = journal_name(&runner, request, &class.questions);
    let journal = Journal::open(workbook.state_folder().join("marking").join(name), request.seed)?;
    let seed = journal.seed;
    workbook
        .note(&format!("Marking with seed {seed}. To mark again with it, add `--seed {seed}`."));

    let earlier = journal.earlier.iter().map(|(key, done)| (key.clone(), Ok(done.clone())));
    let mut judgements = Judgements::from_iter(earlier);
    let waiting = waiting(workbook, &journal, &class);
    for language in LANGUAGES {
        let sources = Vec::from_iter(waiting.iter().filter(|it| it.found.language == language));
        if sources.is_empty() {
            continue;
        }
        // The other track's tools are needed only if a student has used it.
        let runner = if language == workbook.language {
            Ok(runner.clone())
        } else {
            let options = Options { device: DeviceChoice::Cpu, ..options.clone() };
            runner_for(&workbook.in_language(language), &options)
        };
        match runner {
            Ok(runner) => judgements.extend(judge_all(&runner, &journal, &sources, request)?),
            Err(error) => judgements
                .extend(sources.iter().map(|it| (it.key.clone(), Err(format!("{error:#}"))))),
        }
    }
    let marks = Marks {
        seed,
        device: runner.device,
        has_ids: matches!(request.set, Set::Exam(_))
            || class.candidates.iter().any(|it| it.person.number().is_some()),
        students: rows::students(&class, &judgements),
        identical: rows::identical(&class),
    };
    let failure = judgements.into_values().find_map(Result::err);
    Ok(Marking { marks, failure, journal })
}

impl Marking {
    pub fn write_feedback(&self, workbook: &Workbook, folder: &Path) -> Result<usize> {
        feedback::write(workbook, &self.marks, &self.journal, folder)
    }

    /// Call this once the marks are safely written. If any is empty, the journal stays, so that the
    /// same command can finish the work.
    pub fn finish(self) -> Result<()> {
        if let Some(error) = self.failure {
            bail!(
                "some marks are left empty, because the grader failed: {error}\nMend that, and run the same command to finish."
            );
        }
        self.journal.close();
        Ok(())
    }
}

/// A journal is picked up only by the same marking: the same class, rules and solutions.
fn journal_name(runner: &Runner, request: &Request<'_>, questions: &[Question]) -> String {
    let mut identity = Vec::new();
    for path in request.paths {
        identity.push(format!("{:?}", std::path::absolute(path).ok()));
    }
    for Version { exercise, reference, solution, faults } in
        questions.iter().flat_map(|it| &it.versions)
    {
        let run = runner.key(Job::new(exercise, solution));
        let (manifest, isolation) = (&exercise.manifest, request.isolation);
        identity.push(format!("{run} {manifest:?} {reference:?} {faults:?} {isolation:?}"));
    }
    identity.extend(request.with_feedback.then(|| "feedback".to_owned()));
    format!("{}.jsonl", &files::digest(identity.iter().map(String::as_bytes))[..16])
}

fn waiting<'a>(workbook: &Workbook, journal: &Journal, class: &'a Class) -> Vec<Waiting<'a>> {
    let mut waiting = BTreeMap::new();
    for candidate in &class.candidates {
        let questions = &class.questions[candidate.questions.clone()];
        for (question, work) in questions.iter().zip(&candidate.contents.work) {
            for version in &question.versions {
                let mut on_each_track = work.iter().filter_map(Work::found);
                if let Some(found) =
                    on_each_track.find(|it| it.language == version.exercise.language)
                {
                    let key = question.key(found);
                    waiting.insert(
                        key.clone(),
                        Waiting { key, question: &question.name, version, found },
                    );
                }
            }
        }
    }
    let all = waiting.len();
    waiting.retain(|key, _| !journal.earlier.contains_key(key));
    let done = all - waiting.len();
    if done > 0 {
        workbook.note(&format!(
            "Resuming: {done} of {all} sources were marked before the interruption."
        ));
    }
    waiting.into_values().collect()
}

/// The sources are all on the runner's track.
fn judge_all(
    runner: &Runner,
    journal: &Journal,
    sources: &[&Waiting<'_>],
    request: &Request<'_>,
) -> Result<Judgements> {
    // The expected results come from running the solutions now, so copied numbers earn nothing.
    let needed =
        Vec::from_iter(BTreeMap::from_iter(sources.iter().map(|it| (it.question, it.version))));
    let schemes = runner.each("Solutions", &needed, |&(question, version)| {
        Ok((question, judging::scheme(runner, version, journal.seed)?))
    })?;
    let schemes: HashMap<_, _> = schemes.into_iter().collect();

    let judge = |Waiting { key, question, version, found }: &Waiting<'_>| -> Result<Judgement> {
        let source = Source::read(found.language, &found.folder)?;
        let mut graded = judging::grade(runner, &version.exercise, &schemes[question], &source)?;
        judging::note_faults(&mut graded, &version.faults);
        if request.with_feedback {
            feedback::keep(runner, &graded, &journal.feedback_file(key))?;
        }
        let judgement = judging::judgement(&graded, &version.faults);
        journal.add(key, &judgement)?;
        Ok(judgement)
    };
    let judged = runner.each("Marking", sources, |source| {
        Ok((source.key.clone(), judge(source).map_err(|error| format!("{error:#}"))))
    })?;
    Ok(judged.into_iter().collect())
}
