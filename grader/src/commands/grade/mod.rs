//! `grade`: marks hand-ins with the instructor's engine, references and solutions, and a fresh seed.

mod hand_in;
mod journal;
mod marks;

use crate::cli::{Arguments, MarksFormat, Options};
use crate::judge::{self, Graded, Verdict};
use crate::reference::Reference;
use crate::run::{Job, Runner, Sandbox};
use crate::source::Source;
use crate::workbook::{Exercise, Workbook};
use crate::{files, parallel, ui};
use anyhow::{Result, bail, ensure};
use hand_in::{Found, HandIn};
use journal::{Journal, Judgement};
use marks::{Mark, Marks, Status, Student};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

/// How much of the compiler's message goes into a reason.
const MESSAGE_LINES: usize = 20;

/// By exercise and source, since identical sources are graded once.
type Judgements = HashMap<String, Result<Judgement, String>>;

fn key(slug: &str, found: &Found) -> String {
    format!("{slug} {}", found.digest)
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let (dirs, wrap) = (arguments.list::<PathBuf>("dir"), arguments.optional::<String>("wrap"));
    let format = arguments.optional("format");
    if format == Some(MarksFormat::Gradescope) && dirs.len() > 1 {
        bail!(
            "Gradescope's results.json is about one student. Name one folder, or use `--format json`."
        );
    }
    if let Some(absent) = dirs.iter().find(|dir| dir.symlink_metadata().is_err()) {
        bail!(
            "there is no hand-in {}. Name a folder for each student; `--only` takes commas, as in `--only 1,2`.",
            files::shown(absent)
        );
    }
    let exercises = workbook.select(&arguments.list("only"))?;
    let references = exercises.iter().map(Reference::load).collect::<Result<Vec<_>>>()?;
    let solutions = exercises.iter().map(Exercise::solution_source).collect::<Result<Vec<_>>>()?;
    let hand_ins: Vec<_> = dirs.iter().map(|dir| HandIn::read(dir, workbook, &exercises)).collect();
    let mut runner = Runner::new(workbook, options)?.shared_by(hand_ins.len() * exercises.len());
    runner.sandbox = Some(Sandbox::new(wrap.as_deref())?);

    // A journal is picked up only by the same marking: the same class, rules and solutions.
    let mut identity: Vec<_> =
        dirs.iter().map(|dir| format!("{:?}", std::path::absolute(dir).ok())).collect();
    for ((exercise, reference), solution) in exercises.iter().zip(&references).zip(&solutions) {
        identity.push(format!(
            "{} {:?} {reference:?} {:?}",
            runner.key(Job::new(exercise, solution)),
            exercise.manifest,
            wrap
        ));
    }
    let name = format!("{}.jsonl", &files::digest(identity.iter().map(String::as_bytes))[..16]);
    let journal = Journal::open(
        workbook.state_folder().join("marking").join(name),
        arguments.optional("seed"),
    )?;
    let seed = journal.seed;
    ui::note(&format!("Marking with seed {seed}. To mark again with it, add `--seed {seed}`."));

    let judgements = judge_all(&runner, &journal, &hand_ins, &exercises, &references, &solutions)?;
    let students =
        hand_ins.iter().map(|hand_in| student(hand_in, &exercises, &judgements)).collect();
    let marks = Marks { seed, device: runner.device, students };
    write(&marks, format, arguments.optional("out"))?;
    let mut names = HashSet::new();
    for student in &marks.students {
        if !names.insert(&student.name) {
            ui::warn(&format!(
                "two hand-ins are named {}; their rows are in the order given",
                student.name
            ));
        }
        let refused = student
            .exercises
            .iter()
            .filter(|mark| mark.status == Status::Refused)
            .map(|mark| &mark.reason);
        student
            .problem
            .iter()
            .chain(refused)
            .for_each(|problem| ui::warn(&format!("{}: {problem}", student.name)));
    }
    if let Some(error) = judgements.values().find_map(|judgement| judgement.as_ref().err()) {
        bail!(
            "some marks are left empty, because the grader failed: {error}\nMend that, and run the same command to finish."
        );
    }
    journal.close();
    Ok(true)
}

fn judge_all(
    runner: &Runner,
    journal: &Journal,
    hand_ins: &[HandIn],
    exercises: &[Exercise],
    references: &[Reference],
    solutions: &[Source],
) -> Result<Judgements> {
    let mut waiting = BTreeMap::new();
    for hand_in in hand_ins {
        for (index, exercise) in exercises.iter().enumerate() {
            let found = hand_in.found.get(&exercise.slug).and_then(|found| found.as_ref().ok());
            waiting.extend(found.map(|found| (key(&exercise.slug, found), (index, found))));
        }
    }
    let all = waiting.len();
    waiting.retain(|key, _| !journal.earlier.contains_key(key));
    if waiting.len() < all {
        ui::note(&format!(
            "Resuming: {} of {all} sources were marked before the interruption.",
            all - waiting.len()
        ));
    }

    // The expected results come from running the solutions now, so copied numbers earn nothing.
    let needed: Vec<_> = (0..exercises.len())
        .filter(|index| waiting.values().any(|(own, _)| own == index))
        .collect();
    let fresh = parallel::map("Solutions", &needed, runner.jobs(), |&index| {
        let reference = reseeded(
            runner,
            &exercises[index],
            &references[index],
            &solutions[index],
            journal.seed,
        );
        Ok((index, reference?))
    })?;
    let fresh = HashMap::<_, _>::from_iter(fresh);

    let waiting = Vec::from_iter(waiting);
    let judged = parallel::map("Marking", &waiting, runner.jobs(), |(key, (index, found))| {
        let judgement = judge_one(runner, &exercises[*index], &fresh[index], found, journal.seed);
        let judgement =
            judgement.and_then(|judgement| journal.add(key, &judgement).map(|()| judgement));
        Ok((key.clone(), judgement.map_err(|error| format!("{error:#}"))))
    })?;
    Ok(journal
        .earlier
        .iter()
        .map(|(key, judgement)| (key.clone(), Ok(judgement.clone())))
        .chain(judged)
        .collect())
}

