//! From a run to findings and a verdict. These are pure functions, and none knows an exercise.

mod bounded;
pub mod costs;
#[cfg(test)]
pub mod examples;
mod fingerprints;
mod focus;
mod growth;
pub mod memory;
mod notes;
mod run;
#[cfg(test)]
mod tests;
pub mod training;

pub use focus::Focus;
pub use run::{Outcome, Run};

use crate::course::{Exercise, Expected, Manifest, Reference, Source};
use analysis::findings::{Finding, Verdict};
use training::Done;

/// What a run is held to.
#[derive(Clone, Copy)]
pub struct Standard<'a> {
    pub reference: &'a Reference,
    pub manifest: &'a Manifest,
}

/// All that is wrong with a run, the verdict first. Without a standard, that is only how it ended.
pub fn findings(run: &Run, standard: Option<Standard<'_>>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(run.outcome.finding());
    let Some(standard) = standard else { return findings };
    let curve = &run.record.curve;
    if run.outcome != Outcome::Finished {
        // The curve up to its death may still say why it died.
        findings.extend(growth::findings(curve, standard));
        return findings;
    }

    let own = Done::from(&run.record);
    let expected = Done::from(&standard.reference.expected);
    findings.extend(training::missing_work(own, expected, standard.manifest.tolerance));
    let did_the_work = findings.is_empty();
    findings.extend(memory::findings(curve, standard));
    // With steps missing, other numbers are bound to differ, and saying so would add nothing.
    if did_the_work {
        findings.extend(training::differences(own, expected, standard.manifest.tolerance));
        findings.extend(costs::findings(&run.record.spending, standard));
    }
    findings
}

/// What is wrong with a second run of a program whose first run, with another seed, had passed.
fn second_seed_findings(first: &Run, second: &Run, standard: Standard<'_>) -> Vec<Finding> {
    let seed = standard.reference.expected.seed;
    let mut findings = Vec::new();
    for Finding { verdict, message, .. } in self::findings(second, Some(standard)) {
        // Without its measure, which is not of the curve that is shown.
        findings.push(Finding::plain(
            verdict,
            format!("It was run again, with seed {seed}. {message}"),
        ));
    }
    let results = &second.record.training.results;
    let is_constant = |(name, value): &(&String, &f64)| results.get(*name) == Some(value);
    let constant = first.record.training.results.iter().find(is_constant);
    let about_results =
        findings.iter_mut().find(|finding| finding.verdict == Verdict::WrongResults);
    if let Some(((name, _), finding)) = constant.zip(about_results) {
        finding.message +=
            &format!(" `{name}` is the same for both seeds, so it is not computed from the data.");
    }
    findings
}

/// A judged run, with all that it takes to show it.
#[derive(Clone)]
pub struct Graded {
    pub exercise: Exercise,
    pub reference: Reference,
    pub source: Source,
    pub run: Run,
    pub findings: Vec<Finding>,
    /// Sentences that change no verdict.
    pub notes: Vec<String>,
}

impl Graded {
    pub fn new(exercise: &Exercise, reference: &Reference, source: &Source, run: Run) -> Self {
        let standard = Standard { reference, manifest: &exercise.manifest };
        let findings = findings(&run, Some(standard));
        let notes = notes::notes(&run, &findings, standard);
        Self {
            exercise: exercise.clone(),
            reference: reference.clone(),
            source: source.clone(),
            run,
            findings,
            notes,
        }
    }

    /// A pass stands only if it holds for another seed, since a result could have been pasted in.
    /// `run` runs the same source with the seed that it is given.
    pub fn confirm<E>(
        &mut self,
        other: &Expected,
        run: impl FnOnce(u64) -> Result<Run, E>,
    ) -> Result<(), E> {
        if self.is_fixed() {
            let reference = &self.reference.expecting(other);
            let standard = Standard { reference, manifest: &self.exercise.manifest };
            self.findings = second_seed_findings(&self.run, &run(other.seed)?, standard);
            if !self.is_fixed() {
                self.notes.clear();
            }
        }
        Ok(())
    }

    pub fn standard(&self) -> Standard<'_> {
        Standard { reference: &self.reference, manifest: &self.exercise.manifest }
    }

    pub fn curve(&self) -> &record::Curve {
        &self.run.record.curve
    }

    /// What the run has spent; nothing, unless it has finished.
    pub fn prices(&self) -> Vec<costs::Price> {
        match self.run.outcome {
            Outcome::Finished => costs::prices(&self.run.record.spending, self.standard()),
            _ => Vec::new(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.findings.first().map_or(Verdict::Fixed, |finding| finding.verdict)
    }

    pub fn is_fixed(&self) -> bool {
        self.findings.is_empty()
    }

    /// What is wrong with this run, or else what was wrong with the starter.
    pub fn focus(&self) -> Focus {
        Focus::of(&self.findings, self.curve())
            .unwrap_or_else(|| Focus::of_starter(self.standard()))
    }
}
