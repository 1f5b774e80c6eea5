//! A job's verdict, and how much of the job it speaks for.

use super::job::Report;
use super::paths::quote;
use crate::findings::{Finding, Verdict};
use crate::render::{Line, Tone, count};
use crate::why::Outlook;
use record::format_bytes;
use record::script::{Doubt, DoubtKind, Stop};

const MOST_DOUBTS: usize = 5;

impl Report<'_> {
    pub(crate) fn findings(&self) -> Vec<Line> {
        let diagnosis = self.diagnosis;
        let mut lines = Vec::new();
        if diagnosis.findings.is_empty() {
            lines.extend(self.nothing_found());
        }
        let is_unknown = diagnosis.verdict() == "unknown";
        for finding in &diagnosis.findings {
            let (tone, label) = match is_unknown {
                true => (Tone::Heading, "? unknown: ".to_owned()),
                false => (Tone::Bad, format!("✗ {}: ", finding.verdict)),
            };
            lines.extend(tone.wrapped(&label, &finding.message, self.width));
            if matches!(finding.verdict, Verdict::Crashed | Verdict::Timeout) {
                lines.extend(self.failure());
            }
        }
        if let Some(test) = diagnosis.guess_behind_the_growth() {
            let text =
                "That is so where this test comes out as it did here, on a value that was made up:";
            lines.extend(self.text(Tone::Plain, text));
            lines.extend(quote(self.code, test, 2));
        }
        // What was not reached may change where the job ends up.
        let is_in_doubt = diagnosis.doubts().any(|doubt| doubt.kind != DoubtKind::Limit);
        let outlook = diagnosis.outlook.map(|it| Outlook {
            peak_at_the_end: it.peak_at_the_end.filter(|_| !is_in_doubt),
            ..it
        });
        match (&diagnosis.harmless, outlook) {
            (Some(finding), outlook) if diagnosis.findings.is_empty() => {
                lines.extend(self.harmless(finding, outlook));
            }
            (_, Some(outlook)) => lines.extend(self.text(Tone::Plain, &where_it_leads(outlook))),
            _ => {}
        }
        lines.extend(self.cycles());
        lines.extend(self.odd_batch());
        lines
    }

    fn nothing_found(&self) -> Vec<Line> {
        let diagnosis = self.diagnosis;
        if diagnosis.verdict() == "unknown" {
            let text = match diagnosis.script {
                Some(_) => {
                    "Nothing was wrong in the part that was run, but that is not the whole job."
                }
                None => "It takes three steps to see growth, and this snapshot has fewer.",
            };
            return Tone::Heading.wrapped("? unknown: ", text, self.width);
        }
        let text = match diagnosis.summary().growth_per_step {
            _ if diagnosis.harmless.is_some() => "Nothing piles up that matters.".to_owned(),
            Some(0) => "Nothing piles up from step to step.".to_owned(),
            Some(bytes) => {
                format!(
                    "Memory grows {} a token, as a KV cache does by design.",
                    format_bytes(bytes)
                )
            }
            None => "It ran to its end, and nothing piled up.".to_owned(),
        };
        Tone::Good.wrapped("✓ steady: ", &text, self.width)
    }

    fn harmless(&self, finding: &Finding, outlook: Option<Outlook>) -> Vec<Line> {
        let leads = outlook.map(where_it_leads).unwrap_or_default();
        let mut lines = self.text(Tone::Plain, &format!("{} {leads}", finding.message));
        if let Some(variable) = &self.diagnosis.harmless_holder {
            lines.extend(self.text(Tone::Plain, &format!("It is kept in {}.", variable.path)));
            lines.extend(variable.set_at.iter().filter_map(|place| quote(self.code, place, 2)));
        }
        lines
    }

    fn cycles(&self) -> Vec<Line> {
        let Some(script) = &self.diagnosis.script else { return Vec::new() };
        // Libraries make small cycles of their own.
        if script.collected <= self.diagnosis.summary().peak_allocated.unwrap_or(0) / 20 {
            return Vec::new();
        }
        let text = format!(
            "Reference cycles pile up to {} before Python's collector frees them. It runs by the count of \
             objects, and not when the device fills up.",
            format_bytes(script.collected)
        );
        self.text(Tone::Plain, &text)
    }

    fn odd_batch(&self) -> Vec<Line> {
        let batch = self.diagnosis.script.as_ref().and_then(|script| script.odd_batch.as_ref());
        let Some(batch) = batch else { return Vec::new() };
        let others = match batch.smallest == batch.usual {
            true => format!("{:?}", batch.usual),
            false => format!("from {:?} to {:?}", batch.smallest, batch.usual),
        };
        let text = format!(
            "The batch of step {} is far larger than the others: {:?}, where they are {others}.",
            batch.step, batch.shape
        );
        let place = batch.places.iter().filter_map(|place| quote(self.code, place, 2));
        self.text(Tone::Plain, &text).into_iter().chain(place).collect()
    }

    /// What the run did not reach, and how to reach it.
    pub(super) fn unreached(&self) -> Vec<Line> {
        let doubts = Vec::from_iter(self.diagnosis.doubts());
        if doubts.is_empty() {
            return Vec::new();
        }
        let mut lines = self.text(Tone::Heading, "What the run did not reach:");
        for Doubt { text, places, .. } in doubts.iter().take(MOST_DOUBTS) {
            lines.extend(Tone::Plain.wrapped("· ", &sentence(text), self.width));
            let mut places = places.clone();
            places.dedup();
            lines.extend(places.iter().rev().filter_map(|place| quote(self.code, place, 2)));
        }
        if let more @ 1.. = doubts.len().saturating_sub(MOST_DOUBTS) {
            lines.push(Tone::Faint.line(format!("· {} more; see `--json`.", count(more, "place"))));
        }
        if doubts.iter().any(|doubt| doubt.kind != DoubtKind::MadeUp) {
            lines.extend(self.text(Tone::Plain, self.how_to_reach()));
        }
        if doubts.iter().any(|doubt| doubt.kind == DoubtKind::MadeUp) {
            let text = "A real GPU would settle such a test. Without one, put `True` or `False` in its place, and ask again.";
            lines.extend(self.text(Tone::Plain, text));
        }
        lines
    }

    fn stop(&self) -> Option<Stop> {
        self.diagnosis.script.as_ref()?.reached.stop
    }

    /// A sentence for the heading.
    pub(super) fn why_it_was_stopped(&self) -> &'static str {
        match self.stop() {
            None => "",
            Some(Stop::Enough) if self.diagnosis.doubts().next().is_some() => {
                " It was stopped there."
            }
            Some(Stop::Enough) => " More would show nothing new; see `--steps`.",
            Some(Stop::Steps) => " It was stopped there; see `--steps`.",
            Some(Stop::Time) => " Then its time was up.",
            Some(Stop::Interrupt) => " Then it was interrupted.",
            Some(Stop::Host) => " Then the host's memory ran short.",
            Some(Stop::Disk) => " Then the temporary folder ran short of room.",
        }
    }

    fn how_to_reach(&self) -> &'static str {
        match self.stop() {
            Some(Stop::Steps) => "Without `--steps`, it runs until it has.",
            Some(Stop::Interrupt) => "Left to run, it goes on until it has, or until `--timeout`.",
            Some(Stop::Host) => {
                "`--memory-limit` gives it more of the host, if the machine has that."
            }
            Some(Stop::Disk) => {
                "Set TMPDIR to a folder with more room, or switch the job's saves off."
            }
            Some(Stop::Enough) => "Mend the growth, and ask again.",
            _ => {
                "`--timeout` gives it longer. Or have these come sooner, with less data or shorter intervals, \
                 and keep the batches as they are."
            }
        }
    }
}

fn where_it_leads(outlook: Outlook) -> String {
    let (room, step) = (format_bytes(outlook.room), round(outlook.runs_out_at_step));
    match (outlook.job_steps, outlook.peak_at_the_end) {
        (Some(all), _) if outlook.runs_out() == Some(true) => {
            format!(
                "At that rate, {room} is full near step {step}, and it goes on to {}.",
                with_commas(all)
            )
        }
        (Some(all), Some(peak)) => format!(
            "By step {}, where that ends, the peak is {}. It would take {step} steps to fill {room}.",
            with_commas(all),
            format_bytes(peak)
        ),
        _ => format!("At that rate, {room} is full near step {step}."),
    }
}

/// To three figures.
fn round(number: u64) -> String {
    let unit = 10_u64.pow(number.checked_ilog10().unwrap_or(0).saturating_sub(2));
    with_commas(number / unit * unit)
}

fn with_commas(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    let first = String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase));
    format!("{first}{}.", letters.as_str())
}
