//! Judges one source as a marking does.

use super::Version;
use crate::class::draw::signs::Fault;
use crate::class::journal::Judgement;
use crate::course::words::command_in;
use crate::course::{Exercise, Expected, Reference, Source};
use crate::judge::{self, Graded, Standard, training};
use crate::run::{Job, Program, Runner};
use anyhow::{Result, bail};

/// How much of the compiler's message goes into a reason.
const MESSAGE_LINES: usize = 20;

/// What submissions are held to in this marking.
pub struct Scheme {
    /// For the marking's own seed.
    reference: Reference,
    /// The recorded seeds with which a pass is confirmed.
    confirmations: Vec<Expected>,
}

/// Runs the solution with the marking's seed, and checks that it passes with every seed.
pub fn scheme(runner: &Runner, version: &Version, seed: u64) -> Result<Scheme> {
    let Version { exercise, reference, solution, .. } = version;
    let mut program = Program::new(runner, Job::new(exercise, solution))?;
    let run = program.run(seed)?;
    let done = run.record.work.clone().unwrap_or_default();
    let work = training::common_work(&done, &reference.expected.work);
    let fresh = Expected { seed, training: run.record.training.clone(), work };

    // With the recorded seeds too: a solution changed since `bless` would fail every right answer.
    let mut recorded = vec![reference.expected.clone(), reference.second.clone()];
    let mut runs = Vec::new();
    for expected in &recorded {
        runs.push((program.run(expected.seed)?, expected));
    }
    runs.push((run, &fresh));
    for (run, expected) in &runs {
        let reference = &reference.expecting(expected);
        let standard = Standard { reference, manifest: &exercise.manifest };
        if let Some(finding) = judge::findings(run, Some(standard)).first() {
            let advice = format!(
                "Run `{}`, and check the limits and `--wrap`. A solution that reads a file of yours needs `--no-sandbox`.",
                command_in(exercise.language, "verify")
            );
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

pub fn grade(
    runner: &Runner,
    exercise: &Exercise,
    scheme: &Scheme,
    source: &Source,
) -> Result<Graded> {
    let mut program = Program::new(runner, Job::new(exercise, source))?;
    let run = program.run(scheme.reference.expected.seed)?;
    let mut graded = Graded::new(exercise, &scheme.reference, source, run);
    for other in &scheme.confirmations {
        graded.confirm(other, |seed| program.run(seed))?;
    }
    Ok(graded)
}

/// A run that fails has at least one fault left, whatever their signs say. One that fails for
/// anything but its curve has mended none.
fn mended(graded: &Graded, faults: &[Fault]) -> usize {
    if !graded.findings.iter().all(|finding| finding.verdict.is_about_the_curve()) {
        return 0;
    }
    let gone = faults.iter().filter(|fault| fault.is_mended_in(graded.curve())).count();
    gone.min(faults.len().saturating_sub(1))
}

/// Says how many faults have earned their points, in the place of a share of the excess.
pub fn note_faults(graded: &mut Graded, faults: &[Fault]) {
    if !graded.is_fixed() && !faults.is_empty() {
        graded.notes =
            vec![format!("Mended: {} of {} faults.", mended(graded, faults), faults.len())];
    }
}

pub fn judgement(graded: &Graded, faults: &[Fault]) -> Judgement {
    let mut lines = Vec::new();
    for finding in &graded.findings {
        lines.push(format!("{}: {}", finding.verdict, finding.message));
    }
    // A reason says why points were lost, so a pass has none.
    match lines.first_mut() {
        None => {}
        // A spreadsheet gets only the first line.
        Some(first) if !faults.is_empty() => *first += &format!(" {}", graded.notes.join(" ")),
        Some(_) => lines.extend(graded.notes.clone()),
    }
    for line in graded.run.compiler_message().unwrap_or_default().lines().take(MESSAGE_LINES) {
        lines.push(line.chars().take(200).collect());
    }
    let share = mended(graded, faults) as f64 / faults.len().max(1) as f64;
    Judgement { verdict: graded.verdict(), reason: lines.join("\n"), share }
}
