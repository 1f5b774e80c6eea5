//! `check`: verdicts and curves.

use crate::course::words::command;
use crate::course::{Exercise, Progress, Workbook};
use crate::judge::Graded;
use crate::render::{course, json, verdict};
use crate::run::{Options, Reuse, Runner, Task};
use analysis::render::{Line, Tone, blank};
use anyhow::{Result, bail};
use profiler::commands::console;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The exercises [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Run the solutions in place of your code
    #[arg(long)]
    solutions: bool,
    /// Run this folder in place of one exercise's own
    #[arg(long, value_name = "DIR", conflicts_with = "solutions")]
    source: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let tasks = tasks(workbook, arguments)?;
    let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
    let results = match &tasks[..] {
        [task] if !arguments.json => vec![check_one(task, &runner)?],
        _ => runner.each("Checking", &tasks, |task| task.grade(&runner, Reuse::No))?,
    };
    let all_fixed = results.iter().all(Graded::is_fixed);
    if arguments.json {
        console::print_json(&json::check(&results, runner.device))?;
        return Ok(all_fixed);
    }

    let mut lines = Vec::new();
    if results.len() > 1 {
        for (graded, task) in results.iter().zip(&tasks) {
            lines.extend(verdict::full(graded, &task.folder));
            lines.push(blank());
        }
        lines.extend(course::verdicts(&results));
    }
    let is_own_work = !arguments.solutions && arguments.source.is_none();
    if all_fixed && is_own_work {
        lines.extend([blank(), next_step(workbook)?]);
    }
    console::print(&lines)?;
    Ok(all_fixed)
}

/// The curve is printed as soon as it is there, and the verdict once it is confirmed.
fn check_one(task: &Task, runner: &Runner) -> Result<Graded> {
    let mut has_shown_the_run = false;
    let graded = task.grade_with(runner, Reuse::No, None, |passed| {
        has_shown_the_run = true;
        console::print(&verdict::run(passed, &task.folder))
    })?;
    if !has_shown_the_run {
        console::print(&verdict::run(&graded, &task.folder))?;
    }
    console::print(&verdict::conclusion(&graded, &task.folder))?;
    Ok(graded)
}

fn tasks(workbook: &Workbook, arguments: &Arguments) -> Result<Vec<Task>> {
    let exercises = workbook.select(&arguments.names)?;
    if arguments.source.is_some() && exercises.len() != 1 {
        bail!(
            "`--source` stands in for one exercise. Name it, as in `{}`.",
            command("check 1 --source DIR")
        );
    }
    let mut tasks = Vec::new();
    for exercise in exercises {
        let folder = if arguments.solutions {
            Some(exercise.solution_source_folder()?)
        } else {
            arguments.source.clone()
        };
        tasks.push(Task::new(exercise, folder.as_deref())?);
    }
    Ok(tasks)
}

fn next_step(workbook: &Workbook) -> Result<Line> {
    let progress = Progress::load(workbook)?;
    for folder in &workbook.folders {
        let is_done = |exercise: Exercise| {
            exercise.language != workbook.language || progress.status(&exercise).is_fixed()
        };
        if !workbook.exercise_on_any_track(&folder.slug).is_ok_and(is_done) {
            return Ok(course::next_step(&folder.slug, workbook.language));
        }
    }
    Ok(Tone::Code.line(course::ALL_DONE))
}
