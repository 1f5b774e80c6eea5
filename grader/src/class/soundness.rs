//! The rules that an exercise must meet before students get it. Each gives the reason why not.

use crate::course::{Costs, Expected, Judged, Language, Manifest, Reference, Tolerance, table};
use crate::judge::training::{self, Done};
use crate::judge::{self, Run, Standard, memory};
use analysis::findings::{Counter, Thirds};
use record::{Curve, DEFAULT_SEED, MAX_SAMPLES, NOT_FINITE, Training, Work};
use std::collections::BTreeMap;

/// The default seed twice, to see that a run repeats; then others, to see that its curve stays.
pub const SEEDS: [u64; 4] = [DEFAULT_SEED, DEFAULT_SEED, 1, 2];
/// The last of the seeds, from one up, among which `bless` looks for one with other results.
pub const LAST_SEED: u64 = 8;

/// Whether a program runs, repeats, and has one curve for every seed. `runs` are those of [`SEEDS`].
pub fn steady(which: &str, runs: &[Run], may_run_out_of_memory: bool) -> Result<(), String> {
    for run in runs {
        let may_stop = may_run_out_of_memory && run.record.curve.out_of_memory;
        if let Some(finding) = run.outcome.finding().filter(|_| !may_stop) {
            let details = run.compiler_message().unwrap_or_default();
            return Err(format!("The {which} must run to its end. {}\n{details}", finding.message));
        }
    }
    let first = &runs[0].record;
    let same_curve = |other: &Run| table::same(&other.record.curve, &first.curve);
    if !same_curve(&runs[1]) || runs[1].record.training != first.training {
        return Err(format!(
            "The {which} differs between repeats. Take all randomness from `lab.rng`, and none from clocks or hash maps."
        ));
    }
    if !runs.iter().all(same_curve) {
        return Err(format!(
            "The {which}'s curve depends on the seed. No size or count may depend on random numbers."
        ));
    }
    Ok(())
}

/// Whether the solution is one. With `verify`, this also guards references made by hand.
pub fn solution(run: &Run, standard: Standard<'_>) -> Result<(), String> {
    shows_its_work(&run.record.training)?;
    leaks_nothing(&run.record.curve, standard)?;
    match judge::findings(run, Some(standard)).first() {
        Some(finding) => Err(format!("The solution does not pass. {}", finding.message)),
        None => Ok(()),
    }
}

fn shows_its_work(training: &Training) -> Result<(), String> {
    if !(3..=MAX_SAMPLES).contains(&training.steps) {
        return Err(format!(
            "The solution has {} steps of `lab.steps`; a curve needs 3 to {MAX_SAMPLES}.",
            training.steps
        ));
    }
    if training.optimizers.is_empty() && training.results.is_empty() {
        return Err("The solution trains nothing and reports nothing, so an empty loop would pass. Add a `lab.report`.".to_owned());
    }
    let projections = training.optimizers.iter().flat_map(|optimizer| &optimizer.last);
    if training.results.values().chain(projections).any(|&value| value == NOT_FINITE) {
        return Err("The solution's results or parameters are not finite numbers.".to_owned());
    }
    Ok(())
}

fn leaks_nothing(curve: &Curve, standard: Standard<'_>) -> Result<(), String> {
    let Standard { reference, manifest } = standard;
    for (counter, device) in memory::exact_counters(manifest.device_count()) {
        let left = curve.end.as_ref().map_or(0, |end| counter.level(end, device));
        if left > 0 {
            let left = counter.format(left as f64);
            return Err(format!("The solution leaks: it leaves {left} behind."));
        }
        let thirds = Thirds::of(counter, curve, device);
        let grows = thirds.rises_twice() && still_rises(&counter.levels(curve, device));
        if grows && !manifest.solution_grows {
            let rate = counter.format(thirds.per_step());
            return Err(format!(
                "The solution leaks: it grows {rate} a step. If it is meant to, set `solution_grows = true` in exercise.toml."
            ));
        }
    }
    // Libraries fill their caches in the first steps, which is no leak.
    let heap_rise = |curve| Thirds::of(Counter::HostHeap, curve, 0).late_rise();
    if manifest.judges(Judged::HostHeap) && heap_rise(curve) > heap_rise(&reference.buggy) / 10.0 {
        return Err(
            "The solution leaks: its host heap grows by more than a tenth of the starter's."
                .to_owned(),
        );
    }
    Ok(())
}

/// A bounded buffer rises too, but has stopped by the last third.
fn still_rises(levels: &[u64]) -> bool {
    let last_third = &levels[1 + (levels.len() - 1) * 2 / 3..];
    let (earlier, later) = last_third.split_at(last_third.len() / 2);
    later.iter().min() > earlier.iter().min()
}

/// Whether the starter fails, and for its memory alone.
pub fn starter(run: &Run, standard: Standard<'_>, language: &Language) -> Result<(), String> {
    let findings = judge::findings(run, Some(standard));
    if findings.is_empty() {
        let folder = language.source_folder;
        return Err(format!(
            "The starter already passes. Its {folder}/ needs the bug, and a large enough one."
        ));
    }
    match findings.iter().find(|finding| !finding.verdict.is_about_the_curve()) {
        Some(finding) if !run.record.curve.out_of_memory => Err(format!(
            "The starter must fail for its memory alone, and compute what the solution does. {}",
            finding.message
        )),
        _ => Ok(()),
    }
}

