//! Judges whether the turns of a loop are steps.
//!
//! Layers, tokens and parameters repeat too, and memory grows with them by design. A snapshot does
//! not say which tensor went into which op, so turns count as steps only on evidence.

use super::Event;
use super::frames::Stack;
use super::roles::Role;
use record::ActionKind::{Allocate, Free};
use std::collections::HashSet;

/// The turns that are looked at. They are taken from the middle, where all is warmed up.
const SAMPLE: usize = 8;
/// Hardly any model is deeper.
const MOST_LAYERS: usize = 128;
/// The bytes of a loss, or of another single number that a step ends in.
const SCALAR: u64 = 4;

pub struct Turns<'a> {
    trace: &'a [Event],
    stacks: &'a [Stack],
    /// For each turn of the sample, its allocations but for those of backward and of updates.
    work: Vec<Vec<&'a Event>>,
    /// The bytes of the whole sample.
    allocated: u64,
    freed: u64,
}

impl<'a> Turns<'a> {
    /// `starts` has two or more indices into the trace.
    pub fn new(
        trace: &'a [Event],
        stacks: &'a [Stack],
        starts: &[usize],
        has_stacks: bool,
    ) -> Self {
        let sample = &starts[starts.len().saturating_sub(SAMPLE) / 2..];
        let sample = &sample[..sample.len().min(SAMPLE + 1)];
        let is_work = |event: &&Event| {
            let is_upkeep = matches!(stacks[event.stack].role, Role::Unknown | Role::Upkeep);
            event.kind == Allocate && !(has_stacks && is_upkeep)
        };
        let work_of = |pair: &[usize]| trace[pair[0]..pair[1]].iter().filter(is_work).collect();
        let events = &trace[sample[0]..sample[sample.len() - 1]];
        let total = |kind| events.iter().filter(|it| it.kind == kind).map(|it| it.size).sum();
        let work = sample.windows(2).map(work_of).collect();
        Self { trace, stacks, work, allocated: total(Allocate), freed: total(Free) }
    }

    /// `first` is the earliest allocation that repeats, and `fewest` the lowest count of any that does.
    pub fn are_steps(&self, first: &Event, fewest: usize) -> bool {
        if self.work.iter().any(|turn| self.is_within_a_call(turn))
            || self.are_tokens()
            || self.are_parameters()
        {
            return false;
        }
        let every_turn =
            |test: fn(&Self, &[&Event]) -> bool| self.work.iter().all(|it| test(self, it));
        let is_fed_a_batch = self.role(first) == Role::Script && every_turn(Self::calls_a_model);
        let outlasts_any_model =
            fewest > MOST_LAYERS && (self.freed > 0 || every_turn(Self::calls_a_model));
        // Layers keep either nothing or, for backward, much of what they allocate.
        let keeps_a_result = self.allocated > self.freed && self.keeps_little();
        if self.role(first) == Role::Unknown {
            // With no stacks, either sign alone could come from inside a model.
            return outlasts_any_model || (keeps_a_result && every_turn(Self::has_a_result));
        }
        is_fed_a_batch
            || outlasts_any_model
            || keeps_a_result
            || every_turn(Self::has_a_result)
            || every_turn(Self::loops_over_layers)
    }

    fn role(&self, event: &Event) -> Role {
        self.stacks[event.stack].role
    }

    fn keeps_little(&self) -> bool {
        self.allocated.saturating_sub(self.freed) < self.allocated / 4
    }

    /// Whether the loop seems to be inside one call of a model or of `generate`, or does no work at all.
    fn is_within_a_call(&self, turn: &[&Event]) -> bool {
        if turn.iter().all(|event| self.role(event) == Role::Generation) {
            return true;
        }
        let call = |event: &Event, depth: usize| self.stacks[event.stack].module_calls.get(depth);
        let shared = |depth| {
            call(turn[0], depth).filter(|&one| turn.iter().all(|it| call(it, depth) == Some(one)))
        };
        let Some(outermost) = shared(0) else { return false };
        // One call begins or ends with something of its own, such as an embedding or a head.
        let mut inside =
            self.trace.iter().filter(|it| it.kind == Allocate && call(it, 0) == Some(outermost));
        let edges = [inside.next(), inside.next_back()];
        let repeats = |edge: &Event| turn.iter().any(|event| event.stack == edge.stack);
        shared(1).is_some() || !edges.into_iter().flatten().all(repeats)
    }

    /// With each token the keys and values are made anew and longer, while most else stays the same.
    fn are_tokens(&self) -> bool {
        let has_longer_caches = |pair: &[Vec<&Event>]| {
            let both = pair[0].iter().zip(&pair[1]).filter(|(it, _)| self.role(it) != Role::Script);
            let longer = both.clone().filter(|(before, after)| after.size > before.size).count();
            longer >= 2 && longer * 2 <= both.count()
        };
        self.work.len() > 1 && self.work.windows(2).all(has_longer_caches) && self.keeps_little()
    }

    /// All that is made for a parameter has its size, and some are smaller than the one before.
    fn are_parameters(&self) -> bool {
        let sizes = |turn: &Vec<&Event>| {
            let mut sizes = Vec::from_iter(turn.iter().map(|it| it.size).filter(|&it| it > SCALAR));
            sizes.dedup();
            sizes
        };
        let sizes = Vec::from_iter(self.work.iter().map(sizes));
        // A turn may begin in the middle of one parameter, and end in that of the next.
        !self.work.iter().any(|turn| self.calls_a_model(turn))
            && sizes.iter().all(|sizes| sizes.len() <= 2)
            && sizes.windows(2).any(|pair| pair[1].first() < pair[0].first())
    }

    fn calls_a_model(&self, turn: &[&Event]) -> bool {
        turn.iter().any(|event| matches!(self.role(event), Role::Model | Role::Generation))
    }

    /// Between layers, a script makes only what is as large as their outputs. A loss or a prediction is not.
    fn has_a_result(&self, turn: &[&Event]) -> bool {
        let in_model =
            turn.iter().filter(|it| matches!(self.role(it), Role::Model | Role::Generation));
        let sizes = HashSet::<u64>::from_iter(in_model.map(|event| event.size));
        turn.iter().any(|event| match self.role(event) {
            Role::Script if !sizes.is_empty() => {
                event.size == SCALAR || !sizes.contains(&event.size)
            }
            Role::Script | Role::Unknown => event.size == SCALAR,
            _ => false,
        })
    }

    /// Whether most of the model's lines come round again within the turn, which is then no layer itself.
    fn loops_over_layers(&self, turn: &[&Event]) -> bool {
        let in_model = turn.iter().filter(|event| self.role(event) == Role::Model);
        let mut lines = Vec::from_iter(in_model.map(|event| event.stack));
        lines.dedup();
        lines.len() > 2 * HashSet::<&usize>::from_iter(&lines).len()
    }
}
