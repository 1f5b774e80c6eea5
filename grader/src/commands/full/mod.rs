//! The commands that only the full grader has. In the small one, `hand_over.rs` stands in for this.

mod bless;
mod book;
mod doctor;
mod draw;
mod exam;
mod export;
mod grade;
mod gradescope;
mod handout;
mod init;
mod new;
mod report;
mod setup;
mod update;
mod upgrade;
mod verify;

pub use setup::offer as offer_pytorch;

use super::arguments::DrawArguments;
use super::cli::{Cli, Common, FullCommand};
use super::{current_workbook, job, why, workbook_of_any_release};
use crate::course::Workbook;
use crate::run::Options;
use crate::run::pytorch::python::frontend;
use anyhow::Result;
use clap::CommandFactory;
use profiler::commands::console;
use profiler::commands::job::Job;
use profiler::commands::options::{RunOptions, ScriptOptions};
use std::path::Path;

/// What follows a call of this runs in the full grader. This is it already.
pub fn require() -> Result<()> {
    Ok(())
}

pub fn run(command: FullCommand, common: &Common, options: &Options) -> Result<bool> {
    let workbook = || current_workbook(common);
    match command {
        FullCommand::Draw(arguments) => draw::run(&workbook()?, options, &arguments),
        FullCommand::Update { path } => update::run(&workbook_of_any_release(common)?, &path),
        FullCommand::Upgrade => upgrade::run(&workbook_of_any_release(common)?, options),
        FullCommand::Report { names, out, script } => match job::named(&names, &script, common)? {
            Some(job) => open_job(job.file, &script, common)?.report(&out, None),
            None => report::run(&workbook()?, options, &names, &out),
        },
        FullCommand::Export { name, out, script } => {
            match job::named(name.as_slice(), &script, common)? {
                Some(job) => open_job(job.file, &script, common)?.export(&out),
                None => export::run(
                    &workbook()?,
                    options,
                    &name.expect("with no name, it is a job"),
                    &out,
                ),
            }
        }
        FullCommand::Setup(arguments) => setup::run(&arguments, common.python.as_deref()),
        FullCommand::Doctor => doctor::run(&workbook()?, options),
        FullCommand::Live => profiler::commands::live::answer(),
        FullCommand::Completions { shell } => print_completions(shell),
        FullCommand::Init { dir } => init::run(&dir),
        FullCommand::New { slug } => new::run(&workbook()?, options, &slug),
        FullCommand::Bless { names } => bless::run(&workbook()?, options, &names),
        FullCommand::Verify { names, cases: true, .. } => {
            verify::cases(&workbook()?, options, &names)
        }
        FullCommand::Verify { names, no_attempts, .. } => {
            verify::run(&workbook()?, options, &names, !no_attempts)
        }
        FullCommand::Book { check } => book::run(&workbook()?, options, check),
        FullCommand::Handout(arguments) => handout::run(&workbook()?, &arguments, common.track),
        FullCommand::Exam(arguments) => exam::run(&workbook()?, options, &arguments),
        FullCommand::Grade(arguments) => grade::run(&workbook()?, options, &arguments),
        FullCommand::Gradescope { names, out } => gradescope::run(&workbook()?, &names, &out),
    }
}

/// For a user's own job.
pub fn why(file: Option<&Path>, arguments: &why::Arguments, common: &Common) -> Result<bool> {
    open_job(file, &arguments.script, common)?.why(arguments.json)
}

/// For watch mode, which goes on afterwards.
pub fn draw(workbook: &Workbook, options: &Options) -> Result<()> {
    draw::add(workbook, options, &DrawArguments::default())?;
    Ok(())
}

fn open_job(file: Option<&Path>, options: &ScriptOptions, common: &Common) -> Result<Job> {
    let Common { device, timeout, memory_limit, .. } = *common;
    let run = RunOptions { python: common.python.clone(), device, timeout, memory_limit };
    Job::open(file, options, &run, frontend(console::tell))
}

fn print_completions(shell: clap_complete::Shell) -> Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "grader", &mut script);
    console::print_raw(&script)?;
    Ok(true)
}
