//! Runs a job with one value after another, for the search in `analysis::largest`.

use super::records::Process;
use super::run::{Plan, Run};
use super::trial::{AMPLE_CAPACITY, after_a_run};
use super::warm::Warmth;
use super::{Probe, Program, Request, watch};
use crate::{Frontend, Notice, notebook};
use analysis::findings::Verdict;
use analysis::largest::{Outcome, Range, Room, Seen, Tries};
use analysis::why::{Answer, Budget, Fit};
use anyhow::{Context, Result, ensure};
use record::format_bytes;
use record::script::{Ending, Stop};

pub struct Runs<'a> {
    probe: &'a Probe,
    range: &'a Range,
    /// With the ranks and the budget that the runs have come to. The first makes it.
    plan: Option<Plan>,
    has_checked_the_forks: bool,
}

impl<'a> Runs<'a> {
    pub fn new(probe: &'a Probe, range: &'a Range) -> Result<Self> {
        ensure!(
            !probe.is_simulated || probe.budget().is_some(),
            "there is no card to fit. Name one with `--gpu`, such as `--gpu t4`, or a size with `--gpu-memory`."
        );
        if !probe.program.script.as_deref().is_some_and(notebook::is_notebook) {
            probe.set_warmth(Warmth::Wanted);
        }
        probe.announce();
        Ok(Self { probe, range, plan: None, has_checked_the_forks: false })
    }

    /// It shows its progress, and makes no other remark.
    fn probe_with(&self, value: u64, steps: Option<usize>) -> Probe {
        let Probe { program, request, frontend, .. } = self.probe;
        let program = Program { words: self.range.fill(&program.words, value), ..program.clone() };
        let gpus = self.plan.as_ref().map(|plan| plan.gpus).or(request.gpus);
        let steps = steps.into_iter().chain(request.steps).min();
        let request = Request { steps, gpus, ..request.clone() };
        let frontend = Frontend {
            listener: crate::commands::console::tell_only_the_status,
            ..frontend.clone()
        };
        Probe { program, request, frontend, ..self.probe.clone() }
    }

    fn run_the_first_steps(&mut self, value: u64, steps: usize, room: Room) -> Result<Seen> {
        let probe = self.probe_with(value, Some(steps));
        let mut plan = self.plan.clone().unwrap_or_else(|| probe.first_plan(false));
        plan.wants_holders = false;
        plan.room = plan.budget.as_ref().map(|budget| match room {
            Room::Least => budget.room().least,
            Room::Most => budget.room().most,
            Room::Ample => AMPLE_CAPACITY,
        });
        let run = probe.run_with_enough_ranks(&mut plan)?;
        if run.has_got_through() && !std::mem::replace(&mut self.has_checked_the_forks, true) {
            check_the_forks(&probe, &plan, &run);
        }
        let mut seen = seen(&run, probe.budget_after(&run));
        seen.outcome = match &seen.outcome {
            Outcome::Fits if room == Room::Ample => seen.with_ample_room(),
            outcome => outcome.clone(),
        };
        // A larger job's margin would be too wide for a smaller one.
        if run.has_got_through() && seen.outcome == Outcome::Fits && room != Room::Most {
            plan.budget = probe.budget().map(|budget| after_a_run(budget, &run));
        }
        self.plan = Some(plan);
        Ok(seen)
    }

    /// The very runs and rules of `why`, but for those that only find holders.
    fn run_the_whole_job(&self, value: u64) -> Result<Seen> {
        let probe = self.probe_with(value, None);
        let (plan, mut run) = probe.first_run(false)?;
        let mut seen = seen(&run, probe.budget_after(&run));
        if matches!(seen.outcome, Outcome::Fails { .. }) {
            return Ok(seen);
        }
        let plan = Plan { least_steps: run.steps() + 1, ..plan };
        let mut trial = probe.first_trial(&plan, &run).context("the GPU's size is not known")?;
        if let Some(other) = probe.settle(&plan, &mut trial)?.filter(Run::ran_out) {
            seen.ran_out_after = seen.ran_out_after.or(Some(other.steps()));
        }
        let is_growing = |run: &Run| {
            let findings = probe.diagnosis_of(run, None).findings;
            findings.iter().any(|finding| finding.verdict == Verdict::Grows)
        };
        // Where growth ends depends on what holds it.
        if !run.ran_out() && is_growing(&run) {
            probe.add_captures(&plan, &mut run)?;
        }
        let is_close = trial.is_close;
        let diagnosis = probe.diagnosis_of(&run, Some(trial));
        let fit = Fit::of(&diagnosis).expect("it has a trial");
        seen.outcome = match fit.answer {
            Answer::Fits => Outcome::Fits,
            Answer::DoesNotFit => Outcome::DoesNotFit,
            Answer::Unknown if is_close => Outcome::TooClose,
            Answer::Unknown => Outcome::Unknown,
        };
        seen.peak = seen.peak.map(|peak| peak.at_the_end(&diagnosis));
        let stop = diagnosis.script.as_ref().and_then(|script| script.reached.stop);
        seen.was_cut_short = !matches!(stop, None | Some(Stop::Enough | Stop::Steps));
        seen.diagnosis = Some(Box::new(diagnosis));
        Ok(seen)
    }

