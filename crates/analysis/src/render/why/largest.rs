//! The answer of `fit --vary`, in words and in JSON.

use super::job::{Report, paragraphs};
use super::paths::quote;
use crate::largest::{End, Evidence, Outcome, Point, Search};
use crate::render::{Line, Tone, json};
use crate::why::{Diagnosis, Fit};
use record::format_bytes;
use serde_json::{Value, json};

pub struct Largest<'a> {
    pub search: &'a Search,
    /// The code on a line of one of the user's files.
    pub code: &'a dyn Fn(&str, u32) -> Option<String>,
    pub width: usize,
}

impl Largest<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let caveats = self.of_the_whole_job(|report| report.caveats());
        paragraphs([self.plot(), self.answer(), self.oddities(), self.failures(), caveats])
    }

    pub fn json(&self) -> Value {
        let search = self.search;
        let diagnosis =
            search.largest().and_then(|it| search.points[&it].seen.diagnosis.as_deref());
        json!({
            "format": json::FORMAT,
            "vary": search.range.name,
            "largest": search.largest(),
            "summary": diagnosis.map(Diagnosis::summary),
            "fit": diagnosis.and_then(Fit::of),
            "is_monotonic": search.exceptions().is_empty() && search.a_fall().is_none(),
            "tried": Vec::from_iter(search.points.iter().map(|(value, it)| tried(*value, it))),
            "text": Vec::from_iter(self.lines().iter().map(Line::text)),
        })
    }

    pub(super) fn text(&self, tone: Tone, text: &str) -> Vec<Line> {
        tone.wrapped("", text, self.width)
    }

    pub(super) fn card(&self) -> String {
        let Some(budget) = self.search.budget() else { return "the GPU".to_owned() };
        let size = format_bytes(budget.capacity.usual);
        budget.card.as_ref().map_or(size.clone(), |card| format!("the {card}'s {size}"))
    }

    fn answer(&self) -> Vec<Line> {
        let Search { range, points, end } = self.search;
        let (name, card) = (&range.name, self.card());
        let (fits, next) = (self.search.highest_that_fits(), self.search.first_too_large());
        let unknown = |why: &str| {
            let so_far = fits.map(|value| format!(" Its first steps fit with {name} = {value}."));
            let heading = format!("? The largest {name} that fits {card} is unknown.");
            [
                self.text(Tone::Heading, &heading),
                self.text(Tone::Plain, &(why.to_owned() + &so_far.unwrap_or_default())),
            ]
            .concat()
        };
        let in_doubt = next.filter(|value| points[value].seen.outcome == Outcome::Unknown);
        match (end, fits, next) {
            (End::Interrupted, ..) => unknown("The search was stopped."),
            (End::TooManyFailures, ..) | (_, None, None) => unknown(&format!(
                "The job fails with the values below. Mend it, or narrow the range. For multiples of 8 alone, write `{name}=8..{}:8`.",
                range.high.max(16)
            )),
            (End::CutShort, ..) | (_, None, _) if in_doubt.is_some() => {
                let value = in_doubt.expect("it was tested");
                paragraphs([
                    unknown(&format!("With {name} = {value}, the whole job is in doubt.")),
                    self.doubts(value),
                ])
            }
            (End::CutShort, ..) => unknown("The whole job was not run."),
            (_, None, Some(lowest)) => self.nothing_fits(lowest),
            (_, Some(largest), next) => {
                let mut lines = self.text(
                    Tone::Good,
                    &format!("✓ The largest {name} that fits {card} is {largest}."),
                );
                let fit = points[&largest].seen.diagnosis.as_deref().and_then(Fit::of);
                let mut text = fit.map(|fit| fit.reasons.join(" ")).unwrap_or_default();
                text += &match next.map(|value| (value, &points[&value].seen.outcome)) {
                    None if largest == range.high => {
                        " That is the top of the range, so more may fit.".to_owned()
                    }
                    None => String::new(),
                    Some((value, Outcome::TooClose)) => format!(
                        " With {value} it is too close to call: that fits only if what lies outside PyTorch's allocator is small."
                    ),
                    Some((value, Outcome::Unknown)) => format!(" With {value} it is unknown."),
                    Some((value, _)) => format!(" With {value} it runs out."),
                };
                lines.extend(self.text(Tone::Plain, &text));
                let verdict = self.of_the_whole_job(|report| match report.diagnosis.verdict() {
                    "steady" => Vec::new(),
                    _ => report.findings(),
                });
                paragraphs([
                    lines,
                    verdict,
                    in_doubt.map(|value| self.doubts(value)).unwrap_or_default(),
                ])
            }
        }
    }

    fn nothing_fits(&self, lowest: u64) -> Vec<Line> {
        let Search { range, points, .. } = self.search;
        let (name, card) = (&range.name, self.card());
        let seen = &points[&lowest].seen;
        let (tone, heading) = match seen.outcome {
            Outcome::TooClose => (
                Tone::Heading,
                format!("? No {name} is sure to fit {card}. Even {lowest} is too close to call."),
            ),
            _ => (Tone::Bad, format!("✗ No {name} that was tried fits {card}, not even {lowest}.")),
        };
        let advice =
            "`fit` with no `--vary` tries other remedies, and `why` says what holds the memory.";
        let growth = match seen.ran_out_after {
            None => self.doubts(lowest),
            Some(_) => Vec::new(),
        };
        [self.text(tone, &heading), growth, self.text(Tone::Plain, advice)].concat()
    }

    fn report<'a>(&'a self, diagnosis: &'a Diagnosis) -> Report<'a> {
        Report { diagnosis, code: self.code, lesson: None, width: self.width }
    }

    fn doubts(&self, value: u64) -> Vec<Line> {
        let diagnosis = self.search.points[&value].seen.diagnosis.as_deref();
        let lines =
            |report: Report<'_>| paragraphs([report.findings(), report.unreached(), report.fit()]);
        diagnosis.map(|it| lines(self.report(it))).unwrap_or_default()
    }

    /// Part of what `why` says of the largest value.
    fn of_the_whole_job(&self, part: impl Fn(Report<'_>) -> Vec<Line>) -> Vec<Line> {
        let point = self.search.largest().map(|value| &self.search.points[&value]);
        let diagnosis = point.and_then(|point| point.seen.diagnosis.as_deref());
        diagnosis.map(|it| part(self.report(it))).unwrap_or_default()
    }

    fn oddities(&self) -> Vec<Line> {
        let Search { range, points, .. } = self.search;
        let name = &range.name;
        let exceptions = Vec::from_iter(self.search.exceptions().iter().map(u64::to_string));
        let peaks = Vec::from_iter(points.values().filter_map(|it| Some(it.seen.peak?.allocated)));
        let is_flat =
            points.len() > 1 && peaks == vec![peaks.first().copied().unwrap_or(0); points.len()];
        let text = if !exceptions.is_empty() {
            format!(
                "The fit is not monotonic: a smaller {name} may not fit, as with {}. Values that were not tried may go either way, so ask `why` about the one that you choose.",
                exceptions.join(", ")
            )
        } else if let Some([(small, more), (large, less)]) = self.search.a_fall() {
            let [more, less] = [more, less].map(format_bytes);
            format!(
                "The memory is not monotonic: {name} = {small} takes {more}, and {large} only {less}. Values that were not tried may go either way, so ask `why` about the one that you choose."
            )
        } else if is_flat {
            format!(
                "The peak is the same for every {name}. Check that the job reads that argument."
            )
        } else {
            return Vec::new();
        };
        self.text(Tone::Bad, &text)
    }

    fn failures(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for (value, point) in &self.search.points {
            let Outcome::Fails { message, places } = &point.seen.outcome else { continue };
            let name = &self.search.range.name;
            let first = message.lines().next().unwrap_or_default();
            lines.extend(self.text(
                Tone::Bad,
                &format!(
                    "With {name} = {value} the job fails, and not for want of memory: {first}"
                ),
            ));
            lines.extend(places.iter().take(1).flat_map(|place| quote(self.code, place, 2)));
        }
        lines
    }
}

fn tried(value: u64, point: &Point) -> Value {
    let Point { seen, evidence } = point;
    let (answer, error) = match &seen.outcome {
        Outcome::Fits => ("fits", None),
        Outcome::DoesNotFit if point.may_be_close() => ("ran_out", None),
        Outcome::DoesNotFit => ("does_not_fit", None),
        Outcome::TooClose | Outcome::Unknown => ("unknown", None),
        Outcome::Fails { message, .. } => ("fails", Some(message)),
    };
    json!({
        "value": value,
        "answer": answer,
        "is_whole_job": *evidence == Evidence::WholeJob,
        "peak_allocated": seen.peak.map(|peak| peak.allocated),
        "peak_reserved": seen.peak.map(|peak| peak.reserved),
        "error": error,
    })
}
