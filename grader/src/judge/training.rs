//! The rules that keep a flat curve honest: the same work, with the same results.

use super::fingerprints;
use crate::course::{Expected, Tolerance};
use analysis::findings::{Finding, Verdict};
use record::{ALL_FILES, NOT_FINITE, Record, Training, Work, Written};

/// For a reported result after at most twenty updates, and after more.
const RESULT: [f64; 2] = [0.001, 0.01];
/// So that a result of zero has a tolerance too.
const NEAR_ZERO: f64 = 1e-6;
/// How much more of the arithmetic may run off the exercise's devices than in the solution.
const ELSEWHERE: f64 = 0.02;

/// The steps must request at least this share of what the solution's do. Honest fixes stay near one.
const IN_STEPS: f64 = 0.2;

/// Results of two seeds must be this many tolerances apart, so that no one number passes for both.
const APART: f64 = 3.0;

/// What a run did, or must do.
#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub training: &'a Training,
    /// A program that never reaches the end of `lab::run` records none.
    pub work: Option<&'a Work>,
}

impl<'a> From<&'a Record> for Done<'a> {
    fn from(record: &'a Record) -> Self {
        Self { training: &record.training, work: record.work.as_ref() }
    }
}

impl<'a> From<&'a Expected> for Done<'a> {
    fn from(expected: &'a Expected) -> Self {
        Self { training: &expected.training, work: Some(&expected.work) }
    }
}

pub(super) fn wrong(message: String) -> Finding {
    Finding::plain(Verdict::WrongResults, message)
}

/// Steps or updates that are missing or added.
pub fn missing_work(own: Done<'_>, due: Done<'_>, stated: Tolerance) -> Vec<Finding> {
    let mut findings = Vec::new();
    if own.training.steps != due.training.steps {
        findings.push(wrong(format!(
            "The run has {} steps of `lab.steps`, and must have {}.",
            own.training.steps, due.training.steps
        )));
    }
    findings.extend(fingerprints::missing_updates(own, due, stated));
    findings
}

/// Where the training, a reported result or the work for them is not that of the solution.
pub fn differences(own: Done<'_>, due: Done<'_>, stated: Tolerance) -> Vec<Finding> {
    let mut findings = Vec::from_iter(fingerprints::difference(own, due, stated));
    findings.extend(work_elsewhere(own.training, due.training));
    findings.extend(other_results(own.training, due.training, stated));
    if let Some((own, due)) = own.work.zip(due.work) {
        findings.extend(shortcuts(own, due));
    }
    findings
}

fn work_elsewhere(own: &Training, expected: &Training) -> Vec<Finding> {
    let mut findings = Vec::new();
    if own.share_elsewhere > expected.share_elsewhere + ELSEWHERE {
        findings.push(wrong(format!(
            "{:.0}% of the arithmetic runs off the exercise's devices, where it is not measured; the limit is {:.0}%.",
            own.share_elsewhere * 100.0,
            (expected.share_elsewhere + ELSEWHERE) * 100.0
        )));
    }
    if (own.bytes_in_steps as f64) < IN_STEPS * expected.bytes_in_steps as f64 {
        findings.push(wrong(
            "The work has moved out of the `lab.steps` loop, where memory is sampled.".to_owned(),
        ));
    }
    findings
}

fn tolerance(training: &Training, stated: Tolerance) -> f64 {
    let is_long = training.optimizers.iter().any(|optimizer| optimizer.updates > 20);
    stated.results.unwrap_or(RESULT[usize::from(is_long)])
}

fn other_results(own: &Training, expected: &Training, stated: Tolerance) -> Vec<Finding> {
    let tolerance = tolerance(expected, stated);
    let mut findings = Vec::new();
    for (name, &due) in &expected.results {
        let problem = match own.results.get(name) {
            Some(value) if (value - due).abs() <= tolerance * due.abs() + NEAR_ZERO => continue,
            Some(&NOT_FINITE) => "is not a number".to_owned(),
            Some(&value) => format!(
                "is {}, which is off by {:.1}%",
                value as f32,
                100.0 * distance(&[value], &[due])
            ),
            None => "is not reported".to_owned(),
        };
        findings.push(wrong(format!(
            "The result `{name}` {problem}; it must be the solution's within {}%.",
            (tolerance * 100.0) as f32
        )));
    }
    findings
}

/// The results that one number could match for both of these seeds.
pub fn alike_results<'a>(a: &'a Training, b: &Training, stated: Tolerance) -> Vec<&'a str> {
    let tolerance = tolerance(a, stated);
    let is_alike =
        |x: f64, y: f64| (x - y).abs() <= APART * (tolerance * x.abs().max(y.abs()) + NEAR_ZERO);
    let alike = a
        .results
        .iter()
        .filter(|(name, x)| b.results.get(*name).is_some_and(|y| is_alike(**x, *y)));
    alike.map(|(name, _)| name.as_str()).collect()
}

/// Less work that the results would hardly show.
fn shortcuts(own: &Work, due: &Work) -> Vec<Finding> {
    let mut findings = Vec::new();
    if own.uncached && !due.uncached {
        findings.push(wrong(
            "The allocator's cache is switched off. On a GPU every tensor would then wait for the driver, so that is for debugging, and no fix.".to_owned(),
        ));
    }
    // One is enough to say, of what may be thousands of names.
    findings.extend(due.drawn.iter().find_map(|(name, &needed)| {
        let drawn = own.drawn.get(name).copied().unwrap_or(0);
        (drawn < needed).then(|| {
            wrong(format!(
                "The run draws {drawn} numbers from `lab.rng({name:?})`, and must draw {needed}: some of its input is left out."
            ))
        })
    }));
    findings.extend(due.files.iter().find_map(|(name, due)| {
        let problem = match own.files.get(name) {
            None => "is not written once the steps have begun",
            Some(own) if !same_contents(own, due) => "ends with other values than the solution's",
            Some(_) => return None,
        };
        let subject = if name == ALL_FILES {
            "The saved state".to_owned()
        } else {
            format!("The file `{name}`")
        };
        Some(wrong(format!("{subject} {problem}.")))
    }));
    findings
}

/// A file that was there before the steps is compared by what they changed in it.
fn same_contents(own: &Written, due: &Written) -> bool {
    let change = |after: &[f64]| {
        let before = due.before.iter().chain(std::iter::repeat(&0.0));
        Vec::from_iter(after.iter().zip(before).map(|(after, before)| after - before))
    };
    distance(&change(&own.after), &change(&due.after)) <= fingerprints::LAST
}

/// What a fix must do, given the solution's work: no more than `other` does too.
pub fn common_work(solution: &Work, other: &Work) -> Work {
    let mut common = solution.clone();
    for (name, numbers) in &mut common.drawn {
        *numbers = other.drawn.get(name).copied().unwrap_or(0).min(*numbers);
    }
    common.drawn.retain(|_, numbers| *numbers > 0);
    common.files.retain(|name, _| other.files.contains_key(name));
    common
}

/// How far `own` is from `due`, as a share of the length of `due`.
pub(super) fn distance(own: &[f64], due: &[f64]) -> f64 {
    let gap: f64 = own.iter().zip(due).map(|(a, b)| (a - b).powi(2)).sum();
    let size: f64 = due.iter().map(|x| x * x).sum();
    let relative = (gap / size.max(1e-24)).sqrt();
    if own.len() == due.len() && !relative.is_nan() { relative } else { f64::INFINITY }
}
