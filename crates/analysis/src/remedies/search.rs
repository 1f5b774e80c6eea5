//! Chooses what to run: each remedy alone, and then together, the cheapest first, until the job has room.

use super::{Change, Effect, Outcome, Remedies, Remedy, Skipped, Status};
use record::remedy::{Proposal, RemedyKind};

pub trait Runner {
    /// Runs the job with the change. The error says why there are no figures.
    fn measure(&mut self, change: &Change) -> Result<Remedy, Skipped>;

    /// Whether it gets through on the card. That takes one run, where the figures may take three.
    fn gets_through(&mut self, change: &Change) -> bool;
}

/// Fills in what was tried, what was skipped, and the answer. The proposals come cheapest first.
pub fn search(remedies: &mut Remedies, proposals: &[Proposal], runner: &mut dyn Runner) {
    let mut search = Search { remedies, runner };
    for proposal in proposals {
        search.alone(proposal);
    }
    if search.remedies.job.fit.is_some() && !search.remedies.job.has_room {
        let found = search.together();
        search.remedies.answer = found.map(|index| search.without_spare_parts(index));
    }
}

struct Search<'a> {
    remedies: &'a mut Remedies,
    runner: &'a mut dyn Runner,
}

impl Search<'_> {
    fn alone(&mut self, proposal: &Proposal) {
        let change = Change::of(proposal);
        let name = change.name();
        // What has stopped two GPUs would stop four.
        let on_fewer = Change::of(&Proposal { gpus: proposal.gpus / 2, ..proposal.clone() }).name();
        let earlier = self.remedies.skipped.iter().find(|it| it.name == on_fewer);
        let skipped = match (&proposal.obstacle, earlier) {
            (Some(reason), _) => {
                let status = if proposal.is_done { Status::AlreadyDone } else { Status::NotTried };
                Skipped { name, status, reason: reason.clone() }
            }
            (None, Some(earlier)) => {
                let reason = match earlier.status {
                    Status::Failed => "it failed on fewer GPUs".to_owned(),
                    _ => earlier.reason.clone(),
                };
                Skipped { name, status: Status::NotTried, reason }
            }
            (None, None) => {
                self.measured(&change);
                return;
            }
        };
        self.remedies.skipped.push(skipped);
    }

    /// Its index among those tried. Nothing is run twice.
    fn measured(&mut self, change: &Change) -> Option<usize> {
        let Remedies { tried, skipped, .. } = &mut *self.remedies;
        let known = tried.iter().position(|it| it.change.name() == change.name());
        if known.is_some() || skipped.iter().any(|it| it.name == change.name()) {
            return known;
        }
        let remedy = self.runner.measure(change).map_err(|why| skipped.push(why)).ok()?;
        tried.push(remedy);
        Some(tried.len() - 1)
    }

    fn outcome(&self, index: Option<usize>) -> &Outcome {
        index.map_or(&self.remedies.job, |index| &self.remedies.tried[index].outcome)
    }

    /// Adds one remedy after another, and returns the first trial that has room.
    fn together(&mut self) -> Option<usize> {
        let mut kept = Change { parts: Vec::new() };
        // The last trial of those, or the job as it is.
        let mut so_far = None;
        for single in 0..self.remedies.tried.len() {
            let next = self.remedies.tried[single].change.parts[0].clone();
            let alone = self.outcome(Some(single));
            if alone.has_room {
                return Some(single);
            }
            let effect = alone.effect_on(&self.remedies.job);
            let is_spare =
                next.kind == RemedyKind::PerParameterUpdate && kept.has(RemedyKind::FusedUpdate);
            // Shards cost some buffers, which only show while something else makes the peak.
            if is_spare || effect == Effect::Worse && next.kind != RemedyKind::Sharding {
                continue;
            }
            // One that does nothing alone may still help, once another has lowered the peak that hid it.
            if effect == Effect::Same && so_far.is_none() && next.kind != RemedyKind::Sharding {
                kept = kept.with(&next);
                continue;
            }
            let Some(both) = self.measured_with(&kept, &next) else { continue };
            let outcome = self.outcome(Some(both));
            if outcome.has_room {
                return Some(both);
            }
            let is_no_worse = outcome.effect_on(self.outcome(so_far)) != Effect::Worse;
            if is_no_worse && next.kind != RemedyKind::Sharding {
                (kept, so_far) = (self.remedies.tried[both].change.clone(), Some(both));
            }
        }
        None
    }

    fn measured_with(&mut self, kept: &Change, next: &Proposal) -> Option<usize> {
        if next.kind != RemedyKind::Sharding {
            return self.measured(&kept.with(next));
        }
        // A rank has its gradients only once they have been averaged.
        let kept = kept.without(RemedyKind::UpdateInBackward);
        let all = self.measured(&kept.with(next));
        all.or_else(|| self.measured(&kept.without(RemedyKind::Compile).with(next)))
    }

    /// Leaves out each part that the job can do without, the costliest first. The last part was needed.
    fn without_spare_parts(&mut self, mut answer: usize) -> usize {
        let parts = self.remedies.tried[answer].change.parts.clone();
        for part in parts.iter().rev().skip(1) {
            let fewer = self.remedies.tried[answer].change.without(part.kind);
            let is_known = self.remedies.tried.iter().any(|it| it.change.name() == fewer.name());
            if is_known || self.runner.gets_through(&fewer) {
                let trial = self.measured(&fewer);
                answer = trial.filter(|_| self.outcome(trial).has_room).unwrap_or(answer);
            }
        }
        answer
    }
}
