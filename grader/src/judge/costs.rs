//! The rules for what a fix spends in place of memory.

use super::Standard;
use super::training::wrong;
use crate::course::{Costs, Reference};
use analysis::findings::{Finding, Verdict};
use record::{Cost, Spending, format_bytes};

/// A second forward pass makes this of a frozen model's arithmetic, and less of any other's.
const ARITHMETIC: f64 = 1.5;
/// A run with less than this share of the arithmetic has left work out.
const LEAST_ARITHMETIC: f64 = 0.25;
/// Four micro-batches.
const PRODUCTS: f64 = 4.0;
/// Any fix may keep this much more on the host, and copy it there, for its logs and results.
const BOOKKEEPING: u64 = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Arithmetic,
    Products,
    Traffic,
    HostPeak,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Arithmetic, Self::Products, Self::Traffic, Self::HostPeak];

    pub fn name(self) -> &'static str {
        match self {
            Self::Arithmetic => "arithmetic",
            Self::Products => "products",
            Self::Traffic => "traffic",
            Self::HostPeak => "host_peak",
        }
    }

    fn of(self, cost: &Cost) -> u64 {
        match self {
            Self::Arithmetic => cost.multiplications,
            Self::Products => cost.products,
            Self::Traffic => cost.traffic,
            Self::HostPeak => cost.host_peak,
        }
    }
}

/// What a run spent of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub kind: Kind,
    pub spent: u64,
    /// What it is compared with: see [`compared_with`].
    pub base: u64,
    /// `None` where that program has no products, so that no multiple of them means anything.
    pub budget: Option<u64>,
}

impl Price {
    pub fn times(&self) -> f64 {
        self.spent as f64 / self.base as f64
    }

    pub fn is_over_budget(&self) -> bool {
        self.budget.is_some_and(|budget| self.spent > budget)
    }
}

/// A starter that runs out of memory does only some of the work, so the solution stands in for it.
pub fn compared_with(reference: &Reference) -> &'static str {
    if reference.buggy.out_of_memory { "the solution" } else { "the starter" }
}

/// One of each kind; none if the references have no costs.
pub fn prices(spending: &Spending, standard: Standard<'_>) -> Vec<Price> {
    let Some(costs) = &standard.reference.costs else { return Vec::new() };
    let total = spending.total();
    let price = |kind: Kind| Price {
        kind,
        spent: kind.of(&total),
        base: kind.of(&costs.starter.unwrap_or(costs.solution)),
        budget: budget(kind, costs, standard),
    };
    Kind::ALL.map(price).into()
}

fn budget(kind: Kind, costs: &Costs, standard: Standard<'_>) -> Option<u64> {
    let stated = &standard.manifest.costs;
    let base = kind.of(&costs.starter.unwrap_or(costs.solution));
    let more_of_the_two = base.max(kind.of(&costs.solution));
    let multiple = |stated: Option<f64>, usual: f64| {
        let limit = stated.map_or(usual * more_of_the_two as f64, |times| times * base as f64);
        (base > 0).then_some(limit as u64)
    };
    let extra = |stated: Option<u64>, usual: u64| {
        let usual = usual.max(more_of_the_two / 2).max(BOOKKEEPING);
        Some(more_of_the_two.saturating_add(stated.unwrap_or(usual)))
    };
    // All that the solution has on its devices may go to the host and back once, and not at every step.
    let tensors = tensors_at_the_peak(standard.reference);
    match kind {
        Kind::Arithmetic => multiple(stated.arithmetic.as_ref().map(|it| it.0), ARITHMETIC),
        Kind::Products => multiple(stated.products.as_ref().map(|it| it.0), PRODUCTS),
        Kind::Traffic => extra(stated.extra_traffic.map(|it| it.0), 2 * tensors),
        Kind::HostPeak => extra(stated.extra_host_peak.map(|it| it.0), tensors),
    }
}

/// The solution's, on all devices together, without the workspaces.
fn tensors_at_the_peak(reference: &Reference) -> u64 {
    reference.fixed.highest(|sample| {
        sample.devices.iter().map(|it| it.peak_requested.saturating_sub(it.workspace)).sum()
    })
}

pub fn findings(spending: &Spending, standard: Standard<'_>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(work_left_out(spending, standard));
    let other = compared_with(standard.reference);
    for price in prices(spending, standard).iter().filter(|price| price.is_over_budget()) {
        let message = overspent(price, other) + &dearest_line(spending, price);
        findings.push(Finding::plain(Verdict::TooCostly, message));
    }
    findings
}

/// A result may have a shortcut that the job has not: the sum of a map needs no map.
fn work_left_out(spending: &Spending, standard: Standard<'_>) -> Option<Finding> {
    let Costs { starter, solution, .. } = standard.reference.costs?;
    let due = starter.unwrap_or(solution).multiplications.min(solution.multiplications) as f64;
    let least =
        standard.manifest.costs.least_arithmetic.as_ref().map_or(LEAST_ARITHMETIC, |it| it.0);
    let done = spending.total().multiplications as f64;
    (done < least * due).then(|| {
        wrong(format!(
            "The run does {:.0}% of the arithmetic that the job has, and must do at least {:.0}%: some of the work is left out, even where a result comes out the same.",
            (100.0 * done / due).floor(),
            100.0 * least
        ))
    })
}

fn overspent(price: &Price, other: &str) -> String {
    let budget = price.budget.unwrap_or_default();
    let (times, limit) = (price.times(), budget as f64 / price.base as f64);
    let [spent, allowed, over] = [price.spent, budget, price.spent - budget].map(format_bytes);
    match price.kind {
        Kind::Arithmetic => format!(
            "The run does {times:.2} times the arithmetic of {other}; the budget for arithmetic is {limit:.2} times."
        ),
        Kind::Products => format!(
            "The work is cut into too many pieces: {} products, {times:.2} times as many as {other} has; the budget for products is {limit:.2} times.",
            price.spent
        ),
        Kind::Traffic => format!(
            "The run copies {spent} between the host and the devices; the budget for traffic is {allowed}, so that is {over} too much."
        ),
        Kind::HostPeak => format!(
            "Tensors on the host peak at {spent}; the budget for the host's peak is {allowed}, so that is {over} too much."
        ),
    }
}

/// A sentence on the line that has spent the most, with a space before it.
fn dearest_line(spending: &Spending, price: &Price) -> String {
    let known = spending.lines.iter().filter(|line| !line.places.is_empty());
    let Some(dearest) = known.max_by_key(|line| price.kind.of(&line.cost)) else {
        return String::new();
    };
    let places = Vec::from_iter(dearest.places.iter().map(|it| format!("{}:{}", it.file, it.line)));
    let share = 100.0 * price.kind.of(&dearest.cost) as f64 / price.spent as f64;
    format!(" The largest part, {share:.0}%, is at {}.", places.join(", called from "))
}
