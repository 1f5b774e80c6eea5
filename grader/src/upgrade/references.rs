//! Records again the references that an earlier engine recorded.

use crate::class::bless;
use crate::course::backup::Backup;
use crate::course::{Exercise, LANGUAGES, Reference, Workbook};
use crate::run::{Job, Options, Program, Runner};
use anyhow::{Context, Result, anyhow};

pub struct Renewal {
    pub exercise: Exercise,
    /// Perhaps with a warning; or else why the references are as they were.
    pub outcome: Result<Option<String>>,
}

pub fn outdated(workbook: &Workbook) -> Vec<Exercise> {
    let versions = workbook.readable_exercises().into_iter().flat_map(|it| it.versions());
    versions.filter(Reference::is_outdated).collect()
}

/// One exercise that fails does not stop the others, and nor does a track whose tools are missing.
pub fn renew_all(workbook: &Workbook, options: &Options, backup: &Backup) -> Result<Vec<Renewal>> {
    let mut renewals = Vec::new();
    for language in LANGUAGES {
        let mut exercises = outdated(workbook);
        exercises.retain(|exercise| exercise.language == language);
        if exercises.is_empty() {
            continue;
        }
        let outcomes = match Runner::new(&workbook.in_language(language), options) {
            Ok(runner) => {
                let runner = runner.shared_by(exercises.len());
                runner.each("Recording", &exercises, |it| Ok(renew(&runner, it, backup)))?
            }
            Err(error) => exercises.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
        };
        let both = exercises.into_iter().zip(outcomes);
        renewals.extend(both.map(|(exercise, outcome)| Renewal { exercise, outcome }));
    }
    Ok(renewals)
}

fn renew(runner: &Runner, exercise: &Exercise, backup: &Backup) -> Result<Option<String>> {
    // Unlike `bless`, this never looks at the source folder, which may hold a student's work.
    let starter = exercise.starter()?;
    let solution = exercise.solution_source()?;
    let mut buggy = Program::new(runner, Job::new(exercise, &starter))?;
    let mut fixed = Program::new(runner, Job::new(exercise, &solution))?;
    let mut reference =
        bless::first_reference(exercise, &mut buggy, &mut fixed)?.map_err(anyhow::Error::msg)?;
    // `bless` refuses a result that no seed moves. But an exercise that is in use must stay usable.
    let mut warning = None;
    match bless::second_seed(exercise, &reference, &mut buggy, &mut fixed)? {
        Ok(second) => reference.second = second,
        Err(why) => warning = Some(why),
    }

    let folder =
        format!("exercises/{}/{}", exercise.folder_name(), exercise.language.reference_folder);
    for (file, text) in reference.to_files()? {
        backup
            .copy_in(&format!("{folder}/{file}"))
            .context("the references cannot be backed up")?;
        files::write(&exercise.reference_folder().join(file), text)?;
    }
    Ok(warning)
}
