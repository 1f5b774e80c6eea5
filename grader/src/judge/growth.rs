//! The rules for growth: steady growth, and growth that is cleared now and then.

use super::Standard;
use super::bounded::Pile;
use super::memory::{budget, exact_counters};
use crate::course::Judged;
use analysis::findings::{Climb, Counter, Finding, Measure, Thirds, Verdict};
use analysis::render::count;
use record::Curve;

/// A run may rise by this many times the fixed curve's rise.
const ALLOWANCE: f64 = 1.5;
/// Where the measure is noisy, it may rise by this share of the bug's rise besides.
const SHARE_OF_THE_BUG: f64 = 0.1;
/// Bytes a step that any program may put on the host heap, for its logs and lists.
const HEAP_BOOKKEEPING: f64 = 65_536.0;

pub fn findings(curve: &Curve, standard: Standard<'_>) -> Vec<Finding> {
    let manifest = standard.manifest;
    let rule = |counter, device| Rule { counter, device, standard };
    let mut rules: Vec<_> = exact_counters(manifest.device_count())
        .map(|(counter, device)| rule(counter, device))
        .collect();
    if manifest.judges(Judged::HostHeap) || starters_leak(standard) > 0.0 {
        rules.push(rule(Counter::HostHeap, 0));
    }
    let mut findings: Vec<_> = rules.iter().filter_map(|rule| rule.finding(curve)).collect();

    // A cache may fill up as it likes, as long as it stays within its budget.
    for device in (0..manifest.device_count()).filter(|_| manifest.judges(Judged::Reserved)) {
        let highest = Counter::Reserved.highest(curve, device);
        if budget(Counter::Reserved, device, standard).is_some_and(|limit| highest > limit) {
            findings.extend(rule(Counter::Reserved, device).steady_growth(curve));
        }
    }
    // Hooks that hold memory have shown above. Those that hold none still slow every step.
    if findings.is_empty() {
        findings.extend(rule(Counter::Hooks, 0).finding(curve));
    }
    findings
}

/// How far the starter's requested bytes rise, over all devices.
fn starters_leak(standard: Standard<'_>) -> f64 {
    let rise = |device| Thirds::of(Counter::Requested, &standard.reference.buggy, device).rise();
    (0..standard.manifest.device_count()).map(rise).sum()
}

/// The limits on one counter.
struct Rule<'a> {
    counter: Counter,
    device: usize,
    standard: Standard<'a>,
}

impl Rule<'_> {
    fn finding(&self, curve: &Curve) -> Option<Finding> {
        // Only bytes can be a buffer: a graph that is kept is a fault at any size.
        let pile = (self.counter == Counter::Requested)
            .then(|| Pile::of(curve, self.device, self.standard));
        let growth =
            self.steady_growth(curve).filter(|_| !pile.as_ref().is_some_and(Pile::excuses_growth));
        growth.or_else(|| {
            self.climbs(curve).filter(|_| !pile.as_ref().is_some_and(Pile::excuses_climbs))
        })
    }

    fn subject(&self) -> String {
        self.counter.subject(self.device, self.standard.manifest.device_count())
    }

    /// Results may go to the host. The leak itself may not. `None` for any other counter.
    fn room_on_the_host(&self, steps: usize) -> Option<f64> {
        let applies =
            self.counter == Counter::HostHeap && !self.standard.manifest.judges(Judged::HostHeap);
        applies.then(|| (starters_leak(self.standard) / 2.0).max(HEAP_BOOKKEEPING * steps as f64))
    }

    fn steady_growth(&self, curve: &Curve) -> Option<Finding> {
        let &Self { counter, device, standard } = self;
        let own = Thirds::of(counter, curve, device);
        let fixed = Thirds::of(counter, &standard.reference.fixed, device).rise();
        let buggy = Thirds::of(counter, &standard.reference.buggy, device).rise();
        let allowed = match self.room_on_the_host(own.steps) {
            Some(room) => ALLOWANCE * fixed + room,
            None if counter == Counter::HostHeap => fixed + SHARE_OF_THE_BUG * buggy,
            None => ALLOWANCE * fixed,
        };
        if !own.rises_twice() || own.rise() <= allowed {
            return None;
        }
        let figure = own.per_step();
        let limit = allowed / own.steps as f64;

        let mut message = format!("{} grows {} a step", self.subject(), counter.format(figure));
        let pauses = counter.levels(curve, device)[1..].windows(2).any(|pair| pair[1] <= pair[0]);
        if pauses {
            message += " on average";
        }
        let in_blocks = Thirds::of(Counter::Allocated, curve, device).per_step();
        if counter == Counter::Requested && in_blocks > 2.0 * figure {
            message += &format!(" ({} in whole blocks)", counter.format(in_blocks));
        }
        if limit > 0.0 {
            message += &format!("; the limit is {}.", counter.format(limit));
        } else {
            message += "; it should stay flat.";
        }
        let measure = Some(Measure { counter, device, figure, limit, climb: None });
        Some(Finding { verdict: Verdict::Grows, message, measure })
    }

    /// Where the starter grows, a run may not do the same for a while and then tidy up.
    fn climbs(&self, curve: &Curve) -> Option<Finding> {
        let &Self { counter, device, standard } = self;
        let steps = curve.last_step().saturating_sub(1);
        let fixed = Climb::total(counter, &standard.reference.fixed, device);
        let buggy = Climb::total(counter, &standard.reference.buggy, device);
        let room = self.room_on_the_host(steps).or_else(|| {
            self.steady_growth(&standard.reference.buggy)?;
            Some(SHARE_OF_THE_BUG * (buggy - fixed).max(0.0))
        })?;
        // One hook that is registered late is no pile.
        let room = if counter == Counter::Hooks { room.max(1.0) } else { room };
        let allowed = ALLOWANCE * fixed + room;
        let total = Climb::total(counter, curve, device);
        if total <= allowed {
            return None;
        }

        // The first of the highest.
        let climb =
            Climb::all(counter, curve, device).into_iter().rev().max_by_key(|climb| climb.gain)?;
        let length = count(climb.top - climb.bottom, "step");
        let shape = if climb.ends_in_a_fall {
            format!("rises for {length}, then falls")
        } else if climb.top == curve.last_step() {
            format!("rises in the last {length}")
        } else {
            format!("rises for {length}, and stays there")
        };
        let message = format!(
            "{} {shape}. Its rises add up to {}; the limit is {}.",
            self.subject(),
            counter.format(total),
            counter.format(allowed)
        );
        let figure = total / steps as f64;
        let limit = allowed / steps as f64;
        let measure = Some(Measure { counter, device, figure, limit, climb: Some(climb) });
        Some(Finding { verdict: Verdict::Grows, message, measure })
    }
}
