//! Proves that exercises are sound, as they are stored.

use super::{new_exercise, soundness};
use crate::course::attempts::{self, Attempt};
use crate::course::words::command;
use crate::course::{Exercise, PYTORCH, Reference, Tolerance, Workbook, table};
use crate::judge::{Graded, Standard};
use crate::render::book;
use crate::run::{Job, Program, Runner};
use analysis::findings::Verdict;
use anyhow::Result;
use files::shown;

/// An exercise with all that is stored about it.
pub struct Subject {
    pub exercise: Exercise,
    reference: Reference,
    pub attempts: Vec<Attempt>,
}

impl Subject {
    pub fn load(exercise: Exercise, with_attempts: bool) -> Result<Self> {
        let has_attempts = exercise.attempts_file()?.exists();
        let reference = Reference::load(&exercise)?;
        // Attempts are written for the starter as it now is. While that is not the recorded one,
        // they can be neither applied to the old text nor judged by the old references.
        let is_recorded = exercise.source()? == exercise.starter()?;
        let can_be_tried = has_attempts && with_attempts && is_recorded;
        let attempts = if can_be_tried { attempts::load(&exercise)? } else { Vec::new() };
        Ok(Self { exercise, reference, attempts })
    }

    pub fn has_costs(&self) -> bool {
        self.reference.costs.is_some()
    }

    pub fn is_the_template(&self) -> bool {
        new_exercise::has_the_templates_program(&self.exercise)
    }

    /// One for its starter and solution, and one for each attempt.
    pub fn jobs(&self) -> usize {
        1 + self.attempts.len()
    }
}

/// For each subject, all that is wrong with it. A problem's first line is a sentence or two.
pub fn problems(
    workbook: &Workbook,
    runner: &Runner,
    subjects: &[Subject],
) -> Result<Vec<Vec<String>>> {
    let mut jobs = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        jobs.push((index, None));
        jobs.extend(subject.attempts.iter().map(|attempt| (index, Some(attempt))));
    }
    let found = runner.each("Verifying", &jobs, |&(index, attempt)| match attempt {
        None => program_problems(runner, &subjects[index]),
        Some(attempt) => attempt_problem(runner, &subjects[index], attempt).map(Vec::from_iter),
    })?;

    let mut problems: Vec<_> =
        subjects.iter().map(|subject| missing_parts(workbook, &subject.exercise)).collect();
    for ((index, _), found) in jobs.into_iter().zip(found) {
        problems[index].extend(found);
    }
    Ok(problems)
}

/// What is wrong with the starter, the solution and their references.
fn program_problems(runner: &Runner, subject: &Subject) -> Result<Vec<String>> {
    let Subject { exercise, reference, .. } = subject;
    let standard = Standard { reference, manifest: &exercise.manifest };
    let starter = exercise.starter()?;
    let solution = exercise.solution_source()?;
    let mut buggy_program = Program::new(runner, Job::new(exercise, &starter))?;
    let mut fixed_program = Program::new(runner, Job::new(exercise, &solution))?;
    let buggy = buggy_program.run(reference.expected.seed)?;
    let fixed = fixed_program.run(reference.expected.seed)?;
    let bless = command(&format!("bless {}", exercise.slug));

    let mut problems = Vec::new();
    if exercise.source()? != starter {
        let folder = exercise.language.source_folder;
        let reset = command(&format!("reset {}", exercise.slug));
        problems.push(format!(
            "{folder}/ is not the recorded starter, so no attempt was tried. Record it with `{bless}`, or undo it with `{reset}`."
        ));
    }
    problems.extend(soundness::starter(&buggy, standard, exercise.language).err());
    if let Some(finding) = fixed.outcome.finding() {
        problems.push(format!("The solution does not pass. {}", finding.message));
        return Ok(problems);
    }
    problems.extend(soundness::solution(&fixed, standard).err());
    if !runner.gives_the_stored_bytes() {
        return Ok(problems);
    }

    let seed = reference.second.seed;
    let second = soundness::expected_of(seed, &buggy_program.run(seed)?, &fixed_program.run(seed)?);
    let stated = exercise.manifest.tolerance;
    let fresh = soundness::reference_of(&buggy, &fixed, second);
    for (name, is_current) in [
        ("buggy.snap", table::same(&fresh.buggy, &reference.buggy)),
        ("fixed.snap", table::same(&fresh.fixed, &reference.fixed)),
        ("results.toml", soundness::results_hold(reference, &fresh, &exercise.manifest)),
        ("costs.toml", reference.costs.is_none() || reference.costs == fresh.costs),
        ("evidence.toml", soundness::evidence_holds(reference, &fresh, stated)),
    ] {
        if !is_current {
            problems.push(format!(
                "{name} is not what the program now gives. If the change is meant, run `{bless}`."
            ));
        }
    }
    Ok(problems)
}

fn attempt_problem(
    runner: &Runner,
    subject: &Subject,
    attempt: &Attempt,
) -> Result<Option<String>> {
    let Subject { exercise, reference, .. } = subject;
    let mut program = Program::new(runner, Job::new(exercise, &attempt.source))?;
    let run = program.run(reference.expected.seed)?;
    let mut graded = Graded::new(exercise, reference, &attempt.source, run);
    graded.confirm(&reference.second, |seed| program.run(seed))?;
    if graded.verdict() == attempt.verdict {
        return Ok(None);
    }
    let reason = graded.findings.first().map_or("", |finding| &finding.message);
    let details = graded.run.compiler_message().unwrap_or_default();
    Ok(Some(format!(
        "The attempt {:?} should be {}, but is {}. {reason}\n{details}",
        attempt.name,
        attempt.verdict,
        graded.verdict()
    )))
}

fn missing_parts(workbook: &Workbook, exercise: &Exercise) -> Vec<String> {
    let page = workbook.root.join(book::page_path(&exercise.slug));
    let in_solution = [exercise.explanation_file(), exercise.attempts_file()].into_iter().flatten();
    let missing = in_solution.chain([page.clone()]).filter(|path| !path.is_file());
    let mut problems: Vec<_> =
        missing.map(|path| format!("{} is missing.", shown(&path))).collect();
    if exercise.hints().len() < 3 {
        problems.push("exercise.toml needs three hints, from gentle to explicit.".to_owned());
    }
    let unwritten = new_exercise::prose_of_the_template(workbook, exercise);
    if !unwritten.is_empty() && !new_exercise::has_the_templates_program(exercise) {
        problems.push(format!(
            "The program is your own, but these still describe the one that `new` wrote: {}. Rewrite them.",
            unwritten.join(", ")
        ));
    }
    let shares_its_hints = exercise.versions().len() > 1 && exercise.manifest.pytorch.is_none();
    if *exercise.language == PYTORCH && shares_its_hints {
        problems.push(
            "exercise.toml needs a `[pytorch]` table, with hints that speak of Python.".to_owned(),
        );
    }
    // A wider tolerance lets more through, so the exercise has to show what it still stops.
    let refuses = |attempt: &Attempt| attempt.verdict == Verdict::WrongResults;
    if exercise.manifest.tolerance != Tolerance::default()
        && attempts::load(exercise).is_ok_and(|attempts| !attempts.iter().any(refuses))
    {
        problems.push("An exercise with its own `[tolerance]` needs an attempt that does less work, and is `wrong_results`.".to_owned());
    }
    if files::read_text(&page).is_ok_and(|text| book::without_answers(&text).is_none()) {
        problems.push(format!(
            "{} must keep its answer between `<!-- answer -->` and `<!-- /answer -->`.",
            shown(&page)
        ));
    }
    problems
}
