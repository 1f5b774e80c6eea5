//! The conditions of `check`. Each passes, fails, or cannot be told.

use super::{Comparison, PeakChange, Profile};
use crate::findings::{Finding, Verdict};
use crate::why::{Answer, Diagnosis, Fit, GpuPeak};
use record::script::DoubtKind;
use record::{Size, format_bytes};
use serde::Serialize;
use std::str::FromStr;

/// In this order, the worst of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Unknown,
    Fail,
}

#[derive(Serialize)]
pub struct Condition {
    /// `steady`, `fit`, `max_peak` or `baseline`.
    pub name: &'static str,
    pub result: Outcome,
    pub message: String,
}

/// By how much a peak may pass the baseline's.
#[derive(Clone, Copy)]
pub enum Tolerance {
    Percent(f64),
    Bytes(u64),
}

pub struct Baseline {
    pub profile: Profile,
    pub tolerance: Tolerance,
}

pub struct Gate {
    pub conditions: Vec<Condition>,
    /// With the baseline, if there is one that applies.
    pub comparison: Option<Comparison>,
}

impl Gate {
    /// `now` is the profile of the same run as the diagnosis.
    pub fn of(
        diagnosis: &Diagnosis,
        now: &Profile,
        max_peak: Option<u64>,
        baseline: Option<&Baseline>,
    ) -> Self {
        let fit = Fit::of(diagnosis).filter(|_| diagnosis.has_run());
        let mut gate = Self { conditions: Vec::new(), comparison: None };
        gate.add("steady", steady(diagnosis, fit.as_ref()));
        if let Some(fit) = &fit {
            gate.add("fit", fits(fit));
        }
        if let Some(limit) = max_peak {
            gate.add("max_peak", within_the_limit(diagnosis, now, limit));
        }
        if let Some(baseline) = baseline {
            let answer = gate.compare(diagnosis, now, baseline);
            gate.add("baseline", answer);
        }
        gate
    }

    pub fn outcome(&self) -> Outcome {
        self.conditions.iter().map(|it| it.result).max().unwrap_or(Outcome::Unknown)
    }

    /// `None` if that condition was not asked for.
    pub fn outcome_of(&self, name: &str) -> Option<Outcome> {
        self.conditions.iter().find(|it| it.name == name).map(|it| it.result)
    }

    fn add(&mut self, name: &'static str, (result, message): (Outcome, String)) {
        self.conditions.push(Condition { name, result, message });
    }

    fn compare(&mut self, diagnosis: &Diagnosis, now: &Profile, baseline: &Baseline) -> Ruling {
        let Baseline { profile, tolerance } = baseline;
        if now.peaks.is_empty() {
            return no_peak();
        }
        // A real card, and the number of ranks, show only in the run.
        let setups = profile.setup.as_ref().zip(now.setup.as_ref());
        if let Some(difference) = setups.and_then(|(was, is)| was.differences(is).pop()) {
            let text = format!("It is of another setup, so nothing was compared: {difference}.");
            return (Outcome::Unknown, text);
        }
        let comparison = self.comparison.insert(Comparison::of(profile, now));
        let is_over = |it: &PeakChange| it.bytes() > tolerance.of(it.before.bytes) as i64;
        // The largest rise comes first, but a smaller one may be the larger share of its own peak.
        comparison.peaks.sort_by_key(|it| !is_over(it));
        let Some(worst) = comparison.peaks.first() else { return no_peak() };

        let peak = peak_in_words(&worst.after, now);
        let (by, was) =
            (format_bytes(worst.bytes().unsigned_abs()), format_bytes(worst.before.bytes));
        let allowed = format_bytes(tolerance.of(worst.before.bytes));
        let text = match worst.bytes() {
            0 => format!("{peak}, as in the baseline."),
            1.. => format!("{peak}: {by} over the baseline's {was}, where {allowed} is allowed."),
            _ => format!("{peak}: {by} under the baseline's {was}."),
        };
        match (is_over(worst), comparison.lone_ranks.first()) {
            (false, Some(rank)) => (
                Outcome::Unknown,
                format!("Rank {rank} is in only one of the two runs. Give both the same `--rank`."),
            ),
            (is_over, _) => judge_a_peak(diagnosis, &worst.after, is_over, text),
        }
    }
}

/// A condition's outcome, and the sentence that says why.
type Ruling = (Outcome, String);

