//! Records an exercise's references, if it is fit to have them.

use super::soundness;
use crate::course::{Exercise, Expected, Reference, Source, Workbook, backup};
use crate::judge::{Run, Standard, training};
use crate::run::{Job, Program, Runner};
use anyhow::Result;
use std::path::PathBuf;

pub enum Recording {
    Fit {
        starter: Source,
        reference: Box<Reference>,
    },
    /// With the reason, whose first line is a sentence or two.
    Refused(String),
}

/// A change to the `reference/` folder.
pub enum Change {
    /// With the backup of the one before, if there was one.
    Starter {
        kept: Option<PathBuf>,
    },
    File {
        name: &'static str,
        old: Option<String>,
        new: String,
    },
}

/// Runs the starter and the solution, and stores nothing.
pub fn record(runner: &Runner, exercise: &Exercise) -> Result<Recording> {
    let starter = exercise.source()?;
    let solution = exercise.solution_source()?;
    let mut buggy = Program::new(runner, Job::new(exercise, &starter))?;
    let mut fixed = Program::new(runner, Job::new(exercise, &solution))?;
    Ok(match sound_reference(exercise, &mut buggy, &mut fixed)? {
        Ok(reference) => {
            Recording::Fit { starter: starter.clone(), reference: Box::new(reference) }
        }
        Err(why) => Recording::Refused(why),
    })
}

/// The inner error is the exercise's, and the outer one the grader's.
pub(super) fn sound_reference(
    exercise: &Exercise,
    starter: &mut Program<'_>,
    solution: &mut Program<'_>,
) -> Result<Result<Reference, String>> {
    let reference = match first_reference(exercise, starter, solution)? {
        Ok(reference) => reference,
        refusal => return Ok(refusal),
    };
    let second = second_seed(exercise, &reference, starter, solution)?;
    Ok(second.map(|second| Reference { second, ..reference }))
}

/// The references of a sound exercise, with the last of [`soundness::SEEDS`] as their second seed.
pub fn first_reference(
    exercise: &Exercise,
    starter: &mut Program<'_>,
    solution: &mut Program<'_>,
) -> Result<Result<Reference, String>> {
    let with_each_seed = |program: &mut Program<'_>| {
        soundness::SEEDS.iter().map(|&seed| program.run(seed)).collect::<Result<Vec<_>>>()
    };
    let buggy = with_each_seed(starter)?;
    let fixed = with_each_seed(solution)?;
    let last = soundness::SEEDS.len() - 1;
    let second = soundness::expected_of(soundness::SEEDS[last], &buggy[last], &fixed[last]);
    let reference = soundness::reference_of(&buggy[0], &fixed[0], second);
    Ok(check(exercise, &reference, &buggy, &fixed).map(|()| reference))
}

/// The first seed for which every result is clearly another, or why there is none.
pub fn second_seed(
    exercise: &Exercise,
    reference: &Reference,
    starter: &mut Program<'_>,
    solution: &mut Program<'_>,
) -> Result<Result<Expected, String>> {
    let first = &reference.expected.training;
    let stated = exercise.manifest.tolerance;
    let mut tried = Vec::new();
    for seed in 1..=soundness::LAST_SEED {
        let run = solution.run(seed)?;
        if run.outcome.finding().is_none()
            && training::alike_results(first, &run.record.training, stated).is_empty()
        {
            return Ok(Ok(soundness::expected_of(seed, &starter.run(seed)?, &run)));
        }
        tried.push(run);
    }
    Ok(Err(soundness::no_second_seed(first, &tried, stated)))
}

fn check(
    exercise: &Exercise,
    reference: &Reference,
    buggy: &[Run],
    fixed: &[Run],
) -> Result<(), String> {
    soundness::steady("starter", buggy, true)?;
    soundness::steady("solution", fixed, false)?;
    let standard = Standard { reference, manifest: &exercise.manifest };
    soundness::solution(&fixed[0], standard)?;
    soundness::starter(&buggy[0], standard, exercise.language)
}

/// Writes what differs from the stored references.
pub fn store(
    workbook: &Workbook,
    exercise: &Exercise,
    starter: &Source,
    reference: &Reference,
) -> Result<Vec<Change>> {
    let stored = Reference::load(exercise).ok();
    let stated = exercise.manifest.tolerance;
    let holds = |name: &str| match (name, &stored) {
        ("results.toml", Some(stored)) => {
            soundness::results_hold(stored, reference, &exercise.manifest)
        }
        ("evidence.toml", Some(stored)) => soundness::evidence_holds(stored, reference, stated),
        _ => false,
    };
    let mut changes = Vec::new();

    let folder = exercise.starter_folder();
    let old_starter = Source::read(exercise.language, &folder)?;
    if old_starter != *starter {
        let mut kept = None;
        if !old_starter.files.is_empty() {
            kept = Some(backup::keep(workbook, &exercise.slug, &folder)?);
        }
        starter.install(&folder)?;
        changes.push(Change::Starter { kept });
    }

    for (name, new) in reference.to_files()? {
        let path = exercise.reference_folder().join(name);
        let old = files::read_text(&path).ok();
        let is_current = old.as_ref() == Some(&new) || holds(name);
        if !is_current {
            files::write(&path, &new)?;
            changes.push(Change::File { name, old, new });
        }
    }
    Ok(changes)
}