/// The references, with the results that the solution gives for this seed.
fn reseeded(
    runner: &Runner,
    exercise: &Exercise,
    recorded: &Reference,
    solution: &Source,
    seed: u64,
) -> Result<Reference> {
    // With the recorded seed too: a solution changed since `bless` would fail every right answer.
    let [usual, fresh] =
        runner.run_with_seeds(Job::new(exercise, solution), [record::DEFAULT_SEED, seed])?;
    let reference = Reference { training: fresh.training.clone(), ..recorded.clone() };
    for (run, against) in [(&usual, recorded), (&fresh, &reference)] {
        if let Some(finding) = judge::findings(run, against, &exercise.manifest).first() {
            bail!(
                "nobody was marked, because the solution to {} does not pass here. {}\n{}\nRun `{}`, and check `--wrap` and the limits.",
                exercise.slug,
                finding.message,
                run.output.trim_end(),
                ui::command("verify")
            );
        }
    }
    Ok(reference)
}

fn judge_one(
    runner: &Runner,
    exercise: &Exercise,
    reference: &Reference,
    found: &Found,
    seed: u64,
) -> Result<Judgement> {
    let source = Source::read_without_links(&found.folder)?;
    ensure!(
        source.digest() == found.digest,
        "{} changed during the marking",
        files::shown(&found.folder)
    );
    let graded = Graded::new(
        exercise,
        reference,
        &source,
        runner.run(Job { seed, ..Job::new(exercise, &source) })?,
    );
    let mut lines: Vec<_> = graded
        .findings
        .iter()
        .map(|finding| format!("{}: {}", finding.verdict, finding.message))
        .collect();
    if let Some(message) = graded.run.compiler_message() {
        lines.extend(
            message.lines().take(MESSAGE_LINES).map(|line| line.chars().take(200).collect()),
        );
    }
    Ok(Judgement { verdict: graded.verdict(), reason: lines.join("\n") })
}

fn student(hand_in: &HandIn, exercises: &[Exercise], judgements: &Judgements) -> Student {
    let mark = |exercise: &Exercise| {
        let (name, possible) = (exercise.slug.clone(), exercise.manifest.points.0);
        let (status, verdict, points, reason) = match hand_in.found.get(&name) {
            None => (
                Status::Missing,
                None,
                Some(0.0),
                hand_in.problem.clone().unwrap_or("not handed in".to_owned()),
            ),
            Some(Err(problem)) => (Status::Refused, None, Some(0.0), problem.clone()),
            Some(Ok(found)) => match &judgements[&key(&name, found)] {
                Err(error) => (
                    Status::GraderFailed,
                    None,
                    None,
                    format!("NOT MARKED, because the grader failed: {error}"),
                ),
                Ok(Judgement { verdict, reason }) => (
                    Status::Marked,
                    Some(*verdict),
                    Some(if *verdict == Verdict::Fixed { possible } else { 0.0 }),
                    reason.clone(),
                ),
            },
        };
        Mark { name, status, verdict, points, possible, reason }
    };
    Student {
        name: hand_in.student.clone(),
        problem: hand_in.problem.clone(),
        exercises: exercises.iter().map(mark).collect(),
    }
}

fn write(marks: &Marks, format: Option<MarksFormat>, out: Option<PathBuf>) -> Result<()> {
    let by_ending = match out.as_ref().and_then(|path| path.extension()?.to_str()) {
        Some("json") => MarksFormat::Json,
        Some("xml") => MarksFormat::Junit,
        _ => MarksFormat::Csv,
    };
    let text = match format.unwrap_or(by_ending) {
        // Without the byte-order mark, Excel reads a file's accents wrongly.
        MarksFormat::Csv if out.is_some() => format!("\u{feff}{}", marks.csv()?),
        MarksFormat::Csv => marks.csv()?,
        MarksFormat::Json => marks.json(),
        MarksFormat::Junit => marks.junit(),
        MarksFormat::Gradescope => marks.gradescope(),
    };
    match &out {
        Some(path) => {
            files::write(path, text).map(|()| ui::note(&format!("Wrote {}.", files::shown(path))))
        }
        None => ui::print_raw(text.as_bytes()),
    }
}
