//! One module for each command: arguments in, calls to the layers below, text out.
//!
//! Each returns whether all was well. `false` is exit status 1, and an error is 2.

mod arguments;
mod check;
mod cli;
#[cfg_attr(not(feature = "full"), path = "hand_over.rs")]
mod full;
mod hint;
mod job;
mod list;
mod overview;
mod reset;
mod solution;
mod watch;
mod why;

use crate::course::{Language, LastWatched, PYTORCH, RUST, Workbook, release, usual_track, words};
use crate::run::Options;
use anyhow::{Result, ensure};
use clap::Parser;
use cli::{Cli, Command, Common, FullCommand};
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
    let is_marking = matches!(cli.command, Some(Command::Full(FullCommand::Grade(_))));
    let options = &options(common, is_marking);
    let workbook = || current_workbook(common);
    let Some(command) = cli.command else {
        let run = if is_interactive() { watch::run } else { overview::run };
        return run(&workbook()?, options);
    };
    match command {
        Command::Check(arguments) => check::run(&workbook()?, options, &arguments),
        Command::Why(arguments) => match arguments.job(common)? {
            Some(job) => full::why(job.file, &arguments, common),
            None => why::run(&workbook()?, options, &arguments),
        },
        Command::List { json } => list::run(&workbook()?, json),
        Command::Hint { name } => hint::run(&workbook()?, &name),
        Command::Solution { name } => solution::run(&workbook()?, &name),
        Command::Reset { name } => reset::run(&workbook()?, &name),
        Command::Full(command) => full::run(command, common, options),
    }
}

fn workbook_of_any_release(common: &Common) -> Result<Workbook> {
    Workbook::find(common.workbook.as_deref(), common.track.unwrap_or(&RUST), console::tell)
}

fn current_workbook(common: &Common) -> Result<Workbook> {
    let workbook = workbook_of_any_release(common)?;
    release::ensure_current(&workbook)?;
    Ok(workbook)
}

/// Fills in what `--track` and `--python` leave unsaid.
fn settle_track(Cli { command, common }: &mut Cli) -> Result<()> {
    let names = match command {
        Some(Command::Check(arguments)) => &arguments.names[..],
        Some(Command::Why(why::Arguments { name, .. }))
        | Some(Command::Full(FullCommand::Export { name, .. })) => name.as_slice(),
        Some(Command::Hint { name } | Command::Solution { name } | Command::Reset { name }) => {
            std::slice::from_ref(name)
        }
        Some(Command::Full(
            FullCommand::Report { names, .. }
            | FullCommand::Bless { names }
            | FullCommand::Verify { names, .. },
        )) => names,
        _ => &[],
    };
    // `reset exercises/01_lost_detach/pytorch/main.py` must not reset the Rust.
    if names.iter().any(|name| job::is_in_an_exercise(Path::new(name))) {
        common.track.get_or_insert(&PYTORCH);
    }
    let workbook = Workbook::find(common.workbook.as_deref(), &RUST, console::tell).ok();
    let usual_track = workbook.as_ref().map_or(&RUST, usual_track::of);
    let is_watch_mode = command.is_none() && is_interactive();
    if is_watch_mode && common.track.is_none() {
        let last = workbook.as_ref().and_then(LastWatched::load);
        last.map(|last| resume(last, usual_track, common)).transpose()?;
    }
    if *usual_track != RUST {
        common.track.get_or_insert(usual_track);
    }
    let track = common.track.unwrap_or(&RUST);
    words::note_choice(words::Choice { track, usual_track, python: common.python.clone() });

    if common.track == Some(&PYTORCH) {
        ensure!(common.programs.is_none(), "`--programs` is for the Rust track");
        full::require()?;
        let runs_exercises = matches!(command, None | Some(Command::Check(_)));
        if runs_exercises && is_interactive() && common.python.is_none() {
            full::offer_pytorch()?;
        }
    }
    Ok(())
}

/// Watch mode goes on with the track that it was last on.
fn resume(last: LastWatched, usual_track: &Language, common: &mut Common) -> Result<()> {
    let track = last.language();
    if *track != RUST {
        // Before the note, which would otherwise be printed by both graders.
        full::require()?;
        common.python = common.python.take().or(last.python);
    }
    if track != usual_track {
        console::note(&format!(
            "On the {} track, as last time. `--track {}` goes back.",
            track.title, usual_track.name
        ));
    }
    common.track = Some(track);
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

fn is_interactive() -> bool {
    let can_draw = std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    can_draw && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
