//! `verify`: proves that the workbook is sound.

use crate::class::draw::{self, Runners};
use crate::class::verify::{self, Subject};
use crate::course::words::command;
use crate::course::{Workbook, case};
use crate::run::{Options, Runner};
use analysis::render::{Line, Tone, WIDTH, count, excerpt};
use anyhow::Result;
use profiler::commands::console;

pub fn run(
    workbook: &Workbook,
    options: &Options,
    names: &[String],
    with_attempts: bool,
) -> Result<bool> {
    let mut subjects = Vec::new();
    for exercise in workbook.select(names)? {
        subjects.push(Subject::load(exercise, with_attempts)?);
    }
    let runner =
        Runner::new(workbook, options)?.shared_by(subjects.iter().map(Subject::jobs).sum());
    let problems = verify::problems(workbook, &runner, &subjects)?;

    let mut lines = Vec::new();
    for (subject, problems) in subjects.iter().zip(&problems) {
        lines.extend(summary(subject, problems));
    }
    if !runner.gives_the_stored_bytes() {
        let note = "Only the verdicts were checked. Whether the references are current shows only with the PyTorch of `setup pytorch`.";
        lines.extend(Tone::Plain.wrapped("· ", note, WIDTH));
    }
    let sound = problems.iter().filter(|problems| problems.is_empty()).count();
    lines.push(Tone::Heading.line(format!(
        "{sound} of {} sound on {}",
        subjects.len(),
        runner.device
    )));
    console::print(&lines)?;
    Ok(sound == subjects.len())
}

fn summary(subject: &Subject, problems: &[String]) -> Vec<Line> {
    let label = subject.exercise.label();
    if problems.is_empty() {
        let attempts = count(subject.attempts.len(), "attempt");
        let text =
            format!("✓ {label}: the starter fails, the solution passes, {attempts} as stated");
        let mut lines = vec![Tone::Good.line(text)];
        if subject.is_the_template() {
            let note = "It is still the exercise that `new` wrote. Once its program changes, its prose must too.";
            lines.extend(Tone::Plain.wrapped("  - ", note, WIDTH));
        }
        if !subject.has_costs() {
            let bless = command(&format!("bless {}", subject.exercise.slug));
            let note = format!(
                "Its references have no costs.toml, so a fix may spend what it likes. Record that with `{bless}`."
            );
            lines.extend(Tone::Plain.wrapped("  - ", &note, WIDTH));
        }
        return lines;
    }
    failure(&label, problems)
}

/// `verify --cases`.
pub fn cases(workbook: &Workbook, options: &Options, names: &[String]) -> Result<bool> {
    let cases = case::select(workbook, names)?;
    let runners = Runners::new(workbook, options, &cases, cases.len())?;
    let problems =
        runners.first().each("Verifying", &cases, |case| draw::problems_of(&runners, case))?;

    let mut lines = Vec::new();
    for (case, problems) in cases.iter().zip(&problems) {
        if problems.is_empty() {
            let (name, faults) = (&case.name, count(case.faults.len(), "fault"));
            lines.push(
                Tone::Good.line(format!("✓ {name}: healthy as it is, and {faults} that each fail")),
            );
        } else {
            lines.extend(failure(&case.name, problems));
        }
    }
    let sound = problems.iter().filter(|problems| problems.is_empty()).count();
    lines.push(Tone::Heading.line(format!("{sound} of {} sound", cases.len())));
    console::print(&lines)?;
    Ok(sound == cases.len())
}

fn failure(label: &str, problems: &[String]) -> Vec<Line> {
    let mut lines = vec![Tone::Bad.line(format!("✗ {label}"))];
    for problem in problems {
        let (reason, details) = problem.split_once('\n').unwrap_or((problem, ""));
        lines.extend(Tone::Plain.wrapped("  - ", reason, WIDTH));
        lines.extend(excerpt(details, 30));
    }
    lines
}
