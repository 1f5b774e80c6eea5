//! One judged exercise, in words and as JSON.

use super::{Line, Tone, WIDTH, blank, command, plot};
use crate::files::shown;
use crate::judge::{Counter, Graded, Verdict, memory};
use crate::manifest::Judged;
use record::format_bytes;
use serde_json::{Value, json};
use std::path::Path;

const OUTPUT_LINES: usize = 40;

pub fn heading(graded: &Graded) -> Line {
    Tone::Heading.line(format!("{}: {}", graded.exercise.label(), graded.exercise.manifest.title))
}

/// The verdict, and each finding below it.
pub fn findings(graded: &Graded, width: usize) -> Vec<Line> {
    if graded.is_fixed() {
        return Tone::Good.wrapped(
            "✓ fixed: ",
            "Nothing piles up, the peak is within its budget, and the results are the same.",
            width,
        );
    }
    let mut lines = Vec::new();
    for finding in &graded.findings {
        lines.extend(Tone::Bad.wrapped(
            &format!("✗ {}: ", finding.verdict),
            &finding.message,
            width,
        ));
    }
    lines
}

/// What the peak may be, which the student is told whether or not it is passed.
pub fn budget(graded: &Graded) -> String {
    let manifest = &graded.exercise.manifest;
    // What runs into a device's capacity is the reserved memory.
    let by_capacity = graded.reference.buggy.out_of_memory && manifest.budget.is_none();
    let counter = if by_capacity || manifest.judge.contains(&Judged::Reserved) {
        Counter::Reserved
    } else {
        Counter::Allocated
    };
    let of_device =
        |device| memory::budget(counter, device, &graded.reference, manifest).map(format_bytes);
    let budgets: Vec<_> = (0..manifest.devices.0.len()).filter_map(of_device).collect();
    let each = if budgets.len() > 1 { ", device by device" } else { "" };
    format!("{} {} at the peak{each}", budgets.join(" and "), counter.name())
}

/// The head and the tail of a text, in at most `most` lines.
pub fn excerpt(text: &str, most: usize) -> Vec<Line> {
    let mut lines: Vec<_> = text
        .trim_end()
        .lines()
        .map(|line| Tone::Plain.line(format!("  {line}")).cut(400))
        .collect();
    if lines.len() > most.max(2) {
        let (head, tail) = ((most / 2).max(1), most.saturating_sub(1) / 2);
        lines.splice(
            head..lines.len() - tail,
            [Tone::Faint.line("  [output cut: its head and its tail are shown]")],
        );
    }
    lines
}

/// Rustc's message, with paths that open from the current folder.
pub fn compiler_message(message: &str, src: &Path) -> Vec<Line> {
    let message = message.replace("--> src/", &format!("--> {}/", shown(src)));
    let tone = |line: &str| if line.starts_with("error") { Tone::Bad } else { Tone::Plain };
    message.trim_end().lines().map(|line| tone(line).line(line).cut(400)).collect()
}

/// Everything about one exercise. `src` is the folder that its source came from.
pub fn full(graded: &Graded, src: &Path) -> Vec<Line> {
    let mut lines = vec![heading(graded)];
    if !graded.is_fixed() {
        lines.extend(Tone::Plain.wrapped("", &graded.exercise.manifest.symptom.0, WIDTH));
    }
    lines.push(blank());
    if !graded.run.output.trim().is_empty() {
        lines.push(Tone::Faint.line("The program printed:"));
        lines.extend(excerpt(&graded.run.output, OUTPUT_LINES));
        lines.push(blank());
    }
    match graded.run.compiler_message() {
        Some(message) => lines.extend(compiler_message(message, src)),
        None => lines.extend(plot::lines(graded, WIDTH, 8)),
    }
    lines.push(blank());
    lines.extend(findings(graded, WIDTH));
    lines.push(Tone::Faint.line(format!("Budget: {}.", budget(graded))));
    if !graded.is_fixed() {
        let slug = &graded.exercise.slug;
        let elsewhere = (src != graded.exercise.src())
            .then(|| shlex::try_quote(&shown(src)).map(|path| format!(" --source {path}")).ok());
        let source = elsewhere.flatten().unwrap_or_default();
        lines.extend([blank(), Tone::Code.line(format!("Open   {}", shown(&src.join("main.rs"))))]);
        if matches!(graded.verdict(), Verdict::Grows | Verdict::LeftBehind | Verdict::PeakTooHigh)
            || graded.run.curve.out_of_memory
        {
            lines.push(
                Tone::Code.line(format!("Ask    {}", command(&format!("why {slug}{source}")))),
            );
        }
        lines
            .push(Tone::Code.line(format!("Then   {}", command(&format!("check {slug}{source}")))));
    }
    lines
}

pub fn json(graded: &Graded) -> Value {
    let Graded { exercise, run, reference, findings, .. } = graded;
    let budgets = |device| {
        let of = |counter| memory::budget(counter, device, reference, &exercise.manifest);
        json!({ "allocated": of(Counter::Allocated), "reserved": of(Counter::Reserved) })
    };
    json!({
        "name": exercise.slug,
        "number": exercise.number,
        "verdict": graded.verdict(),
        "findings": findings,
        "budgets": (0..exercise.manifest.devices.0.len()).map(budgets).collect::<Vec<_>>(),
        "curve": run.curve,
        "results": run.training.results,
        "output": run.output,
        "compiler_message": run.compiler_message(),
    })
}
