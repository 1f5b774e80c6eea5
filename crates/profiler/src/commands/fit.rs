//! `fit`: the largest value that fits, or the remedies that make a job fit. A comment on an argument is its help.

use super::job::Job;
use super::options::{RunOptions, ScriptOptions};
use crate::Frontend;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// FILE.py or FILE.ipynb
    file: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    script: ScriptOptions,
}

pub fn run(arguments: &Arguments, run: &RunOptions, frontend: Frontend) -> Result<bool> {
    let job = Job::open(arguments.file.as_deref(), &arguments.script, run, frontend)?;
    super::remedies::run(&job, arguments.json)
}
