//! `leaklings`, the command that pip installs. A comment on a command or an argument is its help.

mod lessons;

use anyhow::Result;
use clap::{Parser, Subcommand};
use profiler::Frontend;
use profiler::commands::job::Job;
use profiler::commands::options::{RunOptions, ScriptOptions};
use profiler::commands::{check, compare, console, exit_status, fit, gpus, live, setup};
use std::path::PathBuf;
use std::process::ExitCode;

const ABOUT: &str = "Say what holds the GPU memory of a PyTorch job.

FILE is a script, which runs unchanged, or a memory snapshot. With no GPU, one is simulated.
Start with `leaklings why train.py`. The script's own arguments go after `--`.
With no FILE, what follows `--` is a command: `leaklings why -- torchrun --nproc-per-node 8 train.py`.";
const EXIT_STATUS: &str = "Exit status: 0 explained; 1 the script failed, and not for want of GPU memory; 2 bad usage, or leaklings failed.\n`fit` and `check` exit with 1 if the answer is no, and with 2 if they cannot tell.";

#[derive(Parser)]
#[command(name = "leaklings", version, about = ABOUT, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Say whether the memory grows, and what holds it
    Why {
        /// FILE.py, FILE.ipynb or FILE.pickle
        file: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        script: ScriptOptions,
    },
    /// Find the largest batch that fits a card, or try remedies until the job fits
    Fit(fit::Arguments),
    /// Pass only if the job is steady, fits, and is within its limits: a gate for CI
    Check(check::Arguments),
    /// Say what has changed between two outputs of `why --json`
    Compare(compare::Arguments),
    /// Write one HTML page with the fit, the curves, the holders and the remedies
    Report {
        /// FILE.py, FILE.ipynb or FILE.pickle
        file: Option<PathBuf>,
        /// The page to write
        #[arg(long, value_name = "FILE.html")]
        out: PathBuf,
        /// Try the remedies too [default: if it does not fit its card, or may not]
        #[arg(long)]
        remedies: bool,
        /// Leave them out, and save their runs
        #[arg(long, conflicts_with = "remedies")]
        no_remedies: bool,
        #[command(flatten)]
        script: ScriptOptions,
    },
    /// Write a snapshot for PyTorch's memory viewer
    Export {
        /// FILE.py, FILE.ipynb or FILE.pickle
        file: Option<PathBuf>,
        /// The pickle file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        script: ScriptOptions,
    },
    /// List the cards that `--gpu` can simulate
    Gpus,
    /// Install a CUDA build of PyTorch in a folder of its own, if your Python has none
    Setup(setup::Arguments),
    /// What the Python package calls, to have a record of its own process explained
    #[command(hide = true)]
    Live(live::Arguments),
}

fn main() -> ExitCode {
    exit_status(run(Cli::parse()))
}

fn run(Cli { command, run }: Cli) -> Result<bool> {
    let frontend = Frontend {
        command: "leaklings",
        own_python: own_python(),
        lesson: lessons::on,
        listener: console::tell,
    };
    match command {
        Command::Why { file, json, script } => {
            Job::open(file.as_deref(), &script, &run, frontend)?.why(json)
        }
        Command::Report { file, out, remedies, no_remedies, script } => {
            let wants_remedies = (remedies || no_remedies).then_some(remedies);
            Job::open(file.as_deref(), &script, &run, frontend)?.report(&out, wants_remedies)
        }
        Command::Export { file, out, script } => {
            Job::open(file.as_deref(), &script, &run, frontend)?.export(&out)
        }
        Command::Fit(arguments) => fit::run(&arguments, &run, frontend),
        Command::Check(arguments) => check::run(&arguments, &run, frontend),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Live(arguments) => live::run(&arguments),
        Command::Gpus => gpus::run(),
        Command::Setup(arguments) => setup::run(&arguments, run.python.as_deref(), &frontend),
    }
}

/// Pip puts a command in the same folder as its environment's Python.
fn own_python() -> Option<PathBuf> {
    let name = format!("python{}", std::env::consts::EXE_SUFFIX);
    Some(std::env::current_exe().ok()?.with_file_name(name)).filter(|python| python.exists())
}
