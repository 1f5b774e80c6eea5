//! What the runs of one version of a job have shown.

use crate::findings::Verdict;
use crate::why::{Answer, Diagnosis, Fit, Input, Peak, Summary};
use serde::Serialize;

/// A smaller share of the peak counts as no change.
const LEAST_CHANGE: f64 = 0.01;

pub struct Outcome {
    /// As `why` has them. So the summary of a job that ran out ends there.
    pub verdict: &'static str,
    pub summary: Summary,
    pub fit: Option<Fit>,
    /// With no limit, if it ran out. `None` if no run got through.
    pub peak: Option<Peak>,
    /// Whether it fits as far as it was run, by more than the estimates' error. Less memory would then not change its fit.
    pub has_room: bool,
    /// The error, if it crashed or ran out of time.
    pub failure: Option<String>,
    /// What the figures rest on, where that is a model or a guess.
    pub caveats: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Better,
    Same,
    Worse,
    /// One of the two peaks is not known.
    Unknown,
}

impl Outcome {
    pub fn of(diagnosis: &Diagnosis) -> Self {
        let trial = match &diagnosis.input {
            Input::Script { trial, .. } => trial.as_ref(),
            Input::Snapshot { .. } => None,
        };
        let fit = Fit::of(diagnosis);
        let has_got_through = diagnosis.has_run() && !diagnosis.curve.out_of_memory;
        let is_too_large = fit.as_ref().is_some_and(|fit| fit.answer == Answer::DoesNotFit);
        let failure = diagnosis.findings.first().filter(|_| !diagnosis.has_run());
        let caveats = diagnosis.script.iter().flat_map(|script| &script.caveats);
        Self {
            verdict: diagnosis.verdict(),
            summary: diagnosis.summary(),
            fit,
            peak: match trial {
                Some(trial) => trial.whole,
                None => has_got_through.then(|| Peak::of(&diagnosis.curve)),
            },
            has_room: has_got_through && !is_too_large && !trial.is_some_and(|it| it.is_close),
            failure: failure.map(|finding| finding.message.clone()),
            caveats: Vec::from_iter(caveats.map(|caveat| caveat.text.clone())),
        }
    }

    pub fn answer(&self) -> Option<Answer> {
        self.fit.as_ref().map(|fit| fit.answer)
    }

    /// By the allocated bytes or, where those are the same, by the reserved ones.
    pub fn effect_on(&self, before: &Self) -> Effect {
        if self.has_run_out() != before.has_run_out() {
            return if self.has_run_out() { Effect::Worse } else { Effect::Better };
        }
        let (Some(now), Some(then)) = (self.peak, before.peak) else { return Effect::Unknown };
        let changes = [(now.allocated, then.allocated), (now.reserved, then.reserved)]
            .map(|(now, then)| now as f64 / then.max(1) as f64 - 1.0);
        match changes.into_iter().find(|change| change.abs() >= LEAST_CHANGE) {
            Some(change) if change < 0.0 => Effect::Better,
            Some(_) => Effect::Worse,
            None => Effect::Same,
        }
    }

    pub fn has_run_out(&self) -> bool {
        self.verdict == Verdict::OutOfMemory.name()
    }
}
