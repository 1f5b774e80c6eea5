//! From a run and its references to findings and a verdict. No rule here knows an exercise.

mod counter;
pub mod memory;
pub mod training;

pub use counter::Counter;

use crate::manifest::Manifest;
use crate::reference::Reference;
use crate::run::{Outcome, Run};
use crate::source::Source;
use crate::workbook::Exercise;
use record::format_bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    CompileError,
    Crashed,
    Timeout,
    OutOfMemory,
    WrongResults,
    Grows,
    LeftBehind,
    PeakTooHigh,
    Fixed,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::CompileError => "compile_error",
            Self::Crashed => "crashed",
            Self::Timeout => "timeout",
            Self::OutOfMemory => "out_of_memory",
            Self::WrongResults => "wrong_results",
            Self::Grows => "grows",
            Self::LeftBehind => "left_behind",
            Self::PeakTooHigh => "peak_too_high",
            Self::Fixed => "fixed",
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    /// One sentence, with the figure beside its limit.
    pub message: String,
    #[serde(flatten)]
    pub measure: Option<Measure>,
}

/// What a finding about memory measured. For growth, the figures are for one step.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measure {
    pub counter: Counter,
    pub device: usize,
    pub figure: f64,
    pub limit: f64,
}

impl Finding {
    fn plain(verdict: Verdict, message: String) -> Self {
        Self { verdict, message, measure: None }
    }
}

/// All that is wrong with a run. The first finding gives the verdict.
pub fn findings(run: &Run, reference: &Reference, manifest: &Manifest) -> Vec<Finding> {
    let growth = memory::growth(&run.curve, reference, manifest);
    let Some(ending) = unfinished(&run.outcome) else {
        let counts = training::missing_work(&run.training, &reference.training);
        // With steps missing, other numbers are bound to differ, and saying so would add nothing.
        let results = if counts.is_empty() {
            training::differences(&run.training, &reference.training)
        } else {
            Vec::new()
        };
        let left_behind = memory::left_behind(&run.curve, reference);
        return [
            counts,
            growth,
            left_behind,
            memory::peaks(&run.curve, reference, manifest),
            results,
        ]
        .concat();
    };
    [vec![ending], growth].concat()
}

pub fn verdict(findings: &[Finding]) -> Verdict {
    findings.first().map_or(Verdict::Fixed, |finding| finding.verdict)
}

/// The finding for a run that did not finish.
pub fn unfinished(outcome: &Outcome) -> Option<Finding> {
    let (verdict, message) = match outcome {
        Outcome::Finished => return None,
        Outcome::CompileError(message) => {
            let first =
                message.lines().find_map(|line| line.strip_prefix("error")?.split_once(": "));
            let cause: String =
                first.map_or("see below", |(_, cause)| cause).chars().take(120).collect();
            (Verdict::CompileError, format!("The program does not compile: {cause}."))
        }
        Outcome::Crashed(why) => (Verdict::Crashed, format!("The program crashed: {why}")),
        Outcome::Timeout(why) => (Verdict::Timeout, format!("The program did not finish: {why}.")),
        Outcome::OutOfMemory(error) => (
            Verdict::OutOfMemory,
            format!("The device ran out of memory in {}", error.replacen(" out of memory:", "", 1)),
        ),
        Outcome::OutOfHostMemory(limit) => (
            Verdict::OutOfMemory,
            format!(
                "The program was stopped at {} of host memory, which `--memory-limit` can change.",
                format_bytes(*limit)
            ),
        ),
    };
    Some(Finding::plain(verdict, message))
}

/// A judged run, with all that it takes to show it.
pub struct Graded {
    pub exercise: Exercise,
    pub reference: Reference,
    pub source: Source,
    pub run: Run,
    pub findings: Vec<Finding>,
}

impl Graded {
    pub fn new(exercise: &Exercise, reference: &Reference, source: &Source, run: Run) -> Self {
        let findings = findings(&run, reference, &exercise.manifest);
        Self {
            exercise: exercise.clone(),
            reference: reference.clone(),
            source: source.clone(),
            run,
            findings,
        }
    }

    pub fn verdict(&self) -> Verdict {
        verdict(&self.findings)
    }

    pub fn is_fixed(&self) -> bool {
        self.findings.is_empty()
    }
}
