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

use crate::cli::{self, Arguments};
use crate::workbook::Workbook;
use anyhow::Result;
use clap::ArgMatches;
use std::io::IsTerminal;
use std::path::PathBuf;

pub fn run(mut matches: ArgMatches) -> Result<bool> {
    let (command, matches) = matches.remove_subcommand().unwrap_or((String::new(), matches));
    let arguments = &Arguments(matches);
    let options = &arguments.options();
    let workbook = || Workbook::find(options.workbook.as_deref());
    let name = || arguments.value::<String>("name");
    let names = || arguments.list("names");
    let out = || arguments.value::<PathBuf>("out");
    match command.as_str() {
        "" if is_interactive() => watch::run(&workbook()?, options),
        "" => overview::run(&workbook()?, options),
        "check" => check::run(&workbook()?, options, arguments),
        "why" => why::run(&workbook()?, options, arguments),
        "list" => list::run(&workbook()?, arguments.flag("json")),
        "hint" => hint::run(&workbook()?, &name()),
        "solution" => solution::run(&workbook()?, &name()),
        "reset" => reset::run(&workbook()?, &name()),
        "report" => report::run(&workbook()?, options, &names(), &out()),
        "export" => export::run(&workbook()?, options, &name(), &out()),
        "doctor" => doctor::run(&workbook()?, options),
        "completions" => print_completions(arguments.value("shell")),
        "init" => init::run(&arguments.value::<PathBuf>("dir")),
        "new" => new::run(&workbook()?, options, &arguments.value::<String>("slug")),
        "bless" => bless::run(&workbook()?, options, &names()),
        "verify" => verify::run(&workbook()?, options, &names(), arguments.flag("no-attempts")),
        "book" => book::run(&workbook()?, arguments.flag("check")),
        "handout" => handout::run(&workbook()?, arguments),
        "grade" => grade::run(&workbook()?, options, arguments),
        "gradescope" => gradescope::run(&workbook()?, &names(), &out()),
        other => unreachable!("`{other}` is defined, but has no module"),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::definition(), "grader", &mut script);
    crate::ui::print_raw(&script).map(|()| true)
}

fn is_interactive() -> bool {
    let can_draw = std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    can_draw && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
