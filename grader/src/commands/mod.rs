//! One module for each command: arguments in, calls to the layers below, text out.
//!
//! Each returns whether all was well. `false` is exit status 1, and an error is 2.

mod bless;
mod book;
mod check;
mod cli;
mod doctor;
mod draw;
mod exam;
mod export;
mod grade;
mod gradescope;
mod handout;
mod hint;
mod init;
mod job;
mod list;
mod new;
mod overview;
mod report;
mod reset;
mod setup;
mod solution;
mod update;
mod upgrade;
mod verify;
mod watch;
mod why;

use crate::course::{LastWatched, PYTORCH, RUST, Workbook, release, words};
use crate::run::Options;
use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use cli::{Cli, Command, Common};
use profiler::DeviceChoice;
use profiler::commands::{console, exit_status};
use record::Size;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

/// For an exercise.
const MEMORY_LIMIT: Size = Size(2 << 30);

/// Does what the program's arguments ask.
pub fn main() -> ExitCode {
    exit_status(run(Cli::parse()))
}

fn run(mut cli: Cli) -> Result<bool> {
    settle_track(&mut cli)?;
    let common = &cli.common;
    let options = &options(common, matches!(cli.command, Some(Command::Grade(_))));
    let language = common.track.unwrap_or(&RUST);
    let of_any_release = || Workbook::find(common.workbook.as_deref(), language, console::tell);
    let workbook = || {
        let workbook = of_any_release()?;
        release::ensure_current(&workbook).map(|()| workbook)
    };
    let Some(command) = cli.command else {
        let run = if is_interactive() { watch::run } else { overview::run };
        return run(&workbook()?, options);
    };
    match command {
        Command::Check(arguments) => check::run(&workbook()?, options, &arguments),
        Command::Why(arguments) => match arguments.job(common)? {
            Some(job) => job.why(arguments.json),
            None => why::run(&workbook()?, options, &arguments),
        },
        Command::List { json } => list::run(&workbook()?, json),
        Command::Hint { name } => hint::run(&workbook()?, &name),
        Command::Solution { name } => solution::run(&workbook()?, &name),
        Command::Reset { name } => reset::run(&workbook()?, &name),
        Command::Draw(arguments) => draw::run(&workbook()?, options, &arguments),
        Command::Update { path } => update::run(&of_any_release()?, &path),
        Command::Upgrade => upgrade::run(&of_any_release()?, options),
        Command::Report { names, out, script } => match job::named(&names, &script, common)? {
            Some(job) => job.report(&out),
            None => report::run(&workbook()?, options, &names, &out),
        },
        Command::Export { name, out, script } => {
            match job::named(std::slice::from_ref(&name), &script, common)? {
                Some(job) => job.export(&out),
                None => export::run(&workbook()?, options, &name, &out),
            }
        }
        Command::Setup(arguments) => setup::run(&arguments, common.python.as_deref()),
        Command::Doctor => doctor::run(&workbook()?, options),
        Command::Completions { shell } => print_completions(shell),
        Command::Init { dir } => init::run(&dir),
        Command::New { slug } => new::run(&workbook()?, options, &slug),
        Command::Bless { names } => bless::run(&workbook()?, options, &names),
        Command::Verify { names, cases: true, .. } => verify::cases(&workbook()?, options, &names),
        Command::Verify { names, no_attempts, .. } => {
            verify::run(&workbook()?, options, &names, !no_attempts)
        }
        Command::Book { check } => book::run(&workbook()?, options, check),
        Command::Handout(arguments) => handout::run(&workbook()?, &arguments),
        Command::Exam(arguments) => exam::run(&workbook()?, options, &arguments),
        Command::Grade(arguments) => grade::run(&workbook()?, options, &arguments),
        Command::Gradescope { names, out } => gradescope::run(&workbook()?, &names, &out),
    }
}

/// Fills in what `--track` and `--python` leave unsaid.
fn settle_track(Cli { command, common }: &mut Cli) -> Result<()> {
    let names = match command {
        Some(Command::Check(arguments)) => &arguments.names[..],
        Some(Command::Why(why::Arguments { name, .. }))
        | Some(Command::Hint { name } | Command::Solution { name } | Command::Reset { name })
        | Some(Command::Export { name, .. }) => std::slice::from_ref(name),
        Some(
            Command::Report { names, .. }
            | Command::Bless { names }
            | Command::Verify { names, .. },
        ) => names,
        _ => &[],
    };
    // `reset exercises/01_lost_detach/pytorch/main.py` must not reset the Rust.
    if names.iter().any(|name| job::is_in_an_exercise(Path::new(name))) {
        common.track.get_or_insert(&PYTORCH);
    }
    let is_watch_mode = command.is_none() && is_interactive();
    if is_watch_mode && common.track.is_none() {
        let workbook = Workbook::find(common.workbook.as_deref(), &RUST, console::tell)?;
        if let Some(last) = LastWatched::load(&workbook).filter(|last| *last.language() != RUST) {
            console::note(&format!(
                "On the {} track, as last time. `--track rust` goes back.",
                last.language().title
            ));
            common.track = Some(last.language());
            common.python = common.python.take().or(last.python);
        }
    }
    words::note_choice(common.track.unwrap_or(&RUST), common.python.as_deref());

    if common.track == Some(&PYTORCH) {
        ensure!(common.programs.is_none(), "`--programs` is for the Rust track");
        let runs_exercises = matches!(command, None | Some(Command::Check(_)));
        if runs_exercises && is_interactive() && common.python.is_none() {
            setup::offer()?;
        }
    }
    Ok(())
}

fn options(common: &Common, is_marking: bool) -> Options {
    // Marks must not depend on what else is using a GPU.
    let usual_device = if is_marking { DeviceChoice::Cpu } else { DeviceChoice::Auto };
    Options {
        python: common.python.clone(),
        device: common.device.unwrap_or(usual_device),
        timeout: common.timeout,
        memory_limit: common.memory_limit.unwrap_or(MEMORY_LIMIT),
        jobs: common.jobs,
        programs: common.programs.clone(),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "grader", &mut script);
    console::print_raw(&script)?;
    Ok(true)
}

fn is_interactive() -> bool {
    let can_draw = std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    can_draw && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
