//! A job's remedies as text, JSON and HTML. This file has the words that the text and the HTML share.

mod html;
mod json;
mod text;

pub use html::html;
pub use json::json;

use super::Tone;
use crate::remedies::{Effect, Outcome, Remedies, Remedy, Status};
use crate::why::Answer;
use record::cell::file_and_line;
use record::format_bytes;
use record::remedy::Insertion;

pub struct Sheet<'a> {
    pub remedies: &'a Remedies,
    /// The code on a line of one of the user's files.
    pub code: &'a dyn Fn(&str, u32) -> Option<String>,
    /// Of the text. The HTML has none.
    pub width: usize,
}

impl Sheet<'_> {
    /// What the user should do, as a paragraph.
    fn conclusion(&self) -> (Tone, String) {
        let Remedies { name, job, .. } = self.remedies;
        if let Some(failure) = &job.failure {
            let text = format!("{name} fails as it is, so no remedy was tried. `why` says more.");
            return (Tone::Bad, format!("{text} {failure}"));
        }
        let Some(fit) = &job.fit else {
            let text = "No card was named, so there is no fit to judge. Name one with `--gpu` or \
                        `--gpu-memory`, and remedies are combined until the job fits.";
            return (Tone::Plain, text.to_owned());
        };
        let room = format_bytes(fit.available);
        let (how, outcome) = match self.remedies.answer() {
            Some(remedy) => (format!("with {}", remedy.change.name()), &remedy.outcome),
            None if job.has_room => ("as it is".to_owned(), job),
            None => return (Tone::Bad, self.none_fits(&room)),
        };
        let needs =
            needs_of(outcome).map_or(String::new(), |it| format!(": it needs {it} of {room}"));
        if outcome.answer() == Some(Answer::Fits) {
            return (Tone::Good, format!("{name} fits {how}{needs}."));
        }
        let doubt = outcome.fit.iter().flat_map(|fit| fit.reasons.last()).cloned();
        let text = format!("It is unknown whether {name} fits {how}{needs}.");
        (Tone::Plain, format!("{text} {} `why` says more.", String::from_iter(doubt)))
    }

    fn none_fits(&self, room: &str) -> String {
        let Remedies { name, job, leak, .. } = self.remedies;
        let mut sentences = vec![format!("No remedy that was tried makes {name} fit in {room}.")];
        if job.answer() == Some(Answer::Unknown) {
            sentences.push("As it is, it may or may not fit.".to_owned());
        }
        sentences.extend(self.nearest());
        if leak.is_none() {
            sentences.push("Try a smaller batch: `fit --vary` finds the largest.".to_owned());
        }
        sentences.join(" ")
    }

    fn nearest(&self) -> Option<String> {
        let needs = |remedy: &&Remedy| remedy.outcome.fit.as_ref()?.needs;
        let helps = |it: &&Remedy| it.outcome.effect_on(&self.remedies.job) == Effect::Better;
        let known = self.remedies.tried.iter().filter(|it| needs(it).is_some()).filter(helps);
        let remedy = known.min_by_key(needs)?;
        let is_close = remedy.outcome.answer() == Some(Answer::Unknown);
        Some(format!(
            "The nearest is {}, which needs {}{}.",
            remedy.change.name(),
            needs_of(&remedy.outcome).unwrap_or_default(),
            if is_close { ", and may or may not fit" } else { "" }
        ))
    }

    fn leak(&self) -> Option<String> {
        let growth = self.remedies.leak.as_ref()?;
        Some(format!(
            "{} leaks. {growth} No remedy mends a leak: at best it runs out later. `why` names what holds the memory, so mend that first.",
            self.remedies.name
        ))
    }

    /// As in `-35%`, of the allocated bytes unless it says otherwise.
    fn effect(&self, outcome: &Outcome) -> String {
        let job = &self.remedies.job;
        let effect = outcome.effect_on(job);
        let percent = |now: u64, then: u64| 100.0 * (now as f64 / then.max(1) as f64 - 1.0);
        let change = outcome.peak.zip(job.peak).and_then(|(now, then)| {
            let allocated = (percent(now.allocated, then.allocated), "");
            let reserved = (percent(now.reserved, then.reserved), " reserved");
            let agrees =
                |&(it, _): &(f64, &str)| it.abs() >= 1.0 && (it > 0.0) == (effect == Effect::Worse);
            [allocated, reserved].into_iter().find(agrees)
        });
        match (effect, change) {
            (Effect::Same, _) => "no change".to_owned(),
            (Effect::Unknown, _) => "unknown".to_owned(),
            (Effect::Better, Some((percent, of))) => format!("{percent:+.0}%{of}"),
            (Effect::Worse, Some((percent, of))) => format!("worse, {percent:+.0}%{of}"),
            (Effect::Better, None) => "better".to_owned(),
            (Effect::Worse, None) => "worse".to_owned(),
        }
    }

    /// The new peak and the fit, as sentences.
    fn figures(&self, outcome: &Outcome) -> String {
        let peak = match outcome.peak {
            Some(peak) => format!(
                "The peak is {} allocated, and {} reserved ({}).",
                format_bytes(peak.allocated),
                format_bytes(peak.reserved),
                self.effect(outcome)
            ),
            None => "It ran out of memory, so its peak is not known.".to_owned(),
        };
        peak + match outcome.answer() {
            Some(Answer::Fits) => " It fits.",
            Some(Answer::DoesNotFit) => " It does not fit.",
            Some(Answer::Unknown) if outcome.has_room => " It fits as far as it was run.",
            Some(Answer::Unknown) => " Whether it fits is unknown.",
            None => "",
        }
    }

    /// The cost, the notes, and the caveats that the job itself does not have.
    fn small_print(&self, remedy: &Remedy) -> String {
        let is_new = |it: &&String| !self.remedies.job.caveats.contains(it);
        let caveats = remedy.outcome.caveats.iter().filter(is_new).map(String::as_str);
        let cost = format!("It costs {}.", remedy.change.cost());
        Vec::from_iter([&cost[..]].into_iter().chain(remedy.change.notes()).chain(caveats))
            .join(" ")
    }

    /// As in ``Add above train.py:24 (`for batch in loader:`):``.
    fn place(&self, insertion: &Insertion) -> String {
        let Insertion { file, line, indent, .. } = insertion;
        let code = (self.code)(file, *line).map(|code| Tone::Plain.line(code).cut(40));
        let code = code.map_or(String::new(), |code| format!(" (`{}`)", code.text()));
        let tabs = if indent.contains('\t') { ", indented with that line's tabs" } else { "" };
        format!("Add above {}{code}{tabs}:", file_and_line(file, *line))
    }

    /// Each reason once, with all the remedies that it stands for.
    fn skipped(&self) -> Vec<(String, String)> {
        let all = &self.remedies.skipped;
        let groups = all.chunk_by(|a, b| (a.status, &a.reason) == (b.status, &b.reason));
        Vec::from_iter(groups.map(|group| {
            let names = Vec::from_iter(group.iter().map(|it| it.name.as_str())).join(", ");
            let names = names.replace(" GPUs, sharding over", ",");
            let failed = if group[0].status == Status::Failed { " failed" } else { "" };
            (format!("{names}{failed}"), format!("{}.", group[0].reason.trim_end_matches('.')))
        }))
    }
}

fn needs_of(outcome: &Outcome) -> Option<String> {
    outcome.fit.as_ref()?.needs.map(format_bytes)
}

/// The cells of a row: the allocated bytes, the reserved ones, and the fit.
fn cells(outcome: &Outcome) -> [String; 3] {
    let size = |bytes: Option<u64>| bytes.map_or("?".to_owned(), format_bytes);
    let fits = match outcome.answer() {
        Some(Answer::Fits) => "yes",
        Some(Answer::DoesNotFit) => "no",
        Some(Answer::Unknown) => "?",
        None => "",
    };
    let peak = outcome.peak;
    [size(peak.map(|it| it.allocated)), size(peak.map(|it| it.reserved)), fits.to_owned()]
}

/// As they go into the file.
fn indented(insertion: &Insertion) -> Vec<String> {
    Vec::from_iter(insertion.code.lines().map(|line| format!("{}{line}", insertion.indent)))
}