fn steady(diagnosis: &Diagnosis, fit: Option<&Fit>) -> Ruling {
    let of = |verdict, findings: &[Finding]| {
        // Whether it runs out may rest on an estimate, or on what else was using a real GPU.
        let is_in_doubt = |it: &&Finding| {
            it.verdict == Verdict::OutOfMemory && fit.is_some_and(|it| it.answer == Answer::Unknown)
        };
        match (verdict, findings.iter().find(|it| !is_in_doubt(it))) {
            ("steady", _) => (Outcome::Pass, "Nothing piles up.".to_owned()),
            ("unknown", _) => {
                (Outcome::Unknown, "The run does not show whether the whole job is.".to_owned())
            }
            (_, Some(it)) => (Outcome::Fail, format!("{}: {}", it.verdict, it.message)),
            (_, None) => (Outcome::Unknown, "It ran out here, but may not elsewhere.".to_owned()),
        }
    };
    let mut worst = of(diagnosis.verdict(), &diagnosis.findings);
    // A rank that fails stops the others, whose verdicts then say nothing.
    let got_through = diagnosis.has_run() && !diagnosis.curve.out_of_memory;
    for one in diagnosis.ranks.iter().flat_map(|ranks| &ranks.all).filter(|_| got_through) {
        let (outcome, text) = of(one.verdict, &one.findings);
        if outcome > worst.0 {
            worst = (outcome, format!("On rank {0}: {text} `--rank {0}` explains it.", one.rank));
        }
    }
    worst
}

fn fits(fit: &Fit) -> Ruling {
    let available = format_bytes(fit.available);
    let sum = match fit.needs {
        Some(needs) => format!("It takes {} of {available}.", format_bytes(needs)),
        None => format!("It ran out of {available}."),
    };
    match fit.answer {
        Answer::Fits => (Outcome::Pass, sum),
        Answer::DoesNotFit => (Outcome::Fail, format!("It does not fit. {sum}")),
        Answer::Unknown => (Outcome::Unknown, format!("Whether it fits {available} is unknown.")),
    }
}

fn within_the_limit(diagnosis: &Diagnosis, now: &Profile, limit: u64) -> Ruling {
    let Some(peak) = GpuPeak::fullest(&now.peaks) else { return no_peak() };
    let mut text = peak_in_words(peak, now);
    let mut bytes = peak.bytes;
    // Growth that is too slow for a verdict may still pass a limit.
    let at_the_end = diagnosis.outlook.and_then(|it| it.peak_at_the_end).unwrap_or(0);
    if bytes <= limit && at_the_end > limit {
        bytes = at_the_end;
        text += &format!(", and grows to {} by the job's last step", format_bytes(bytes));
    }
    let side = if bytes > limit { "over" } else { "under" };
    let [by, most] = [bytes.abs_diff(limit), limit].map(format_bytes);
    text += &format!(": {by} {side} the limit of {most}.");
    if with_a_full_mask(diagnosis, bytes).is_some_and(|most| most > limit) {
        text += " But a tensor's size rests on a value that was made up, and that could turn the answer.";
        return (Outcome::Unknown, text);
    }
    judge_a_peak(diagnosis, peak, bytes > limit, text)
}

/// How high a peak could be, if a tensor's size rests on a mask that the simulation made up.
fn with_a_full_mask(diagnosis: &Diagnosis, peak: u64) -> Option<u64> {
    let reached = &diagnosis.script.as_ref()?.reached;
    reached.doubts.iter().find(|doubt| doubt.kind == DoubtKind::Size)?;
    let between_steps = diagnosis.summary().end_allocated.unwrap_or(0).min(peak);
    let working = (peak - between_steps) as f64 * reached.size_factor.max(1.0);
    Some(between_steps.saturating_add(working as u64))
}

/// A peak that is too high has failed, however little of the job was run. One that is low enough
/// passes only if the run has shown the whole job.
fn judge_a_peak(diagnosis: &Diagnosis, peak: &GpuPeak, is_over: bool, text: String) -> Ruling {
    let may_rise = peak.cut_short || matches!(diagnosis.verdict(), "unknown" | "grows");
    match is_over {
        true if diagnosis.guess_behind_the_growth().is_some() => {
            (Outcome::Unknown, text + " But that rests on a value that was made up.")
        }
        true => (Outcome::Fail, text),
        false if may_rise => (Outcome::Unknown, text + " But the rest of the job may go higher."),
        false => (Outcome::Pass, text),
    }
}

fn no_peak() -> Ruling {
    (Outcome::Unknown, "There is no peak to judge.".to_owned())
}

fn peak_in_words(peak: &GpuPeak, all: &Profile) -> String {
    let on = if all.peaks.len() > 1 { format!(" on {}", peak.name()) } else { String::new() };
    let least = if peak.cut_short { "at least " } else { "" };
    format!("The peak{on} is {least}{}", format_bytes(peak.bytes))
}

impl Tolerance {
    /// In bytes, for a baseline with this peak.
    pub fn of(self, peak: u64) -> u64 {
        match self {
            Self::Percent(percent) => (peak as f64 * percent / 100.0) as u64,
            Self::Bytes(bytes) => bytes,
        }
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let number = text.trim_end_matches(|it: char| it == '%' || it.is_alphabetic());
        let tolerance = match (number.trim().parse::<f64>(), &text[number.len()..]) {
            (Ok(0.0), _) => Some(Self::Bytes(0)),
            (Ok(percent @ 0.0..=1000.0), "%") => Some(Self::Percent(percent)),
            // A bare 5 could be bytes or percent.
            (_, "" | "%") => None,
            _ => text.parse().ok().map(|Size(bytes)| Self::Bytes(bytes)),
        };
        tolerance.ok_or("expected a share such as 2%, a size such as 64MiB, or 0".to_owned())
    }
}