/// Why none of these runs of the solution, each with its own seed, can serve as the second seed.
pub fn no_second_seed(first: &Training, others: &[Run], stated: Tolerance) -> String {
    let mut times_alike = BTreeMap::<&str, usize>::new();
    for other in others {
        for name in training::alike_results(first, &other.record.training, stated) {
            *times_alike.entry(name).or_default() += 1;
        }
    }
    let (name, times) = times_alike.into_iter().max_by_key(|(_, times)| *times).unwrap_or_default();
    format!(
        "The result `{name}` barely depends on the seed: it stays near {} for {times} of {} others, so a student could paste it in. Report something that the data moves more, or leave it out.",
        first.results.get(name).map_or(0.0, |&value| value as f32),
        others.len()
    )
}

/// What these two runs, with this seed, say that a fix must do.
pub fn expected_of(seed: u64, buggy: &Run, fixed: &Run) -> Expected {
    let [solutions, starters] =
        [fixed, buggy].map(|run| run.record.work.clone().unwrap_or_default());
    let work = training::common_work(&solutions, &starters);
    Expected { seed, training: fixed.record.training.clone(), work }
}

/// The references that these two runs give.
pub fn reference_of(buggy: &Run, fixed: &Run, second: Expected) -> Reference {
    let of_starter = (!buggy.record.curve.out_of_memory).then(|| buggy.record.spending.total());
    Reference {
        costs: Some(Costs::new(of_starter, fixed.record.spending.total())),
        buggy: buggy.record.curve.clone(),
        fixed: fixed.record.curve.clone(),
        expected: expected_of(DEFAULT_SEED, buggy, fixed),
        second,
    }
}

/// Results differ by rounding between machines, so stored ones need only pass for fresh ones.
fn training_holds(stored: Done<'_>, fresh: Done<'_>, stated: Tolerance) -> bool {
    training::missing_work(fresh, stored, stated).is_empty()
        && training::differences(fresh, stored, stated).is_empty()
        && stored.training.results.keys().eq(fresh.training.results.keys())
        && stored.training.bytes_in_steps == fresh.training.bytes_in_steps
}

fn still_holds(stored: &Expected, fresh: &Expected, stated: Tolerance) -> bool {
    let counts = |work: &Work| {
        (
            work.uncached,
            work.segments_taken,
            work.drawn.clone(),
            Vec::from_iter(work.files.keys().cloned()),
        )
    };
    stored.seed == fresh.seed
        && training_holds(stored.into(), fresh.into(), stated)
        && counts(&stored.work) == counts(&fresh.work)
}

/// Whether `evidence.toml` still describes these runs.
pub fn evidence_holds(stored: &Reference, fresh: &Reference, stated: Tolerance) -> bool {
    let hooks = |reference: &Reference| {
        [&reference.buggy, &reference.fixed].map(|curve| Counter::Hooks.levels(curve, 0))
    };
    still_holds(&stored.expected, &fresh.expected, stated)
        && still_holds(&stored.second, &fresh.second, stated)
        && stored.buggy.failed_request == fresh.buggy.failed_request
        && hooks(stored) == hooks(fresh)
}

/// The same for `results.toml`, which does not have the work.
pub fn results_hold(stored: &Reference, fresh: &Reference, manifest: &Manifest) -> bool {
    let without_work = Done { training: &stored.expected.training, work: None };
    training_holds(without_work, (&fresh.expected).into(), manifest.tolerance)
        && heap_holds(stored, fresh, manifest)
}

/// What libraries keep on the heap differs between processors, so it has to agree only as far as a
/// verdict can depend on it.
fn heap_holds(stored: &Reference, fresh: &Reference, manifest: &Manifest) -> bool {
    let agrees = |old: &Curve, new: &Curve, slack: f64| {
        let [old, new] = [old, new].map(|curve| Thirds::of(Counter::HostHeap, curve, 0).per_step());
        (old - new).abs() <= new / 4.0 + slack
    };
    if manifest.judges(Judged::HostHeap) {
        return agrees(&stored.buggy, &fresh.buggy, 1024.0)
            && agrees(&stored.fixed, &fresh.fixed, 1024.0);
    }
    // The rule for a leak that has moved to the host allows at least twice this much a step.
    let grows = |device| Thirds::of(Counter::Requested, &fresh.buggy, device).rises_twice();
    !(0..manifest.device_count()).any(grows) || agrees(&stored.fixed, &fresh.fixed, 32.0 * 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::examples::{Example, flat};

    fn with_heap(kib: impl Fn(u64) -> u64) -> Curve {
        let mut curve = flat();
        (0..).zip(&mut curve.samples).for_each(|(step, it)| it.host_heap = kib(step) << 10);
        curve
    }

    #[test]
    fn a_heap_that_warms_up_is_no_leak_and_one_that_keeps_growing_is() {
        let example = Example::new(with_heap(|step| 64 * step), "judge = ['host_heap']");
        let standard = example.standard();
        assert!(leaks_nothing(&with_heap(|step| 50 * step.min(3)), standard).is_ok());
        assert!(leaks_nothing(&with_heap(|step| 7 * step), standard).is_err());
    }
}
