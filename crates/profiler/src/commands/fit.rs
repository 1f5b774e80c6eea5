//! `fit`: the largest value that fits, or the remedies that make a job fit. A comment on an argument is its help.

use super::console;
use super::job::Job;
use super::options::{RunOptions, ScriptOptions};
use crate::Frontend;
use crate::script::Runs;
use analysis::largest::{End, Outcome, Range, Search, search};
use analysis::render::why::largest::Largest;
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// FILE.py or FILE.ipynb
    file: Option<PathBuf>,
    /// Find the largest value that fits, where `{NAME}` stands in the job's arguments. `:8` after the range keeps to steps of 8
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    vary: Option<Range>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    script: ScriptOptions,
}

pub fn run(arguments: &Arguments, run: &RunOptions, frontend: Frontend) -> Result<bool> {
    let Arguments { file, vary, json, script } = arguments;
    if let Some(range) = vary {
        let placeholder = range.placeholder();
        ensure!(
            script.arguments.iter().any(|word| word.contains(&placeholder)),
            "`{placeholder}` is not in the job's arguments, so there is nothing to vary.\n\
             Put it after `--`, where the number goes, as in `train.py -- --batch-size '{placeholder}'`."
        );
    }
    let job = match (file, vary.as_ref().and(script.as_a_script())) {
        // Only a script's runs can share their imports.
        (None, Some((file, script))) => Job::open(Some(&file), &script, run, frontend)?,
        _ => Job::open(file.as_deref(), script, run, frontend)?,
    };
    match vary {
        Some(range) => largest(&job, range, *json),
        None => super::remedies::run(&job, *json),
    }
}

fn largest(job: &Job, range: &Range, as_json: bool) -> Result<bool> {
    let probe = job.probe().context("a snapshot cannot be run again; name the script")?;
    let search = &search(range, &mut Runs::new(probe, range)?)?;
    let code = &|file: &str, line| job.code(file, line);
    if as_json {
        console::print_json(&Largest { search, code, width: usize::MAX }.json())?;
    } else {
        console::print(&Largest { search, code, width: console::room().width }.lines())?;
    }
    if search.largest().is_none() && !is_sure_of_none(search) {
        bail!("the largest {} is unknown.", range.name);
    }
    Ok(search.largest().is_some())
}

/// Whether the job is to blame that no value was found: it does not fit, or it fails.
fn is_sure_of_none(search: &Search) -> bool {
    let lowest = search.first_too_large().map(|value| &search.points[&value].seen.outcome);
    match search.end {
        End::Complete => lowest.is_none_or(|outcome| *outcome == Outcome::DoesNotFit),
        End::TooManyFailures => true,
        End::Interrupted | End::CutShort => false,
    }
}
