//! The command line. A comment on a command or an argument is its help.

use super::arguments::{DrawArguments, ExamArguments, GradeArguments, HandoutArguments};
use super::{check, why};
use crate::course::{LANGUAGES, Language};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use profiler::DeviceChoice;
use profiler::commands::options::{ScriptOptions, seconds};
use profiler::commands::setup;
use record::Size;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

const ABOUT: &str = "Find and fix GPU-memory bugs in training code.

With no command: watch mode in a terminal, and otherwise an overview of the course.
NAME is an exercise's number, slug or folder: 1, lost_detach or exercises/01_lost_detach.
`why`, `report` and `export` also take your own PyTorch script, or a memory snapshot.";
const EXIT_STATUS: &str = "Exit status: 0 success; 1 something is not fixed or not sound; 2 bad usage, or the grader failed.";

#[derive(Parser)]
#[command(name = "grader", version, about = ABOUT, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Common {
    /// The language of the exercises; watch mode remembers it [default: rust]
    #[arg(long, global = true, ignore_case = true, value_parser = track())]
    pub track: Option<&'static Language>,
    /// The Python for the PyTorch track or a script, or its environment's folder
    #[arg(long, global = true, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Where to run; the byte counts are the same everywhere [default: auto, and cpu for grade]
    #[arg(long, global = true)]
    pub device: Option<DeviceChoice>,
    /// The workbook [default: found from the current folder upward]
    #[arg(long, global = true, value_name = "DIR")]
    pub workbook: Option<PathBuf>,
    /// Stop a run after this long [default: 20, 60 in PyTorch, and 120 for a script]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Stop a run at this much host memory [default: 2 GiB, and 16 GiB for a script]
    #[arg(long, global = true, value_name = "SIZE")]
    pub memory_limit: Option<Size>,
    /// How many programs to build and run at once [default: one a core]
    #[arg(long, short, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    // For the GPU bundle.
    /// Keep each program here or, if the probe is here, take it from here
    #[arg(long, global = true, value_name = "DIR", hide = true)]
    pub programs: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run exercises, and show their curves and verdicts
    Check(check::Arguments),
    /// Say what holds the memory, in an exercise, a PyTorch script or a snapshot
    Why(why::Arguments),
    /// Show your progress
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one more hint
    Hint {
        /// The exercise
        name: String,
    },
    /// Show the fix as a diff, and why it works
    Solution {
        /// The exercise
        name: String,
    },
    /// Go back to the starter, keeping a backup of your version
    Reset {
        /// The exercise
        name: String,
    },
    #[command(flatten)]
    Full(FullCommand),
}

// The commands that only the full grader carries out.
#[derive(Subcommand)]
pub enum FullCommand {
    /// Add a blind exercise, whose name and symptom give nothing away
    Draw(DrawArguments),
    /// Bring in a newer handout, and keep your work
    Update {
        /// The newer handout: its folder, or a zip of it
        path: PathBuf,
    },
    /// Bring a workbook of an earlier release up to this one, and keep your work
    Upgrade,
    /// Write one HTML page with curves, verdicts and holders
    Report {
        /// The exercises [default: all], or one FILE.py, FILE.ipynb or FILE.pickle
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// The page to write
        #[arg(long, value_name = "FILE.html")]
        out: PathBuf,
        #[command(flatten)]
        script: ScriptOptions,
    },
    /// Write a snapshot for PyTorch's memory viewer
    Export {
        /// The exercise, FILE.py, FILE.ipynb or FILE.pickle
        #[arg(required_unless_present = "arguments")]
        name: Option<String>,
        /// The pickle file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        script: ScriptOptions,
    },
    /// Install a PyTorch of the grader's own, for the PyTorch track and for scripts
    Setup(setup::Arguments),
    /// Check the toolchain and the GPU, and say which device will be used
    Doctor,
    /// What `leaklings.why()` calls, in a script that runs under `why`
    #[command(hide = true)]
    Live,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Make a fresh workbook, with no clone
    Init {
        /// The folder to make
        dir: PathBuf,
    },
    /// Instructor: add a small working exercise to edit
    New {
        /// Its name, such as kept_masks
        slug: String,
    },
    /// Instructor: record the references of exercises
    Bless {
        /// The exercises [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Instructor: prove that the workbook is sound
    Verify {
        /// The exercises [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// Run only the starters and the solutions
        #[arg(long)]
        no_attempts: bool,
        /// Prove the cases that `draw` and `exam` use; each NAME is then a case
        #[arg(long, conflicts_with = "no_attempts")]
        cases: bool,
    },
    /// Instructor: redraw the book's plots, listings and table of contents
    Book {
        /// Change nothing, and fail if something is stale
        #[arg(long)]
        check: bool,
    },
    /// Instructor: write or update a students' copy, with no answers in it
    Handout(HandoutArguments),
    /// Instructor: write a different blind exercise for each student
    Exam(ExamArguments),
    /// Instructor: mark submissions, or a whole download from Canvas or Moodle
    Grade(GradeArguments),
    /// Instructor: write an autograder zip for Gradescope
    Gradescope {
        /// The exercises [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// The zip to write
        #[arg(long, value_name = "FILE.zip", default_value = "autograder.zip")]
        out: PathBuf,
    },
}

fn track() -> impl TypedValueParser<Value = &'static Language> {
    PossibleValuesParser::new(LANGUAGES.map(|language| language.name))
        .map(|name| Language::named(&name).expect("it is one of the possible values"))
}
