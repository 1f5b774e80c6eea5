//! Marks hand-ins with the instructor's engine, references and solutions, and a fresh seed.

use super::hand_in::{Found, HandIn, Version};
use super::journal::{Journal, Judgement};
use super::marks::{Mark, Marks, Status, Student};
use crate::course::words::command_in;
use crate::course::{Exercise, Expected, LANGUAGES, Reference, Source, Verdict, Workbook};
use crate::files;
use crate::judge::{self, Graded, Standard, training};
use crate::run::{DeviceChoice, Job, Options, Program, Runner, Sandbox, rule_out_stale_references};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

/// How much of the compiler's message goes into a reason.
const MESSAGE_LINES: usize = 20;

pub struct Request<'a> {
    /// One for each student.
    pub dirs: &'a [PathBuf],
    pub exercises: Vec<Exercise>,
    pub seed: Option<u64>,
    /// The instructor's sandbox.
    pub wrap: Option<&'a str>,
}

pub struct Marking {
    pub marks: Marks,
    /// The grader's own failure, if that left some marks empty.
    failure: Option<String>,
    journal: Journal,
}

/// One version of an exercise, with what the instructor has for it.
struct Assignment {
    exercise: Exercise,
    reference: Reference,
    solution: Source,
}

/// What hand-ins are held to in this marking.
struct Scheme {
    /// For the marking's own seed.
    reference: Reference,
    /// The recorded seeds with which a pass is confirmed.
    confirmations: Vec<Expected>,
}

/// By exercise and source, since identical sources are graded once.
type Judgements = HashMap<String, Result<Judgement, String>>;

fn key(slug: &str, found: &Found) -> String {
    format!("{slug} {} {}", found.language.name, found.digest)
}

pub fn mark(workbook: &Workbook, options: &Options, request: &Request<'_>) -> Result<Marking> {
    let mut assignments = Vec::new();
    let mut exercises = Vec::new();
    for preferred in &request.exercises {
        let mut versions = Vec::new();
        let others =
            preferred.versions().into_iter().filter(|it| it.language != preferred.language);
        for exercise in [preferred.clone()].into_iter().chain(others) {
            let reference = Reference::load(&exercise)?;
            let solution = exercise.solution_source()?;
            let starter = exercise.starter().map(|starter| starter.digest()).unwrap_or_default();
            versions.push(Version { exercise: exercise.clone(), starter });
            assignments.push(Assignment { exercise, reference, solution });
        }
        exercises.push(versions);
    }
    let read = |dir: &PathBuf| HandIn::read(dir, workbook, &exercises);
    let hand_ins: Vec<_> = request.dirs.iter().map(read).collect();
    let runner_for = |workbook: &Workbook, options: &Options| -> Result<Runner> {
        let runner = Runner::new(workbook, options)?.shared_by(hand_ins.len() * exercises.len());
        Ok(runner.in_sandbox(Sandbox::new(request.wrap)?))
    };
    let runner = runner_for(workbook, options)?;

    let name = journal_name(&runner, request, &assignments);
    let journal = Journal::open(workbook.state_folder().join("marking").join(name), request.seed)?;
    let seed = journal.seed;
    workbook
        .note(&format!("Marking with seed {seed}. To mark again with it, add `--seed {seed}`."));

    let earlier = journal.earlier.iter().map(|(key, done)| (key.clone(), Ok(done.clone())));
    let mut judgements = Judgements::from_iter(earlier);
    let waiting = waiting(workbook, &journal, &hand_ins, &assignments);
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
            Ok(runner) => judgements.extend(judge_all(&runner, &journal, &sources, &assignments)?),
            Err(error) => judgements
                .extend(sources.iter().map(|it| (it.key.clone(), Err(format!("{error:#}"))))),
        }
    }
    let students = hand_ins.iter().map(|hand_in| student(hand_in, &request.exercises, &judgements));
    let marks = Marks { seed, device: runner.device, students: students.collect() };
    let failure = judgements.into_values().find_map(Result::err);
    Ok(Marking { marks, failure, journal })
}

