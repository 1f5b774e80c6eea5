//! What watch mode shows, laid out for the terminal's size.

use super::{State, View};
use crate::judge::Graded;
use crate::render::why;
use crate::render::{course, plot, verdict};
use analysis::render::why::Room;
use analysis::render::{Line, Tone, bar, blank, excerpt};
use files::shown;

/// A plot needs this many lines for its labels, and at least this many rows.
const PLOT_LABELS: usize = 4;
const PLOT_ROWS: std::ops::RangeInclusive<usize> = 3..=16;

/// Exactly `height` lines, none wider than `width`.
pub fn lines(state: &mut State, width: usize, height: usize) -> Vec<Line> {
    let exercise = state.exercise();
    let total = state.exercises.len();
    let fixed = state.statuses.iter().filter(|status| status.is_fixed()).count();
    let activity = if state.is_running { "   running…" } else { "" };
    let mut lines = vec![
        Tone::Faint.line(format!(
            "Leaklings {} {fixed}/{total} fixed in {}{activity}",
            bar(fixed, total, (width / 3).min(24)),
            exercise.language.title
        )),
        Tone::Heading.line(format!("{}: {}", exercise.label(), exercise.manifest.title)),
    ];
    let room = height.saturating_sub(lines.len() + 1);
    let body: Vec<_> =
        body(state, width, room).iter().flat_map(|line| line.folded(width)).collect();
    if let View::List { cursor } = state.view {
        state.scroll = state.scroll.clamp((cursor + 1).saturating_sub(room.max(1)), cursor);
    }
    state.scroll = state.scroll.min(body.len().saturating_sub(room));
    let more = if body.len() > room { "↑↓ scroll  " } else { "" };
    lines.extend(body.into_iter().skip(state.scroll).take(room));
    lines.resize(height.saturating_sub(1), blank());
    lines.push(Tone::Code.line(match state.view {
        _ if width < 72 => "q quit  h w l o r n".to_owned(),
        View::Curve => {
            format!("{more}h hint  w why  l list  o output  r run again  n next  q quit")
        }
        View::List { .. } => format!("↑↓ choose among {total}  enter open  esc back  q quit"),
        _ => format!("{more}esc back  h hint  w why  l list  r run again  n next  q quit"),
    }));
    lines.iter().map(|line| line.cut(width)).collect()
}

fn body(state: &State, width: usize, room: usize) -> Vec<Line> {
    match (&state.view, &state.result) {
        (View::Hint(hints), _) => [vec![blank()], hints.clone()].concat(),
        (View::List { cursor }, _) => {
            let rows = course::rows(&state.exercises, &state.statuses, Some(*cursor));
            rows.iter().map(|row| row.cut(width)).collect()
        }
        (_, Some(Err(error))) => Tone::Bad.wrapped("The grader failed: ", error, width),
        (View::Why, Some(Ok((graded, Some(explanation))))) => {
            why::lines(graded, explanation.as_ref(), Room { width, height: room, cuts_code: true })
        }
        (View::Why, _) => vec![blank(), Tone::Faint.line("Looking for what holds the memory…")],
        (View::Output, Some(Ok((graded, _)))) if graded.run.output.trim().is_empty() => {
            vec![Tone::Faint.line("The program printed nothing.")]
        }
        (View::Output, Some(Ok((graded, _)))) => excerpt(&graded.run.output, usize::MAX),
        (_, result) => {
            let exercise = state.exercise();
            let mut lines = Tone::Plain.wrapped("", exercise.symptom(), width);
            let entry = exercise.source_folder().join(exercise.language.entry_file);
            lines.push(Tone::Code.line(format!("Edit {}", shown(&entry))));
            if let Some(Ok((graded, _))) = result {
                lines.extend(outcome(state, graded, width, room.saturating_sub(lines.len())));
            }
            lines
        }
    }
}

/// The curve, the verdict and the end of the output. The curve takes the room that is left.
fn outcome(state: &State, graded: &Graded, width: usize, room: usize) -> Vec<Line> {
    let mut words = verdict::findings(graded, width);
    if let Some(message) = graded.run.compiler_message() {
        let folder = graded.exercise.source_folder();
        let message = verdict::compiler_message(message, graded.source.language, &folder);
        return [vec![blank()], words, message].concat();
    }
    if state.is_provisional {
        words = vec![Tone::Faint.line("The curve is right. Running again, with another seed…")];
    }
    words.push(match graded.is_fixed() {
        true if state.is_provisional => blank(),
        false => Tone::Faint.line(format!("Budget: {}.", verdict::budget(graded))),
        true if state.offers_a_draw() => {
            Tone::Good.line("Every exercise is fixed. Press d to draw a blind case.")
        }
        true if state.is_all_fixed() => Tone::Good.line(course::ALL_DONE),
        true => Tone::Good.line("Press n for the next exercise."),
    });
    let spare = room.saturating_sub(words.len() + PLOT_LABELS + PLOT_ROWS.start() + 2);
    let printed: Vec<_> = graded.run.output.trim_end().lines().collect();
    let tail = &printed[printed.len().saturating_sub(spare.clamp(1, 3))..];
    words.extend(tail.iter().map(|line| Tone::Faint.line(format!("> {line}")).cut(width)));

    let rows = room.saturating_sub(words.len() + PLOT_LABELS).min(*PLOT_ROWS.end());
    let curve = if PLOT_ROWS.contains(&rows) {
        plot::lines(graded, width.min(120), rows)
    } else {
        Vec::new()
    };
    curve.iter().map(|line| line.cut(width)).chain(words).collect()
}
