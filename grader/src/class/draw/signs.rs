//! How each fault of a paper shows in a curve, so that marking can tell which a student has mended.

use crate::course::Language;
use crate::course::toml_file::{self, FORMAT};
use crate::judge::{Standard, memory};
use analysis::findings::{Climb, Counter, Finding, Verdict};
use anyhow::Result;
use record::Curve;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// This is in a paper's key, and in no handout.
pub const FILE: &str = "faults.toml";
/// A fault of growth, or of what is left behind, is mended once no more than this share of it remains.
const REMAINDER: f64 = 0.1;
/// At least this share of a fault must show beside the other one.
const IN_SIGHT: f64 = 0.25;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: u32,
    fault: Vec<Fault>,
}

/// One fault, on one track.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub name: String,
    pub track: String,
    #[serde(rename = "sign")]
    pub signs: Vec<Sign>,
}

/// A figure of the starter's curve that one fault has raised.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    verdict: Verdict,
    counter: Counter,
    /// For a peak, the sample that has it. The one after the last step's is the end.
    sample: usize,
    /// The figure in the solution, and with only the other fault.
    healthy: f64,
    with_the_other: f64,
    slack: f64,
}

fn figure(verdict: Verdict, counter: Counter, sample: usize, curve: &Curve) -> f64 {
    match verdict {
        Verdict::Grows => Climb::total(counter, curve, 0),
        Verdict::LeftBehind => curve.end.as_ref().map_or(0, |end| counter.level(end, 0)) as f64,
        _ => curve.all().nth(sample).map_or(0, |sample| counter.peak(sample, 0)) as f64,
    }
}

impl Sign {
    /// From a finding of the program that has this fault `alone`. `None` if the `other` fault hides it.
    pub fn of(
        finding: &Finding,
        alone: &Curve,
        other: &Curve,
        standard: Standard<'_>,
    ) -> Option<Self> {
        let (verdict, counter) = (finding.verdict, finding.measure?.counter);
        // The heap differs between machines.
        if counter == Counter::HostHeap {
            return None;
        }
        let (starter, solution) = (&standard.reference.buggy, &standard.reference.fixed);
        let at = |sample, curve| figure(verdict, counter, sample, curve);
        let widest_gap = |above, below| {
            let samples =
                0..if verdict == Verdict::PeakTooHigh { starter.all().count() } else { 1 };
            let gaps = samples.map(|sample| (sample, at(sample, above) - at(sample, below)));
            gaps.max_by(|a, b| a.1.total_cmp(&b.1))
        };
        let (sample, gap) = widest_gap(starter, other)?;
        if gap <= 0.0 || gap < IN_SIGHT * widest_gap(alone, solution)?.1 {
            return None;
        }
        let slack = match memory::budget(counter, 0, standard) {
            // As much room above the other fault as a whole fix has above the solution.
            Some(budget) => {
                (gap / 2.0).min(budget.saturating_sub(counter.highest(solution, 0)) as f64)
            }
            None => REMAINDER * gap,
        };
        let (healthy, with_the_other) = (at(sample, solution), at(sample, other));
        (at(sample, starter) > healthy + slack).then_some(Self {
            verdict,
            counter,
            sample,
            healthy,
            with_the_other,
            slack,
        })
    }

    fn is_gone(&self, curve: &Curve) -> bool {
        let own = figure(self.verdict, self.counter, self.sample, curve);
        // A little less of a large leak must not pass for the end of a small one. Peaks are not so
        // exact: an honest fix may well have a lower one than the solution.
        let is_as_with_the_other = match self.verdict {
            Verdict::PeakTooHigh => own <= self.with_the_other + self.slack,
            _ => (own - self.with_the_other).abs() <= self.slack,
        };
        is_as_with_the_other || own <= self.healthy + self.slack
    }
}

impl Fault {
    pub fn is_mended_in(&self, curve: &Curve) -> bool {
        self.signs.iter().all(|sign| sign.is_gone(curve))
    }
}

pub fn to_text(faults: Vec<Fault>) -> Result<String> {
    Ok(toml::to_string(&File { format: FORMAT, fault: faults })?)
}

/// A paper's faults on this track.
pub fn load(key: &Path, language: &Language) -> Result<Vec<Fault>> {
    let File { fault: mut faults, .. } = toml_file::read_toml(&key.join(FILE))?;
    faults.retain(|fault| fault.track == language.name);
    Ok(faults)
}
