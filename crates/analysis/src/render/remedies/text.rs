//! For the terminal: each remedy with its lines, then a table of all, and last the answer.

use super::{Sheet, cells, indented};
use crate::remedies::{Outcome, Remedy};
use crate::render::{Line, Tone, blank};
use crate::why::Answer;

/// A longer name goes on over further lines.
const NAME_WIDTH: usize = 30;

impl Sheet<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let remedies = self.remedies;
        let heading = format!("{}: {}", remedies.name, remedies.setting);
        let mut paragraphs = vec![self.text(Tone::Heading, "", &heading)];
        paragraphs.extend((0..remedies.tried.len()).map(|index| self.remedy(index)));
        paragraphs.extend([self.left_out(), self.table()]);
        paragraphs.extend(remedies.job.caveats.iter().map(|it| self.text(Tone::Faint, "", it)));
        paragraphs.extend(self.leak().map(|leak| self.text(Tone::Bad, "", &leak)));
        let (tone, conclusion) = self.conclusion();
        let steps = remedies.answer().map(|remedy| self.steps(remedy, "")).unwrap_or_default();
        paragraphs.push([self.text(tone, "", &conclusion), steps].concat());
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join(&blank())
    }

    fn text(&self, tone: Tone, prefix: &str, text: &str) -> Vec<Line> {
        tone.wrapped(prefix, text, self.width)
    }

    fn remedy(&self, index: usize) -> Vec<Line> {
        let remedy @ Remedy { change, outcome, .. } = &self.remedies.tried[index];
        let mut lines = self.text(Tone::Heading, "", &change.name());
        lines.extend(self.text(tone_of(outcome), "  ", &self.figures(outcome)));
        let is_its_twin = |it: &&Remedy| it.change.insertions() == change.insertions();
        let twin = self.remedies.tried[..index].iter().find(is_its_twin);
        if change.parts.len() == 1 && twin.is_none() {
            lines.extend(self.text(Tone::Plain, "  ", &self.small_print(remedy)));
            return [lines, self.steps(remedy, "  ")].concat();
        }
        let source = match twin {
            Some(twin) if change.parts.len() == 1 => twin.change.name(),
            _ => "each part".to_owned(),
        };
        let text = format!("It costs {}. Add the lines of {source}, above.", change.cost());
        [lines, self.text(Tone::Plain, "  ", &text), self.command(remedy, "  ")].concat()
    }

    /// The code has no margin and is never wrapped, so that it can be pasted as it stands.
    fn steps(&self, remedy: &Remedy, margin: &str) -> Vec<Line> {
        let mut lines = Vec::new();
        for insertion in remedy.change.insertions() {
            lines.push(Tone::Plain.line(format!("{margin}{}", self.place(&insertion))));
            lines.extend(indented(&insertion).iter().map(|code| Tone::Code.line(code)));
        }
        [lines, self.command(remedy, margin)].concat()
    }

    fn command(&self, remedy: &Remedy, margin: &str) -> Vec<Line> {
        let line = |command| Tone::Plain.line(format!("{margin}Start it with `{command}`."));
        Vec::from_iter(remedy.command.as_ref().map(line))
    }

    fn left_out(&self) -> Vec<Line> {
        let row = |(names, reason)| self.text(Tone::Plain, "  - ", &format!("{names}: {reason}"));
        let rows = Vec::from_iter(self.skipped().into_iter().flat_map(row));
        if rows.is_empty() { rows } else { [vec![Tone::Heading.line("Left out")], rows].concat() }
    }

    fn table(&self) -> Vec<Line> {
        let job = &self.remedies.job;
        if job.failure.is_some() {
            return Vec::new();
        }
        let row = |tone: Tone,
                   name: &str,
                   [allocated, reserved, fits]: [String; 3],
                   effect: &str| {
            let names =
                textwrap::wrap(name, textwrap::Options::new(NAME_WIDTH).subsequent_indent("  "));
            let fits = if job.fit.is_some() { format!("{fits:<6}") } else { String::new() };
            let first =
                format!("{:<NAME_WIDTH$} {allocated:>9} {reserved:>9}  {fits}{effect}", names[0]);
            let rest = names[1..].iter().map(|name| tone.line(name));
            Vec::from_iter([tone.line(first.trim_end())].into_iter().chain(rest))
        };
        let heads = ["allocated", "reserved", "fits"].map(String::from);
        let mut lines = row(Tone::Heading, "at the peak", heads, "change");
        lines.extend(row(tone_of(job), "as it is", cells(job), ""));
        for Remedy { change, outcome, .. } in &self.remedies.tried {
            lines.extend(row(
                tone_of(outcome),
                &change.name(),
                cells(outcome),
                &self.effect(outcome),
            ));
        }
        lines
    }
}

fn tone_of(outcome: &Outcome) -> Tone {
    if outcome.answer() == Some(Answer::Fits) { Tone::Good } else { Tone::Plain }
}
