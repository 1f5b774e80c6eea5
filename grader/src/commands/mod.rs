//! One module for each command. Each returns whether all was well: `false` is exit status 1.

mod bless;
mod book;
mod check;
mod doctor;
mod export;
mod grade;
mod gradescope;
mod handout;
mod hint;
mod init;
mod list;
mod new;
mod overview;
mod report;
mod reset;
mod solution;
mod verify;
mod watch;
mod why;

use crate::cli::{Cli, Command};
use crate::workbook::Workbook;
use anyhow::Result;
use clap::CommandFactory;
use std::io::IsTerminal;

pub fn run(Cli { command, options }: Cli) -> Result<bool> {
    let workbook = || Workbook::find(options.workbook.as_deref());
    match command {
        None if is_interactive() => watch::run(&workbook()?, &options),
        None => overview::run(&workbook()?, &options),
        Some(Command::Check(arguments)) => check::run(&workbook()?, &options, &arguments),
        Some(Command::Why(arguments)) => why::run(&workbook()?, &options, &arguments),
        Some(Command::List { json }) => list::run(&workbook()?, json),
        Some(Command::Hint { name }) => hint::run(&workbook()?, &name),
        Some(Command::Solution { name }) => solution::run(&workbook()?, &name),
        Some(Command::Reset { name }) => reset::run(&workbook()?, &name),
        Some(Command::New { slug }) => new::run(&workbook()?, &options, &slug),
        Some(Command::Bless { names }) => bless::run(&workbook()?, &options, &names),
        Some(Command::Verify { names, no_attempts }) => {
            verify::run(&workbook()?, &options, &names, no_attempts)
        }
        Some(Command::Book { check }) => book::run(&workbook()?, check),
        Some(Command::Report { names, out }) => report::run(&workbook()?, &options, &names, &out),
        Some(Command::Export { name, out }) => export::run(&workbook()?, &options, &name, &out),
        Some(Command::Handout(arguments)) => handout::run(&workbook()?, &arguments),
        Some(Command::Grade(arguments)) => grade::run(&workbook()?, &options, &arguments),
        Some(Command::Gradescope { names, out }) => gradescope::run(&workbook()?, &names, &out),
        Some(Command::Doctor) => doctor::run(&workbook()?, &options),
        Some(Command::Init { dir }) => init::run(&dir),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "grader", &mut script);
            crate::ui::print_raw(&script).map(|()| true)
        }
    }
}

fn is_interactive() -> bool {
    let can_draw = std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    can_draw && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
