//! One judged exercise, in words.

use super::{plot, price};
use crate::course::words::command;
use crate::course::{Judged, Language};
use crate::judge::{Graded, memory};
use analysis::findings::Counter;
use analysis::render::excerpt;
use analysis::render::{Line, Tone, WIDTH, blank};
use files::shown;
use record::format_bytes;
use std::path::Path;

const OUTPUT_LINES: usize = 40;

pub fn heading(graded: &Graded) -> Line {
    Tone::Heading.line(format!("{}: {}", graded.exercise.label(), graded.exercise.manifest.title))
}

/// The verdict, with each finding and note below it.
pub fn findings(graded: &Graded, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    if graded.is_fixed() {
        let text = "Nothing piles up, the peak is within its budget, and the results are the same.";
        lines.extend(Tone::Good.wrapped("✓ fixed: ", text, width));
    }
    for finding in &graded.findings {
        let prefix = format!("✗ {}: ", finding.verdict);
        lines.extend(Tone::Bad.wrapped(&prefix, &finding.message, width));
    }
    for note in graded.notes.iter().chain(&price::sentence(graded)) {
        lines.extend(Tone::Plain.wrapped("· ", note, width));
    }
    lines
}

/// What the peak may be, which the student is told whether or not it is passed.
pub fn budget(graded: &Graded) -> String {
    let manifest = &graded.exercise.manifest;
    // What runs into a device's capacity is the reserved memory.
    let by_capacity = graded.reference.buggy.out_of_memory && manifest.budget.is_none();
    let counter = if by_capacity || manifest.judges(Judged::Reserved) {
        Counter::Reserved
    } else {
        Counter::Allocated
    };
    let of_device = |device| memory::budget(counter, device, graded.standard()).map(format_bytes);
    let budgets: Vec<_> = (0..manifest.device_count()).filter_map(of_device).collect();
    let (sizes, each) = match &budgets[..] {
        [only] => (only.clone(), ""),
        [first, rest @ ..] if rest.iter().all(|it| it == first) => {
            (first.clone(), ", on each device")
        }
        _ => (budgets.join(" and "), ", device by device"),
    };
    format!("{sizes} {} at the peak{each}", counter.name())
}

/// The compiler's message, with paths that open from the current folder.
pub fn compiler_message(message: &str, language: &Language, folder: &Path) -> Vec<Line> {
    let pointer = language.error_pointer;
    let as_compiled = format!("{pointer}{}/", language.source_folder);
    let message = message.replace(&as_compiled, &format!("{pointer}{}/", shown(folder)));
    let tone = |line: &str| if line.starts_with("error") { Tone::Bad } else { Tone::Plain };
    message.trim_end().lines().map(|line| tone(line).line(line).cut(400)).collect()
}

/// Everything about one exercise. `folder` is where its source came from.
pub fn full(graded: &Graded, folder: &Path) -> Vec<Line> {
    [run(graded, folder), conclusion(graded, folder)].concat()
}

/// Its first part: what the program printed, and its curve.
pub fn run(graded: &Graded, folder: &Path) -> Vec<Line> {
    let mut lines = vec![heading(graded)];
    if !graded.is_fixed() {
        lines.extend(Tone::Plain.wrapped("", graded.exercise.symptom(), WIDTH));
    }
    lines.push(blank());
    if !graded.run.output.trim().is_empty() {
        lines.push(Tone::Faint.line("The program printed:"));
        lines.extend(excerpt(&graded.run.output, OUTPUT_LINES));
        lines.push(blank());
    }
    match graded.run.compiler_message() {
        Some(message) => lines.extend(compiler_message(message, graded.source.language, folder)),
        None => lines.extend(plot::lines(graded, WIDTH, 8)),
    }
    lines.push(blank());
    lines
}

/// The rest: the verdict, and what to do next.
pub fn conclusion(graded: &Graded, folder: &Path) -> Vec<Line> {
    let mut lines = findings(graded, WIDTH);
    lines.push(Tone::Faint.line(format!("Budget: {}.", budget(graded))));
    if !graded.is_fixed() {
        lines.push(blank());
        lines.extend(next_steps(graded, folder));
    }
    lines
}

fn next_steps(graded: &Graded, folder: &Path) -> Vec<Line> {
    let mut arguments = graded.exercise.slug.clone();
    if folder != graded.exercise.source_folder()
        && let Ok(quoted) = shlex::try_quote(&shown(folder))
    {
        arguments += &format!(" --source {quoted}");
    }
    let entry = shown(&folder.join(graded.source.language.entry_file));
    let others = if graded.source.has_modules() { " and the files beside it" } else { "" };
    let mut steps = vec![format!("Open   {entry}{others}")];
    if graded.verdict().is_about_the_curve() || graded.curve().out_of_memory {
        steps.push(format!("Ask    {}", command(&format!("why {arguments}"))));
    }
    steps.push(format!("Then   {}", command(&format!("check {arguments}"))));
    steps.iter().map(|step| Tone::Code.line(step)).collect()
}
