//! Records what the book plays op by op: the steps that an exercise's page asks for, and the lab's
//! examples.

use crate::course::{Exercise, Manifest, RUST, Reference, Source, Workbook};
use crate::render::book::trace::{self, TracedProgram};
use crate::render::book::{self, GENERATED};
use crate::run::{Job, Options, Runner};
use anyhow::{Context, Result, ensure};
use files::shown;
use profiler::DeviceChoice;
use record::Trace;
use std::collections::BTreeMap;

const EXAMPLES: &str = "crates/lab/examples";
const PICTURES: &str = "book/src/pictures";
const EXAMPLE_MANIFEST: &str = r#"
    format = 1
    title = "An example"
    chapter = "None"
    symptom = "None"
    hints = []
    points = 0
    minutes = 1
    devices = ["1 GiB", "1 GiB", "1 GiB", "1 GiB"]
"#;
/// A request gets a frame if it is at least this part of the starter's peak.
const LEAST_PART: u64 = 500;

/// One picture that is to be made.
struct Picture {
    /// From the workbook's root.
    file: String,
    exercise: Exercise,
    trace: Trace,
    /// Two are played side by side, under these names. One is drawn after each step, with what it
    /// prints as captions.
    programs: Vec<(String, Source)>,
}

/// The name and the text of each file.
pub fn record(
    workbook: &Workbook,
    options: &Options,
    exercises: &[Exercise],
) -> Result<BTreeMap<String, String>> {
    let mut pictures = examples(workbook)?;
    for exercise in exercises {
        pictures.extend(asked_for_by_the_page(workbook, exercise)?);
    }
    if pictures.is_empty() {
        return Ok(BTreeMap::new());
    }
    let options = Options { device: DeviceChoice::Cpu, ..options.clone() };
    let runner = Runner::new(&workbook.in_language(&RUST), &options)?.shared_by(pictures.len());
    let made = |picture: &Picture| Ok((picture.file.clone(), draw(&runner, picture)?));
    Ok(runner.each("Recording", &pictures, made)?.into_iter().collect())
}

fn draw(runner: &Runner, Picture { file, exercise, trace, programs }: &Picture) -> Result<String> {
    let mut traced = Vec::new();
    for (name, source) in programs {
        let run = runner.run(Job { trace: Some(*trace), ..Job::new(exercise, source) })?;
        let failure = run.outcome.finding().filter(|_| !run.record.curve.out_of_memory);
        ensure!(
            failure.is_none() && !run.record.captures.is_empty(),
            "{file} cannot be recorded. {}",
            failure.map_or("The program has no such step.".to_owned(), |it| it.message)
        );
        if programs.len() == 1 {
            return Ok(trace::strip(&run.record.captures[1..], &run.output));
        }
        traced.push(TracedProgram {
            name: name.clone(),
            source: source.clone(),
            captures: run.record.captures,
        });
    }
    Ok(trace::player(&traced))
}

/// A page asks with a comment such as `<!-- steps: 2 -->` or `<!-- steps: 1 to 3 -->`.
fn asked_for_by_the_page(workbook: &Workbook, exercise: &Exercise) -> Result<Option<Picture>> {
    let path = workbook.root.join(book::page_path(&exercise.slug));
    let page = files::read_text(&path).unwrap_or_default();
    let Some((_, rest)) = page.split_once("<!-- steps:") else { return Ok(None) };
    let steps = rest.split("-->").next().unwrap_or_default();
    let (first, last) = steps.split_once("to").unwrap_or((steps, steps));
    let number = |text: &str| {
        let advice = || format!("{}: write `steps: 2`, or `steps: 1 to 3`", shown(&path));
        text.trim().parse().with_context(advice)
    };
    let exercise = workbook.in_language(&RUST).exercise(&exercise.slug)?;
    let own_peak = |it: &record::Sample| it.device(0).peak_requested - it.device(0).workspace;
    let least_bytes = Reference::load(&exercise)?.buggy.highest(own_peak) / LEAST_PART;
    Ok(Some(Picture {
        file: format!("{GENERATED}/{}.steps.answer.md", exercise.slug),
        trace: Trace { first_step: number(first)?, last_step: number(last)?, least_bytes },
        programs: vec![
            ("Buggy".to_owned(), exercise.starter()?),
            ("Fixed".to_owned(), exercise.solution_source()?),
        ],
        exercise,
    }))
}

/// An example named `x_buggy` is played as "Buggy", beside the other whose name begins with `x_`.
fn examples(workbook: &Workbook) -> Result<Vec<Picture>> {
    let mut programs = BTreeMap::<String, Vec<_>>::new();
    let mut paths = files::entries(&workbook.root.join(EXAMPLES)).unwrap_or_default();
    paths.sort();
    for path in paths {
        if let Some(name) = files::name_of(&path).strip_suffix(RUST.extension) {
            let (slug, variant) = name.rsplit_once('_').unwrap_or((name, ""));
            let mut letters = variant.chars();
            let first = letters.next().map(|it| it.to_ascii_uppercase());
            let label = String::from_iter(first.into_iter().chain(letters));
            let source = Source::of_text(&RUST, &files::read_text(&path)?);
            programs.entry(slug.to_owned()).or_default().push((label, source));
        }
    }
    let picture = |(slug, programs): (String, _)| {
        Ok(Picture {
            file: format!("{PICTURES}/{slug}.html"),
            exercise: Exercise::unwritten(&slug, Manifest::parse(EXAMPLE_MANIFEST)?, &RUST),
            trace: Trace { first_step: 0, last_step: usize::MAX, least_bytes: 4096 },
            programs,
        })
    };
    programs.into_iter().map(picture).collect()
}
