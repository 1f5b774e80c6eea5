//! `exam`: writes a different blind exercise for each student.

use crate::class::exam;
use crate::class::people::roster;
use crate::course::Workbook;
use crate::course::words::command;
use crate::run::Options;
use analysis::render::{Tone, count};
use anyhow::Result;
use files::shown;
use profiler::commands::console;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A CSV file with a column `id`, or an export from Canvas or Moodle
    #[arg(value_name = "ROSTER.csv")]
    roster: PathBuf,
    /// The folder to write, or an exam to add students to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Draw from these cases only, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', alias = "case")]
    cases: Vec<String>,
}

pub fn run(workbook: &Workbook, options: &Options, arguments: &Arguments) -> Result<bool> {
    let Arguments { roster, out, cases } = arguments;
    let (exam, written) = exam::write(workbook, options, out, roster::read(roster)?, cases)?;
    let students = count(exam.students.len(), "student");
    let folder = shown(out);
    let quoted = shlex::try_quote(&folder).unwrap_or_default();
    console::print(&[
        Tone::Good.line(format!("{folder} has an exam for {students}; {written} written.")),
        Tone::Plain.line(format!(
            "Give each their own folder in {}. Keep all the rest to yourself.",
            shown(&out.join("handouts"))
        )),
        Tone::Plain
            .line(format!("Mark it with `{}`.", command(&format!("grade PATH --exam {quoted}")))),
    ])?;
    Ok(true)
}
