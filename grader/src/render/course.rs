//! The course as a whole: its list of exercises, its verdicts, and its hints.

use crate::course::words::{command, command_in};
use crate::course::{Exercise, Language, Status};
use crate::judge::Graded;
use analysis::render::{Line, Tone, blank};

pub const ALL_DONE: &str =
    "Every exercise is fixed. The book's field guide takes it from here to PyTorch.";

/// A line for each exercise. The one at `cursor` is marked.
pub fn rows(exercises: &[Exercise], statuses: &[Status], cursor: Option<usize>) -> Vec<Line> {
    let width = exercises.iter().map(|exercise| exercise.label().len()).max().unwrap_or(0);
    let mut rows = Vec::new();
    for (index, (exercise, status)) in exercises.iter().zip(statuses).enumerate() {
        let pointer = if cursor == Some(index) { '>' } else { ' ' };
        let (tone, mark) = match status {
            _ if status.is_fixed() => (Tone::Good, '✓'),
            Status::Judged(_) => (Tone::Plain, '✗'),
            _ => (Tone::Plain, '·'),
        };
        let label = exercise.label();
        let title = &exercise.manifest.title;
        rows.push(
            tone.line(format!("{pointer}{mark} {label:width$}  {:13}  {title}", status.name())),
        );
    }
    rows
}

/// Those rows under their chapters, with the count and the next step.
pub fn list(exercises: &[Exercise], statuses: &[Status]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut last_chapter = None;
    for (exercise, row) in exercises.iter().zip(rows(exercises, statuses, None)) {
        let chapter = &exercise.manifest.chapter;
        if last_chapter != Some(&chapter.0) {
            lines.push(Tone::Heading.line(chapter.to_string()));
            last_chapter = Some(&chapter.0);
        }
        lines.push(row);
    }
    let fixed = statuses.iter().filter(|status| status.is_fixed()).count();
    lines.extend([blank(), score(fixed, exercises.len())]);
    if let Some(next) = statuses.iter().position(|status| !status.is_fixed()) {
        lines.push(next_step(&exercises[next].slug, exercises[next].language));
    }
    lines
}

/// A line for each verdict, and the count.
pub fn verdicts(results: &[Graded]) -> Vec<Line> {
    let width = results.iter().map(|graded| graded.exercise.label().len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for graded in results {
        let (tone, mark) =
            if graded.is_fixed() { (Tone::Good, '✓') } else { (Tone::Plain, '✗') };
        let message = graded.findings.first().map_or("", |finding| &finding.message);
        let gist = message.split([';', ':']).next().unwrap_or_default();
        let text =
            format!("{mark} {:width$}  {:13}  {gist}", graded.exercise.label(), graded.verdict());
        lines.push(tone.line(text.trim_end()).cut(100));
    }
    lines.push(score(results.iter().filter(|graded| graded.is_fixed()).count(), results.len()));
    lines
}

fn score(fixed: usize, total: usize) -> Line {
    Tone::Heading.line(format!("{fixed} of {total} fixed"))
}

pub fn next_step(slug: &str, language: &Language) -> Line {
    Tone::Code.line(format!("Next   {}", command_in(language, &format!("check {slug}"))))
}

/// The first `seen` hints, of which the last is new.
pub fn hints(exercise: &Exercise, seen: usize, width: usize) -> Vec<Line> {
    let hints = exercise.hints();
    let mut lines = Vec::new();
    for (number, hint) in (1..).zip(&hints[..seen]) {
        let tone = if number == seen { Tone::Plain } else { Tone::Faint };
        lines.extend(tone.wrapped(&format!("Hint {number} of {}: ", hints.len()), &hint.0, width));
        lines.push(blank());
    }
    lines.push(Tone::Code.line(match &exercise.solution {
        _ if hints.is_empty() => {
            "This exercise has no hints. `why` says what holds the memory.".to_owned()
        }
        _ if seen < hints.len() => "Ask again (h in watch mode) for the next hint.".to_owned(),
        Some(_) => format!("For the fix: {}", command(&format!("solution {}", exercise.slug))),
        None => "That was the last hint.".to_owned(),
    }));
    lines
}