impl Marking {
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
fn journal_name(runner: &Runner, request: &Request<'_>, assignments: &[Assignment]) -> String {
    let mut identity = Vec::new();
    for dir in request.dirs {
        identity.push(format!("{:?}", std::path::absolute(dir).ok()));
    }
    for Assignment { exercise, reference, solution } in assignments {
        let run = runner.key(Job::new(exercise, solution));
        identity.push(format!("{run} {:?} {reference:?} {:?}", exercise.manifest, request.wrap));
    }
    format!("{}.jsonl", &files::digest(identity.iter().map(String::as_bytes))[..16])
}

/// A source that has no verdict yet.
struct Waiting<'a> {
    key: String,
    /// The index of its assignment.
    assignment: usize,
    found: &'a Found,
}

fn waiting<'a>(
    workbook: &Workbook,
    journal: &Journal,
    hand_ins: &'a [HandIn],
    assignments: &[Assignment],
) -> Vec<Waiting<'a>> {
    let mut waiting = BTreeMap::new();
    for hand_in in hand_ins {
        for (assignment, Assignment { exercise, .. }) in assignments.iter().enumerate() {
            let work = hand_in.found.get(&exercise.slug).into_iter().flatten().flatten();
            for found in work.filter(|found| found.language == exercise.language) {
                let key = key(&exercise.slug, found);
                waiting.insert(key.clone(), Waiting { key, assignment, found });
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

fn judge_all(
    runner: &Runner,
    journal: &Journal,
    sources: &[&Waiting<'_>],
    assignments: &[Assignment],
) -> Result<Judgements> {
    // The expected results come from running the solutions now, so copied numbers earn nothing.
    let needed: BTreeSet<_> = sources.iter().map(|source| source.assignment).collect();
    let needed = Vec::from_iter(needed);
    let schemes = runner
        .each("Solutions", &needed, |&index| scheme(runner, &assignments[index], journal.seed))?;
    let schemes: HashMap<_, _> = needed.into_iter().zip(schemes).collect();

    let judged = runner.each("Marking", sources, |Waiting { key, assignment, found }| {
        let exercise = &assignments[*assignment].exercise;
        let judgement = judge_one(runner, exercise, &schemes[assignment], found)
            .and_then(|judgement| journal.add(key, &judgement).map(|()| judgement));
        Ok((key.clone(), judgement.map_err(|error| format!("{error:#}"))))
    })?;
    Ok(judged.into_iter().collect())
}

/// Runs the solution with the marking's seed, and checks that it passes with every seed.
fn scheme(runner: &Runner, assignment: &Assignment, seed: u64) -> Result<Scheme> {
    let Assignment { exercise, reference, solution } = assignment;
    let mut program = Program::new(runner, Job::new(exercise, solution))?;
    let run = program.run(seed)?;
    let both = run.record.work.as_ref().zip(reference.expected.work.as_ref());
    let work = both.map(|(fresh, recorded)| training::common_work(fresh, recorded));
    let fresh = Expected { seed, training: run.record.training.clone(), work };

    // With the recorded seeds too: a solution changed since `bless` would fail every right answer.
    let mut recorded = vec![reference.expected.clone()];
    recorded.extend(reference.second.clone());
    let mut runs = Vec::new();
    for expected in &recorded {
        runs.push((program.run(expected.seed)?, expected));
    }
    runs.push((run, &fresh));
    for (run, expected) in &runs {
        let reference = &reference.expecting(expected);
        let standard = Standard { reference, manifest: &exercise.manifest };
        if let Some(finding) = judge::findings(run, Some(standard)).first() {
            let advice = match reference.is_stale_for(&run.record) {
                true => exercise.stale_references(),
                false => format!(
                    "Run `{}`, and check `--wrap` and the limits.",
                    command_in(exercise.language, "verify")
                ),
            };
            bail!(
                "nobody was marked, because the solution to {} does not pass here. {}\n{}\n{advice}",
                exercise.slug,
                finding.message,
                run.output.trim_end(),
            );
        }
    }

    // A fresh seed may by chance give nearly a recorded one's results. One that differs is enough.
    recorded.retain(|expected| expected.seed != seed);
    let differs = |other: &&Expected| {
        training::alike_results(&fresh.training, &other.training, exercise.manifest.tolerance)
            .is_empty()
    };
    let confirmations =
        recorded.iter().find(differs).map_or(recorded.clone(), |other| vec![other.clone()]);
    Ok(Scheme { reference: reference.expecting(&fresh), confirmations })
}

fn judge_one(
    runner: &Runner,
    exercise: &Exercise,
    scheme: &Scheme,
    found: &Found,
) -> Result<Judgement> {
    let source = Source::read_without_links(exercise.language, &found.folder)?;
    ensure!(
        source.digest() == found.digest,
        "{} changed during the marking",
        files::shown(&found.folder)
    );
    let mut program = Program::new(runner, Job::new(exercise, &source))?;
    let run = program.run(scheme.reference.expected.seed)?;
    let mut graded = Graded::new(exercise, &scheme.reference, &source, run);
    for other in &scheme.confirmations {
        graded.confirm(other, |seed| program.run(seed))?;
    }
    rule_out_stale_references(&graded)?;

    let mut lines = Vec::new();
    for finding in &graded.findings {
        lines.push(format!("{}: {}", finding.verdict, finding.message));
    }
    // A reason says why points were lost, so a pass has none.
    if !graded.is_fixed() {
        lines.extend(graded.notes.clone());
    }
    for line in graded.run.compiler_message().unwrap_or_default().lines().take(MESSAGE_LINES) {
        lines.push(line.chars().take(200).collect());
    }
    Ok(Judgement { verdict: graded.verdict(), reason: lines.join("\n") })
}

fn student(hand_in: &HandIn, exercises: &[Exercise], judgements: &Judgements) -> Student {
    Student {
        name: hand_in.student.clone(),
        problem: hand_in.problem.clone(),
        exercises: exercises
            .iter()
            .map(|exercise| mark_of(hand_in, exercise, judgements))
            .collect(),
    }
}

fn mark_of(hand_in: &HandIn, exercise: &Exercise, judgements: &Judgements) -> Mark {
    let possible = exercise.manifest.points.0;
    let zero = |status, reason: &str| Mark {
        name: exercise.slug.clone(),
        status,
        track: None,
        verdict: None,
        points: Some(0.0),
        possible,
        reason: reason.to_owned(),
    };
    let of_one = |work: &Result<Found, String>| {
        let found = match work {
            Ok(found) => found,
            Err(problem) => return zero(Status::Refused, problem),
        };
        let track = Some(found.language.name);
        match &judgements[&key(&exercise.slug, found)] {
            Ok(Judgement { verdict, reason }) => Mark {
                track,
                verdict: Some(*verdict),
                points: Some(if *verdict == Verdict::Fixed { possible } else { 0.0 }),
                ..zero(Status::Marked, reason)
            },
            Err(error) => {
                let reason = format!("NOT MARKED, because the grader failed: {error}");
                Mark { track, points: None, ..zero(Status::GraderFailed, &reason) }
            }
        }
    };
    // A fix on either track counts, so one that could not be marked comes before one that failed.
    let marks = hand_in.found.get(&exercise.slug).into_iter().flatten().map(of_one);
    let best = marks.min_by_key(|mark| match mark.status {
        _ if mark.verdict == Some(Verdict::Fixed) => 0,
        Status::GraderFailed => 1,
        Status::Refused => 2,
        _ => 3,
    });
    best.unwrap_or_else(|| {
        zero(Status::Missing, hand_in.problem.as_deref().unwrap_or("not handed in"))
    })
}
