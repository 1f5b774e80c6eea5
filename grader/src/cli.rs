//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use record::Size;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

/// Find and fix GPU-memory bugs in training code.
///
/// With no command: watch mode in a terminal, and otherwise an overview of the course.
/// NAME is an exercise's number, slug or folder: 1, lost_detach or exercises/01_lost_detach.
#[derive(Parser)]
#[command(name = "grader", version, verbatim_doc_comment)]
#[command(
    after_help = "Exit status: 0 success; 1 something is not fixed or not sound; 2 bad usage, or the grader failed."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// Where to run; the byte counts are the same everywhere
    #[arg(long, global = true, value_enum, default_value_t = DeviceChoice::Auto)]
    pub device: DeviceChoice,
    /// The workbook [default: found from the current folder upward]
    #[arg(long, global = true, value_name = "DIR")]
    pub workbook: Option<PathBuf>,
    /// Stop a run after this long
    #[arg(long, global = true, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    pub timeout: Duration,
    /// Stop a run at this much host memory
    #[arg(long, global = true, value_name = "SIZE", default_value = "2 GiB")]
    pub memory_limit: Size,
    /// How many programs to build and run at once [default: one for each core]
    #[arg(long, short, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// For the GPU bundle: keep each program here or, if the probe is here too, take them from here.
    #[arg(long, global = true, hide = true)]
    pub programs: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim_end_matches('s').trim().parse::<f64>().ok().filter(|seconds| *seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds above zero".to_owned())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run exercises, and show their curves and verdicts
    Check(Check),
    /// Say what holds the memory
    Why(Why),
    /// Show your progress
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one more hint
    Hint { name: String },
    /// Show the fix as a diff, and why it works
    Solution { name: String },
    /// Go back to the starter, keeping a backup of your version
    Reset { name: String },
    /// Write one HTML page with curves, verdicts and holders
    Report {
        /// The exercises [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// The page to write
        #[arg(long, value_name = "FILE.html")]
        out: PathBuf,
    },
    /// Write a snapshot for PyTorch's memory viewer
    Export {
        name: String,
        /// The pickle file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Check the toolchain and the GPU, and say which device will be used
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Make a fresh workbook, with no clone
    Init { dir: PathBuf },
    /// Instructor: add a small working exercise to edit
    New { slug: String },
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
    },
    /// Instructor: redraw the book's plots, listings and table of contents
    Book {
        /// Change nothing, and fail if something is stale
        #[arg(long)]
        check: bool,
    },
    /// Instructor: write or update a students' copy, with no answers in it
    Handout(Handout),
    /// Instructor: mark hand-ins
    Grade(Grade),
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

#[derive(Args)]
pub struct Check {
    /// The exercises [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Run the solutions in place of your code
    #[arg(long, conflicts_with = "source")]
    pub solutions: bool,
    /// Run this folder in place of one exercise's src/
    #[arg(long, value_name = "DIR")]
    pub source: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Why {
    pub name: String,
    /// Run this folder in place of the exercise's src/
    #[arg(long, value_name = "DIR")]
    pub source: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Handout {
    /// The folder to write
    pub dir: PathBuf,
    /// The exercises [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Leave out each exercise's last hint, which gives the fix; later runs remember this
    #[arg(long)]
    pub no_explicit_hints: bool,
    /// Put those hints back
    #[arg(long, conflicts_with = "no_explicit_hints")]
    pub explicit_hints: bool,
}

#[derive(Args)]
pub struct Grade {
    /// One folder for each student
    #[arg(value_name = "DIR", required = true)]
    pub dirs: Vec<PathBuf>,
    /// The form of the marks [default: csv, or as the ending of --out says]
    #[arg(long, value_enum)]
    pub format: Option<MarksFormat>,
    /// Write the marks here, and not to stdout
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Mark only these exercises, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub only: Vec<String>,
    /// The seed of an earlier marking, to repeat it [default: a fresh one]
    #[arg(long)]
    pub seed: Option<u64>,
    /// Put this command before each compiler and program, to sandbox them
    #[arg(long, value_name = "COMMAND")]
    pub wrap: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum MarksFormat {
    Csv,
    Json,
    Junit,
    Gradescope,
}
