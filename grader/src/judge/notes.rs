//! What is worth saying of a run besides its verdict.

use super::{Run, Standard, memory};
use analysis::findings::{Finding, Measure, Verdict};
use record::Curve;

/// A change of less than this share is no progress to speak of.
const NOTICEABLE: f64 = 0.05;

pub fn notes(run: &Run, findings: &[Finding], standard: Standard<'_>) -> Vec<String> {
    let curve = &run.record.curve;
    let note = if findings.is_empty() {
        cost_of_emptying(run, standard)
    } else if curve.out_of_memory {
        gets_further(curve, standard)
    } else if findings.iter().all(|finding| finding.verdict.is_about_the_curve()) {
        excess_removed(curve, findings, standard)
    } else {
        None
    };
    Vec::from_iter(note)
}

/// By the measure that the starter fails on. It is said only of a run that still fails by that
/// measure, since a share of anything else would read as praise for what is wrong.
fn excess_removed(curve: &Curve, findings: &[Finding], standard: Standard<'_>) -> Option<String> {
    let reference = standard.reference;
    let of_starter = memory::findings(&reference.buggy, standard);
    let (finding, Measure { counter, device, .. }) = Finding::first_measured(&of_starter)?;
    let is_the_same = |own: &Finding| {
        own.verdict == finding.verdict
            && own.measure.is_some_and(|it| (it.counter, it.device) == (counter, device))
    };
    findings.iter().find(|own| is_the_same(own))?;
    let height = |curve: &Curve| match finding.verdict {
        Verdict::Grows => curve.samples.iter().map(|sample| counter.level(sample, device)).max(),
        Verdict::LeftBehind => curve.end.as_ref().map(|end| counter.level(end, device)),
        _ => Some(counter.highest(curve, device)),
    };
    let buggy = height(&reference.buggy)? as f64;
    let excess = buggy - height(&reference.fixed)? as f64;
    let removed = buggy - height(curve)? as f64;
    // A starter that ran out of memory never showed its whole excess.
    if reference.buggy.out_of_memory || !(NOTICEABLE * excess..excess).contains(&removed) {
        return None;
    }
    let whole = counter.format(excess);
    let share = (100.0 * removed / excess).round().min(99.0);
    Some(format!(
        "This removes {share}% of the starter's excess over the solution: {} of {whole}.",
        counter.format(removed)
    ))
}

fn gets_further(curve: &Curve, standard: Standard<'_>) -> Option<String> {
    let buggy = &standard.reference.buggy;
    (buggy.out_of_memory && curve.last_step() > buggy.last_step()).then(|| {
        format!(
            "This gets further than the starter: through {} of the {} steps, and not only {}.",
            curve.last_step(),
            standard.reference.fixed.last_step(),
            buggy.last_step()
        )
    })
}

/// For a pass that gives segments back at about every step, where the solution does not.
fn cost_of_emptying(run: &Run, standard: Standard<'_>) -> Option<String> {
    let own = run.record.work.as_ref()?;
    let due = &standard.reference.expected.work;
    let steps = run.record.training.steps as u64;
    let is_a_habit = own.segments_given_back > (steps / 2).max(2 * due.segments_given_back);
    is_a_habit.then(|| {
        format!(
            "Emptying the cache has a cost: these {steps} steps call cudaFree {} times and cudaMalloc {} times, \
             where the solution's make {} such calls in all. On a GPU each cudaFree waits for all queued work, so every step is slower.",
            own.segments_given_back,
            own.segments_taken,
            due.segments_given_back + due.segments_taken
        )
    })
}
