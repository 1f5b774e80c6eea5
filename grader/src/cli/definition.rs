//! The commands, their arguments and their help.

use super::{DeviceChoice, MarksFormat};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Command, value_parser};
use record::Size;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

const ABOUT: &str = "Find and fix GPU-memory bugs in training code.

With no command: watch mode in a terminal, and otherwise an overview of the course.
NAME is an exercise's number, slug or folder: 1, lost_detach or exercises/01_lost_detach.";
const EXIT_STATUS: &str = "Exit status: 0 success; 1 something is not fixed or not sound; 2 bad usage, or the grader failed.";

pub fn definition() -> Command {
    let common = |option: Arg| option.global(true).help_heading("Options for every command");
    Command::new("grader")
        .version(env!("CARGO_PKG_VERSION"))
        .about(ABOUT)
        .after_help(EXIT_STATUS)
        .args(common_options().into_iter().map(common))
        .subcommands(for_students())
        .subcommands(for_instructors())
}

fn common_options() -> Vec<Arg> {
    use DeviceChoice::{Auto, Cpu, Cuda};
    vec![
        option("device", "DEVICE", "Where to run; the byte counts are the same everywhere")
            .value_parser(one_of(&[("auto", Auto), ("cpu", Cpu), ("cuda", Cuda)]))
            .default_value("auto"),
        path("workbook", "DIR", "The workbook [default: found from the current folder upward]"),
        option("timeout", "SECONDS", "Stop a run after this long")
            .value_parser(seconds)
            .default_value("20"),
        option("memory-limit", "SIZE", "Stop a run at this much host memory")
            .value_parser(value_parser!(Size))
            .default_value("2 GiB"),
        option("jobs", "N", "How many programs to build and run at once [default: one a core]")
            .value_parser(value_parser!(NonZeroUsize))
            .short('j'),
        // For the GPU bundle.
        path(
            "programs",
            "DIR",
            "Keep each program here or, if the probe is here, take it from here",
        )
        .hide(true),
    ]
}

fn for_students() -> Vec<Command> {
    let json = || flag("json", "Print JSON");
    let source = || path("source", "DIR", "Run this folder in place of one exercise's src/");
    let shell = Arg::new("shell").value_name("SHELL").required(true);
    vec![
        command("check", "Run exercises, and show their curves and verdicts")
            .arg(names())
            .arg(flag("solutions", "Run the solutions in place of your code"))
            .arg(source().conflicts_with("solutions"))
            .arg(json()),
        command("why", "Say what holds the memory").args([name(), source(), json()]),
        command("list", "Show your progress").arg(json()),
        command("hint", "Show one more hint").arg(name()),
        command("solution", "Show the fix as a diff, and why it works").arg(name()),
        command("reset", "Go back to the starter, keeping a backup of your version").arg(name()),
        command("report", "Write one HTML page with curves, verdicts and holders")
            .arg(names())
            .arg(path("out", "FILE.html", "The page to write").required(true)),
        command("export", "Write a snapshot for PyTorch's memory viewer")
            .arg(name())
            .arg(path("out", "FILE", "The pickle file to write").required(true)),
        command("doctor", "Check the toolchain and the GPU, and say which device will be used"),
        command("completions", "Print a shell's completion script")
            .arg(shell.value_parser(value_parser!(clap_complete::Shell))),
        command("init", "Make a fresh workbook, with no clone").arg(dir("The folder to make")),
    ]
}

fn for_instructors() -> Vec<Command> {
    let slug = Arg::new("slug").value_name("SLUG").required(true);
    vec![
        command("new", "Instructor: add a small working exercise to edit")
            .arg(slug.help("Its name, such as kept_masks")),
        command("bless", "Instructor: record the references of exercises").arg(names()),
        command("verify", "Instructor: prove that the workbook is sound")
            .arg(names())
            .arg(flag("no-attempts", "Run only the starters and the solutions")),
        command("book", "Instructor: redraw the book's plots, listings and table of contents")
            .arg(flag("check", "Change nothing, and fail if something is stale")),
        handout(),
        grade(),
        command("gradescope", "Instructor: write an autograder zip for Gradescope")
            .arg(names())
            .arg(path("out", "FILE.zip", "The zip to write").default_value("autograder.zip")),
    ]
}

fn handout() -> Command {
    let help = "Leave out each exercise's last hint, which gives the fix; later runs remember this";
    command("handout", "Instructor: write or update a students' copy, with no answers in it")
        .args([dir("The folder to write"), names(), flag("no-explicit-hints", help)])
        .arg(flag("explicit-hints", "Put those hints back").conflicts_with("no-explicit-hints"))
}

fn grade() -> Command {
    use MarksFormat::{Csv, Gradescope, Json, Junit};
    let formats = &[("csv", Csv), ("json", Json), ("junit", Junit), ("gradescope", Gradescope)];
    command("grade", "Instructor: mark hand-ins").args([
        dir("One folder for each student").action(ArgAction::Append),
        option("format", "FORMAT", "The form of the marks [default: csv, or as --out ends]")
            .value_parser(one_of(formats)),
        path("out", "FILE", "Write the marks here, and not to stdout"),
        option("only", "NAMES", "Mark only these exercises, separated by commas")
            .action(ArgAction::Append)
            .value_delimiter(','),
        option("seed", "SEED", "An earlier marking's seed, to repeat it [default: a fresh one]")
            .value_parser(value_parser!(u64)),
        option("wrap", "COMMAND", "Put this before each compiler and program, to sandbox them"),
    ])
}

fn command(name: &'static str, about: &'static str) -> Command {
    Command::new(name).about(about)
}

fn name() -> Arg {
    Arg::new("name").value_name("NAME").required(true).help("The exercise")
}

fn names() -> Arg {
    let help = "The exercises [default: all]";
    Arg::new("names").value_name("NAME").action(ArgAction::Append).help(help)
}

fn dir(help: &'static str) -> Arg {
    Arg::new("dir").value_name("DIR").required(true).value_parser(value_parser!(PathBuf)).help(help)
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(PathBuf))
}

/// Takes one of these words, and gives the value beside it.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(word, _)| word)).map(|given| {
        choices.iter().find(|(word, _)| *word == given).expect("clap has checked the word").1
    })
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim_end_matches('s').trim().parse::<f64>().ok().filter(|seconds| *seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds above zero".to_owned())
}