    fn report(&self, value: u64, what: &str, seen: Result<Seen>) -> Result<Seen> {
        watch::always_take_ctrl_c();
        let name = &self.range.name;
        let seen = seen.with_context(|| format!("with {name} = {value}"))?;
        let peak = seen.peak.map(|peak| format!(" at {}", format_bytes(peak.allocated)));
        let words = match seen.outcome {
            Outcome::Fails { .. } => "it fails",
            _ if peak.is_some() => "it peaks",
            _ => "it runs out",
        };
        let text = format!("{name} = {value}, {what}: {words}{}", peak.unwrap_or_default());
        (self.probe.frontend.listener)(Notice::Note(&text));
        Ok(seen)
    }
}

impl Tries for Runs<'_> {
    fn first_steps(&mut self, value: u64, steps: usize, room: Room) -> Result<Seen> {
        let seen = self.run_the_first_steps(value, steps, room);
        let what =
            if room == Room::Most { "in the most room that it may have" } else { "first steps" };
        self.report(value, what, seen)
    }

    fn whole(&mut self, value: u64) -> Result<Seen> {
        let seen = self.run_the_whole_job(value);
        self.report(value, "whole job", seen)
    }

    fn is_interrupted(&self) -> bool {
        watch::was_interrupted()
    }
}

impl Drop for Runs<'_> {
    fn drop(&mut self) {
        self.probe.set_warmth(Warmth::Cold);
    }
}

/// After its first run, a server imports ahead what that run imported late. That can change the figures,
/// as where an import leaves a cycle with a tensor in it. So the run is repeated, and must come out the same.
///
/// All the ranks are forks of one that has imported as the first would, so they are held against a fresh run too.
fn check_the_forks(probe: &Probe, plan: &Plan, first: &Run) {
    let agrees = |other: Option<Run>| other.is_some_and(|other| are_alike(first, &other));
    let has_ranks = first.processes.len() > 1;
    if !agrees(probe.run_warm(plan)) || has_ranks && !agrees(probe.run_cold(plan).ok()) {
        probe.set_warmth(Warmth::Cold);
    }
}

/// A rank goes on until the slowest has had its steps, so only the steps that both runs made are compared.
fn are_alike(one: &Run, other: &Run) -> bool {
    let is_alike = |(one, other): (&Process, &Process)| {
        let (one, other) = (&one.record.curve, &other.record.curve);
        let has_the_same_end = one.last_step() == other.last_step();
        let count =
            if has_the_same_end { usize::MAX } else { one.samples.len().min(other.samples.len()) };
        one.all().zip(other.all()).take(count).all(|(one, other)| one.devices == other.devices)
    };
    one.processes.len() == other.processes.len()
        && one.processes.iter().zip(&other.processes).all(is_alike)
}

fn seen(run: &Run, budget: Option<Budget>) -> Seen {
    let mut endings = run.processes.iter().map(|process| &process.script().ending);
    let failure = endings.find_map(|ending| match ending {
        Ending::Raised { message, places } => Some((message.clone(), places.clone())),
        Ending::TimedOut { places } => {
            Some(("It ran out of time before its first step.".to_owned(), places.clone()))
        }
        _ => None,
    });
    let outcome = match failure {
        _ if run.ran_out() => Outcome::DoesNotFit,
        Some((message, places)) => Outcome::Fails { message, places },
        None => Outcome::Fits,
    };
    Seen {
        outcome,
        peak: run.has_got_through().then(|| run.peak()),
        budget,
        ran_out_after: run.ran_out().then(|| run.steps()),
        was_cut_short: false,
        diagnosis: None,
    }
}
