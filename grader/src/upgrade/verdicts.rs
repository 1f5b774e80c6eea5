//! Keeps a student's progress. A stored verdict is of a program and its references, so new
//! references would turn it into `changed`. Those programs are judged again.

use crate::course::backup::Backup;
use crate::course::{Exercise, LANGUAGES, Progress, Status, Workbook};
use crate::run::{Options, Reuse, Runner, Task};
use anyhow::Result;
use std::collections::BTreeMap;

/// For each track, the slugs of the exercises that have a verdict.
pub fn judged(workbook: &Workbook) -> Result<BTreeMap<String, Vec<String>>> {
    let mut judged = BTreeMap::new();
    for language in LANGUAGES {
        let is_judged = |status| matches!(status, Status::Judged(_));
        let exercises = with_status(&workbook.in_language(language), is_judged)?;
        judged.insert(language.name.to_owned(), exercises.into_iter().map(|it| it.slug).collect());
    }
    Ok(judged)
}

/// Judges those of the workbook's track that have lost their verdict. Returns how many there were.
pub fn restore(
    workbook: &Workbook,
    options: &Options,
    judged: &[String],
    backup: &Backup,
) -> Result<usize> {
    let mut exercises = with_status(workbook, |status| status == Status::Changed)?;
    exercises.retain(|exercise| judged.contains(&exercise.slug));
    // One whose references could not be renewed has been reported already.
    let tasks = Vec::from_iter(exercises.into_iter().filter_map(|it| Task::new(it, None).ok()));
    if !tasks.is_empty() {
        backup.copy_in(&Progress::file_name(workbook.language))?;
        let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
        runner.each("Checking", &tasks, |task| task.grade(&runner, Reuse::No).map(drop))?;
    }
    Ok(tasks.len())
}

fn with_status(workbook: &Workbook, is_wanted: fn(Status) -> bool) -> Result<Vec<Exercise>> {
    let progress = Progress::load(workbook)?;
    let mut exercises = workbook.readable_exercises();
    exercises.retain(|it| it.language == workbook.language && is_wanted(progress.status(it)));
    Ok(exercises)
}
