//! `grade`: marks hand-ins.

use super::console;
use crate::class::marking::{self, Request};
use crate::class::marks::Marks;
use crate::course::Workbook;
use crate::files::{self, shown};
use crate::run::Options;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// One folder for each student
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    /// The form of the marks [default: csv, or as --out ends]
    #[arg(long)]
    format: Option<Format>,
    /// Write the marks here, and not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Mark only these exercises, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// An earlier marking's seed, to repeat it [default: a fresh one]
    #[arg(long)]
    seed: Option<u64>,
    /// Put this before each compiler and program, to sandbox them
    #[arg(long, value_name = "COMMAND")]
    wrap: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
    Junit,
    Gradescope,
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let Arguments { dirs, format, out, only, seed, wrap } = arguments;
    if *format == Some(Format::Gradescope) && dirs.len() > 1 {
        bail!(
            "Gradescope's results.json is about one student. Name one folder, or use `--format json`."
        );
    }
    if let Some(absent) = dirs.iter().find(|dir| dir.symlink_metadata().is_err()) {
        bail!(
            "there is no hand-in {}. Name a folder for each student; `--only` takes commas, as in `--only 1,2`.",
            shown(absent)
        );
    }
    let request = Request {
        dirs,
        exercises: workbook.select_on_any_track(only)?,
        seed: *seed,
        wrap: wrap.as_deref(),
    };
    let marking = marking::mark(workbook, options, &request)?;
    write(&marking.marks, *format, out.as_deref())?;
    for warning in marking.marks.warnings() {
        console::warn(&warning);
    }
    marking.finish()?;
    Ok(true)
}

fn write(marks: &Marks, format: Option<Format>, out: Option<&Path>) -> Result<()> {
    let by_ending = match out.and_then(|path| path.extension()?.to_str()) {
        Some("json") => Format::Json,
        Some("xml") => Format::Junit,
        _ => Format::Csv,
    };
    let text = match format.unwrap_or(by_ending) {
        // Without the byte-order mark, Excel reads a file's accents wrongly.
        Format::Csv if out.is_some() => format!("\u{feff}{}", marks.csv()?),
        Format::Csv => marks.csv()?,
        Format::Json => marks.json(),
        Format::Junit => marks.junit(),
        Format::Gradescope => marks.gradescope(),
    };
    let Some(path) = out else { return console::print_raw(text.as_bytes()) };
    files::write(path, text)?;
    console::note(&format!("Wrote {}.", shown(path)));
    Ok(())
}
