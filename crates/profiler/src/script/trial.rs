//! Holds a job against a card, with further runs where an estimate could turn the answer.

use super::Probe;
use super::records::Process;
use super::run::{Plan, Run};
use crate::cards::{self, Card};
use analysis::why::{Budget, Estimate, Trial, explain_the_peak, guests};
use anyhow::Result;
use std::sync::Arc;

/// For the run that finds out how much would be enough.
pub(super) const AMPLE_CAPACITY: u64 = 4 << 40;
/// In percent. Published sharded jobs have reserved up to this much more than their simulations.
const ERROR_WITH_RANKS: u64 = 4;

impl Probe {
    /// What the user has asked the job to be held against.
    pub(super) fn budget(&self) -> Option<Budget> {
        match self.request.gpu_memory {
            Some(bytes) => Some(cards::budget_of_size(bytes, self.request.gpu)),
            None => self.request.gpu.map(Card::budget),
        }
    }

    /// With what this run adds to it, or else that of the real GPU that it ran on.
    pub(super) fn budget_after(&self, run: &Run) -> Option<Budget> {
        match self.budget() {
            Some(budget) => Some(after_a_run(budget, run)),
            None => budget_of_the_real_gpu(run).filter(|_| !self.is_simulated),
        }
    }

    /// What `run`, which is that of `plan`, shows by itself. It is `None` if no capacity is known.
    pub(super) fn first_trial(&self, plan: &Plan, run: &Run) -> Option<Trial> {
        let budget = plan.budget.clone().or_else(|| self.budget_after(run))?;
        let whole = run.has_got_through().then(|| run.peak());
        Some(Trial { budget, ran_out: run.ran_out(), whole, needed: None, is_close: false })
    }

    /// The same, with what a job that has run out would need, and with any doubt settled.
    pub(super) fn trial(&self, plan: &Plan, run: &Run) -> Result<Option<Trial>> {
        let Some(mut trial) = self.first_trial(plan, run) else { return Ok(None) };
        if trial.ran_out && plan.budget.is_some() {
            self.note("Running it again, to see how much it needs.");
            let ample = Plan { room: Some(AMPLE_CAPACITY), ..plan.clone() };
            let mut unlimited = self.run(&ample)?;
            if unlimited.has_got_through() {
                trial.whole = Some(unlimited.peak());
                self.note("Running it again, to see what it needs that for.");
                self.add_captures(&ample, &mut unlimited)?;
                let fullest = unlimited.processes.iter().rev().max_by_key(|it| it.peak().allocated);
                trial.needed = fullest.and_then(|it| explain_the_peak(&it.record)).map(Arc::new);
            }
        }
        self.settle(plan, &mut trial)?;
        Ok(Some(trial))
    }

    /// Where an estimate could turn the answer, runs the job in that other room, and returns that run.
    pub(super) fn settle(&self, plan: &Plan, trial: &mut Trial) -> Result<Option<Run>> {
        let Some(room) = trial.room_in_doubt().filter(|_| plan.budget.is_some()) else {
            return Ok(None);
        };
        self.note("Running it again, to see whether an estimate decides the fit.");
        let run = self.run(&Plan { room: Some(room), wants_holders: false, ..plan.clone() })?;
        trial.is_close = run.ran_out() != trial.ran_out;
        Ok(Some(run))
    }
}

/// Adds what only a run can tell: NCCL's buffers, what ranks put on one another's GPUs, and cuDNN's part.
pub fn after_a_run(budget: Budget, run: &Run) -> Budget {
    if budget.context.usual == 0 {
        return budget;
    }
    let communicators_of = |process: &Process| {
        process.rank().map_or(0, |rank| rank.communicators) + u64::from(process.has_used_nccl_alone)
    };
    let communicators = run.processes.iter().map(communicators_of).max().unwrap_or(0);
    let records = Vec::from_iter(run.processes.iter().map(|process| &process.record));
    let mut visitors = Estimate::exactly(0);
    for guest in guests(&records) {
        let each = budget.context.plus(Estimate::exactly(guest.reserved));
        visitors = visitors.plus(each.times(guest.count as u64));
    }
    let mut error = run.processes.iter().map(|it| it.script().estimated).max().unwrap_or(0);
    if communicators > 0 {
        error += run.peak().reserved * ERROR_WITH_RANKS / 100;
    }
    Budget { error, nccl: cards::COMMUNICATOR.times(communicators), guests: visitors, ..budget }
}

/// Its own capacity is the budget, and the run has shown whether that is enough.
fn budget_of_the_real_gpu(run: &Run) -> Option<Budget> {
    let script = run.processes.iter().map(Process::script).find(|it| it.capacity.is_some())?;
    let card = script.gpu.as_deref().and_then(|name| Card::find(name).ok());
    Some(Budget { card: script.gpu.clone(), ..cards::budget_of_size(script.capacity?, card) })
}
