//! `grade`: marks submissions.

use crate::class::exam::Exam;
use crate::class::marking::{self, Request, Set};
use crate::class::marks::Marks;
use crate::class::people::gradebook::{Filled, Gradebook};
use crate::commands::arguments::{Format, GradeArguments};
use crate::course::Workbook;
use crate::run::{Isolation, Options};
use analysis::render::count;
use anyhow::{Result, bail, ensure};
use files::shown;
use profiler::commands::console;
use std::path::{Path, PathBuf};

const ONE_STUDENT: &str =
    "Gradescope's results.json is about one student. Name one folder, or use `--format json`.";

pub fn run(workbook: &Workbook, options: &Options, arguments: &GradeArguments) -> Result<bool> {
    let GradeArguments { paths, exam, format, out, only, seed, wrap, feedback, out_of, .. } =
        arguments;
    // All that can be wrong with the arguments is found before the long part.
    check(arguments)?;
    let open_gradebook = || {
        let given = arguments.gradebook.as_ref().zip(arguments.column.as_ref());
        given.map(|(path, column)| Gradebook::open(path, column)).transpose()
    };
    let enrolled = open_gradebook()?.map(|gradebook| gradebook.students).unwrap_or_default();
    feedback.as_deref().map(files::create_folder).transpose()?;
    let set = match exam {
        Some(folder) => Set::Exam(Exam::open(folder)?),
        None => Set::Exercises(workbook.select_on_any_track(only)?),
    };

    let request = Request {
        paths,
        enrolled: &enrolled,
        is_one_student: *format == Some(Format::Gradescope),
        set,
        seed: *seed,
        isolation: match wrap {
            Some(command) => Isolation::Wrap(command),
            None if arguments.no_sandbox => Isolation::None,
            None => Isolation::BuiltIn,
        },
        with_feedback: feedback.is_some(),
    };
    let mut marking = marking::mark(workbook, options, &request)?;
    ensure!(*format != Some(Format::Gradescope) || marking.marks.students.len() == 1, ONE_STUDENT);
    // Again, since it may have been edited meanwhile.
    let gradebook = open_gradebook()?;
    if let Some(gradebook) = &gradebook {
        gradebook.add_lateness(&mut marking.marks);
    }
    write(&marking.marks, *format, out.as_deref())?;
    marking.marks.warnings().iter().for_each(|warning| console::warn(warning));
    if let Some((gradebook, path)) = gradebook.zip(arguments.gradebook.as_ref()) {
        let Filled { cells, backup, warnings } =
            gradebook.fill(workbook, &marking.marks, *out_of)?;
        warnings.iter().for_each(|warning| console::warn(warning));
        let kept = backup.map(|path| format!(" The file as it was is {}.", shown(&path)));
        console::note(&format!(
            "Filled {} in {}.{}",
            count(cells, "cell"),
            shown(path),
            kept.unwrap_or_default()
        ));
    }
    if let Some(folder) = feedback {
        let pages = count(marking.write_feedback(workbook, folder)?, "page");
        console::note(&format!("Wrote {pages} of feedback in {}.", shown(folder)));
    }
    marking.finish()?;
    Ok(true)
}

fn check(
    GradeArguments { paths, format, out, gradebook, out_of, .. }: &GradeArguments,
) -> Result<()> {
    ensure!(*format != Some(Format::Gradescope) || paths.len() == 1, ONE_STUDENT);
    if let Some(absent) = paths.iter().find(|path| path.symlink_metadata().is_err()) {
        bail!(
            "there is no submission {}. Name a download, or each student's work; `--only` takes commas, as in `--only 1,2`.",
            shown(absent)
        );
    }
    ensure!(
        out_of.is_none_or(|it| it > 0.0 && it.is_finite()),
        "`--out-of` takes a number above zero"
    );
    let real = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
    ensure!(
        real(out).is_none() || real(out) != real(gradebook),
        "`--out` would overwrite the gradebook, which is filled in place. Name another file."
    );
    Ok(())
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
