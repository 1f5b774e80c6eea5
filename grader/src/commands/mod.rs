//! One module for each command. Each returns whether all was well: `false` is exit status 1.

mod bless;
mod book;
mod check;
mod hint;
mod list;
mod new;
mod overview;
mod reset;
mod solution;
mod verify;
mod why;

use crate::cli::{Cli, Command};
use crate::workbook::Workbook;
use anyhow::Result;

pub fn run(Cli { command, options }: Cli) -> Result<bool> {
    let workbook = || Workbook::find(options.workbook.as_deref());
    match command {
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
        _ => anyhow::bail!("not built yet"),
    }
}
