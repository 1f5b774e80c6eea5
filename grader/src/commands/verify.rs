//! `verify`: proves that the workbook is sound.

use super::bless;
use crate::attempts::{self, Attempt};
use crate::cli::Options;
use crate::files::{self, shown};
use crate::judge::{self, Graded};
use crate::reference::Reference;
use crate::run::{Job, Runner};
use crate::source::Source;
use crate::ui::{self, Tone};
use crate::workbook::{Exercise, Workbook};
use crate::{book, parallel};
use anyhow::Result;

struct Subject {
    exercise: Exercise,
    reference: Reference,
    attempts: Vec<Attempt>,
}

pub fn run(
    workbook: &Workbook,
    options: &Options,
    names: &[String],
    no_attempts: bool,
) -> Result<bool> {
    let load = |exercise: Exercise| {
        let has_attempts = exercise.solution_folder()?.join("attempts.toml").exists();
        let reference = Reference::load(&exercise)?;
        let attempts =
            if has_attempts && !no_attempts { attempts::load(&exercise)? } else { Vec::new() };
        Ok(Subject { exercise, reference, attempts })
    };
    let subjects = workbook.select(names)?.into_iter().map(load).collect::<Result<Vec<_>>>()?;
    // One job for an exercise's starter and solution, and one for each attempt.
    let attempts_of =
        |index: usize| [None].into_iter().chain(subjects[index].attempts.iter().map(Some));
    let jobs: Vec<_> = (0..subjects.len())
        .flat_map(|index| attempts_of(index).map(move |attempt| (index, attempt)))
        .collect();
    let runner = Runner::new(workbook, options)?.shared_by(jobs.len());
    let found =
        parallel::map("Verifying", &jobs, runner.jobs(), |&(index, attempt)| match attempt {
            None => programs(&runner, &subjects[index]),
            Some(attempt) => {
                attempt_problem(&runner, &subjects[index], attempt).map(Vec::from_iter)
            }
        })?;

    let mut problems: Vec<_> =
        subjects.iter().map(|subject| missing_parts(workbook, &subject.exercise)).collect();
    jobs.iter().zip(found).for_each(|((index, _), found)| problems[*index].extend(found));
    let mut lines = Vec::new();
    for (Subject { exercise, attempts, .. }, problems) in subjects.iter().zip(&problems) {
        if problems.is_empty() {
            let attempts = ui::count(attempts.len(), "attempt");
            lines.push(Tone::Good.line(format!(
                "✓ {}: the starter fails, the solution passes, {attempts} as stated",
                exercise.label()
            )));
            continue;
        }
        lines.push(Tone::Bad.line(format!("✗ {}", exercise.label())));
        for problem in problems {
            let (first, rest) = problem.split_once('\n').unwrap_or((problem, ""));
            lines.extend(Tone::Plain.wrapped("  - ", first, ui::WIDTH));
            lines.extend(ui::verdict::excerpt(rest, 30));
        }
    }
    let sound = problems.iter().filter(|problems| problems.is_empty()).count();
    lines.push(Tone::Heading.line(format!(
        "{sound} of {} sound on {}",
        subjects.len(),
        runner.device
    )));
    ui::print(&lines)?;
    Ok(sound == subjects.len())
}

/// What is wrong with the starter, the solution and their references.
fn programs(runner: &Runner, Subject { exercise, reference, .. }: &Subject) -> Result<Vec<String>> {
    let (starter, manifest) = (exercise.starter()?, &exercise.manifest);
    let buggy = runner.run(Job::new(exercise, &starter))?;
    let fixed = runner.run(Job::new(exercise, &exercise.solution_source()?))?;
    let bless = format!("`{}`", ui::command(&format!("bless {}", exercise.slug)));

    let mut problems = Vec::new();
    if Source::read(&exercise.src())? != starter {
        let reset = ui::command(&format!("reset {}", exercise.slug));
        problems.push(format!(
            "src/ is not the recorded starter. Record it with {bless}, or undo it with `{reset}`."
        ));
    }
    problems.extend(bless::sound_starter(&buggy, reference, manifest).err());
    if let Some(finding) = judge::unfinished(&fixed.outcome) {
        problems.push(format!("The solution does not pass. {}", finding.message));
        return Ok(problems);
    }
    problems.extend(bless::sound_solution(&fixed, reference, manifest).err());
    let fresh = Reference { buggy: buggy.curve, fixed: fixed.curve, training: fixed.training };
    let current = [
        ("buggy.snap", fresh.buggy.to_table() == reference.buggy.to_table()),
        ("fixed.snap", fresh.fixed.to_table() == reference.fixed.to_table()),
        ("results.toml", bless::results_hold(reference, &fresh)),
    ];
    let stale = current.into_iter().filter(|(_, current)| !current);
    problems.extend(stale.map(|(name, _)| {
        format!("{name} is not what the program now gives. If the change is meant, run {bless}.")
    }));
    Ok(problems)
}

fn attempt_problem(
    runner: &Runner,
    subject: &Subject,
    attempt: &Attempt,
) -> Result<Option<String>> {
    let Subject { exercise, reference, .. } = subject;
    let graded = Graded::new(
        exercise,
        reference,
        &attempt.source,
        runner.run(Job::new(exercise, &attempt.source))?,
    );
    let reason =
        graded.findings.first().map(|finding| finding.message.as_str()).unwrap_or_default();
    let details = graded.run.compiler_message().unwrap_or_default();
    let problem = format!(
        "The attempt {:?} should be {}, but is {}. {reason}\n{details}",
        attempt.name,
        attempt.verdict,
        graded.verdict()
    );
    Ok((graded.verdict() != attempt.verdict).then_some(problem))
}

fn missing_parts(workbook: &Workbook, exercise: &Exercise) -> Vec<String> {
    let page = workbook.root.join(book::page_path(&exercise.slug));
    let in_solution = ["explanation.md", "attempts.toml"]
        .into_iter()
        .filter_map(|name| Some(exercise.solution.as_ref()?.join(name)));
    let missing = in_solution.chain([page.clone()]).filter(|path| !path.is_file());
    let mut problems: Vec<_> =
        missing.map(|path| format!("{} is missing.", shown(&path))).collect();
    if exercise.manifest.hints.0.len() < 3 {
        problems.push("exercise.toml needs three hints, from gentle to explicit.".to_owned());
    }
    if files::read_text(&page).is_ok_and(|text| book::without_answers(&text).is_none()) {
        problems.push(format!(
            "{} must keep its answer between `<!-- answer -->` and `<!-- /answer -->`.",
            shown(&page)
        ));
    }
    problems
}
