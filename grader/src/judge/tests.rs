use super::examples::*;
use super::{Focus, Outcome, Run, findings, memory, notes};
use crate::course::Costs;
use analysis::findings::Counter;
use analysis::findings::Verdict::{self, *};
use record::{Cost, LineCost, Place};

fn verdicts(example: &Example, run: &Run) -> Vec<Verdict> {
    example.findings(run).iter().map(|finding| finding.verdict).collect()
}

fn a_leak() -> Example {
    Example::new(leaking(), "")
}

#[test]
fn the_solution_passes_and_the_starter_is_told_its_rate() {
    assert_eq!(verdicts(&a_leak(), &run(flat())), []);
    let found = a_leak().findings(&run(leaking()));
    assert_eq!(found[0].message, "Memory grows 1 MiB a step; it should stay flat.");
    assert_eq!(found[1].message, "Memory peaks at 22 MiB; the budget is 13 MiB.");
}

#[test]
fn four_bytes_a_step_are_growth_and_a_buffer_that_fills_up_is_not() {
    assert_eq!(verdicts(&a_leak(), &run(curve(|step| 10 * MIB + 4 * step))), [Grows]);
    assert_eq!(verdicts(&a_leak(), &run(curve(|step| 10 * MIB + 4 * step.min(4)))), []);
}

#[test]
fn a_peak_may_reach_its_budget_and_not_pass_it() {
    assert_eq!(verdicts(&a_leak(), &run(curve(|_| 13 * MIB))), []);
    assert_eq!(verdicts(&a_leak(), &run(curve(|_| 13 * MIB + 1))), [PeakTooHigh]);
}

#[test]
fn the_budget_comes_from_the_manifest_the_capacity_or_the_two_peaks() {
    let budgets = |example: Example| {
        [Counter::Allocated, Counter::Reserved]
            .map(|counter| memory::budget(counter, 0, example.standard()).map(|bytes| bytes / MIB))
    };
    let died = record::Curve { out_of_memory: true, ..leaking() };
    assert_eq!(budgets(Example::new(flat(), "")), [Some(11), None]);
    assert_eq!(budgets(Example::new(leaking(), "budget = '15 MiB'")), [Some(15), None]);
    assert_eq!(budgets(Example::new(leaking(), "judge = ['reserved']")), [Some(13), Some(13)]);
    assert_eq!(budgets(Example::new(died, "devices = ['24 MiB']")), [Some(24), Some(24)]);
}

#[test]
fn bytes_or_nodes_at_the_end_are_left_behind() {
    for end in [sample(1025), record::Sample { nodes: 1, ..sample(0) }] {
        let curve = record::Curve { end: Some(end), ..flat() };
        assert_eq!(verdicts(&a_leak(), &run(curve)), [LeftBehind]);
    }
}

#[test]
fn a_leak_may_not_move_to_the_host_but_a_log_may() {
    let with_heap = |per_step: u64| {
        let mut curve = flat();
        (0..).zip(&mut curve.samples).for_each(|(step, sample)| sample.host_heap = step * per_step);
        run(curve)
    };
    assert_eq!(verdicts(&a_leak(), &with_heap(1024)), []);
    assert_eq!(verdicts(&a_leak(), &with_heap(MIB)), [Grows]);
}

#[test]
fn missing_steps_come_before_the_memory_and_other_results_after_it() {
    let mut changed = run(leaking());
    changed.record.training.results.insert("loss".to_owned(), 0.501);
    assert_eq!(verdicts(&a_leak(), &changed), [Grows, PeakTooHigh, WrongResults]);
    changed.record.training.steps -= 1;
    assert_eq!(verdicts(&a_leak(), &changed), [WrongResults, Grows, PeakTooHigh]);
}

#[test]
fn rounding_and_another_order_of_optimizers_are_the_same_training() {
    let mut example = a_leak();
    example.reference.expected.training.optimizers = vec![fingerprint(1.0), fingerprint(-2.0)];
    let with = |changes: [f64; 2]| {
        let mut run = run(flat());
        run.record.training.optimizers = changes.map(fingerprint).to_vec();
        verdicts(&example, &run)
    };
    assert_eq!(with([-2.0, 1.004]), []);
    assert_eq!(with([-2.0, 1.006]), [WrongResults]);
}

#[test]
fn a_run_that_died_is_told_how_and_needs_no_reference_for_that() {
    let died = Run { outcome: Outcome::Timeout("it hung".to_owned()), ..run(leaking()) };
    assert_eq!(verdicts(&a_leak(), &died), [Timeout, Grows]);
    assert_eq!(findings(&died, None)[0].message, "The program did not finish: it hung.");
    assert!(findings(&run(flat()), None).is_empty());
}

#[test]
fn peaks_are_in_focus_only_where_they_are_the_point() {
    let peaks = |buggy| Focus::of_starter(Example::new(buggy, "").standard()).peaks;
    assert_eq!([peaks(leaking()), peaks(curve(|_| 20 * MIB))], [false, true]);
}

fn first_message(example: &Example, run: &Run) -> String {
    example.findings(run).remove(0).message
}

#[test]
fn a_leak_that_is_cleared_or_comes_late_is_told_what_is_seen() {
    let with = |level: fn(u64) -> u64| run(curve(|step| 10 * MIB + level(step) * MIB / 2));
    assert_eq!(
        first_message(&a_leak(), &with(|step| (step - 1) % 4)),
        "Memory rises for 3 steps, then falls. Its rises add up to 4.5 MiB; the limit is 1.1 MiB."
    );
    let late = first_message(&a_leak(), &with(|step| step.saturating_sub(9)));
    assert!(late.starts_with("Memory rises in the last 3 steps."), "{late}");
    // Where the starter does not grow, only the peak limits a sawtooth.
    let a_peak = Example::new(curve(|_| 22 * MIB), "");
    assert_eq!(verdicts(&a_peak, &with(|step| (step - 1) % 4)), []);
}

#[test]
fn hooks_may_not_pile_up_but_one_may_come_late() {
    let with_hooks = |mut curve: record::Curve, count: fn(u64) -> u64| {
        (0..).zip(&mut curve.samples).for_each(|(step, sample)| sample.hooks = count(step));
        curve
    };
    let example = Example::new(with_hooks(leaking(), |step| step / 2), "");
    assert_eq!(verdicts(&example, &run(with_hooks(flat(), |step| step / 2))), [Grows]);
    assert_eq!(verdicts(&example, &run(with_hooks(flat(), |step| step / 9))), []);
}

#[test]
fn parameters_count_however_they_are_shared_among_optimizers() {
    let split = |changes: [f64; 2]| {
        let mut run = run(flat());
        let part = |change| record::Fingerprint {
            first_gradient_norm: 0.5_f64.sqrt(),
            ..fingerprint(change)
        };
        run.record.training.optimizers = changes.map(part).to_vec();
        let merged = record::Fingerprint::merge(&run.record.training.optimizers);
        run.record.work.as_mut().unwrap().parameters = merged;
        run
    };
    assert_eq!(verdicts(&a_leak(), &split([0.25, 0.75])), []);
    assert_eq!(verdicts(&a_leak(), &split([0.25, 0.5])), [WrongResults]);
}

#[test]
fn a_run_may_draw_more_numbers_and_not_fewer() {
    let mut example = a_leak();
    example.reference.expected.work.drawn.insert("data".to_owned(), 100);
    let drawing = |numbers| {
        let mut run = run(flat());
        run.record.work.as_mut().unwrap().drawn.insert("data".to_owned(), numbers);
        verdicts(&example, &run)
    };
    assert_eq!([99, 100, 101].map(drawing), [vec![WrongResults], vec![], vec![]]);
}

#[test]
fn a_half_fix_is_told_its_share_and_the_starter_is_not() {
    let example = a_leak();
    let notes_on = |run: Run| notes::notes(&run, &example.findings(&run), example.standard());
    assert_eq!(
        notes_on(run(curve(|step| 10 * MIB + step * MIB / 4))),
        ["This removes 75% of the starter's excess over the solution: 9 MiB of 12 MiB."]
    );
    assert!(notes_on(run(leaking())).is_empty() && notes_on(run(flat())).is_empty());
}

#[test]
fn a_run_that_fails_by_another_measure_is_not_told_that_the_excess_is_gone() {
    let example = a_leak();
    let left = run(record::Curve { end: Some(sample(2 * MIB)), ..flat() });
    let found = example.findings(&left);
    assert_eq!(found[0].verdict, LeftBehind);
    assert!(notes::notes(&left, &found, example.standard()).is_empty());
}

#[test]
fn a_few_numbers_may_wait_in_a_list_or_a_queue_unless_they_are_the_bug() {
    let with = |numbers: fn(u64) -> u64| run(curve(|step| 10 * MIB + 4 * numbers(step)));
    let tiny_leak = Example::new(curve(|step| 10 * MIB + 4 * step), "");
    assert_eq!(verdicts(&tiny_leak, &with(|step| step % 4)), []);
    assert_eq!(verdicts(&a_leak(), &with(|step| step.min(9))), []);
    // Half of the starter's own pile, and a list that gains one number with every epoch.
    assert_eq!(verdicts(&tiny_leak, &with(|step| step % 8)), [Grows]);
    assert_eq!(verdicts(&a_leak(), &with(|step| step % 4 + step / 4)), [Grows]);

    let leaving = |bytes| record::Curve { end: Some(sample(bytes)), ..flat() };
    assert_eq!(verdicts(&a_leak(), &run(leaving(40))), []);
    assert_eq!(verdicts(&Example::new(leaving(40), ""), &run(leaving(40))), [LeftBehind]);
}

#[test]
fn a_cache_may_keep_one_entry_and_the_manifest_may_allow_more() {
    let entry = |step: u64| 4096 * step;
    // A global cache of the latest entries, each of which is larger than the last.
    let cache = |entries: u64| {
        let held =
            move |step: u64| (step.saturating_sub(entries) + 1..=step).map(entry).sum::<u64>();
        record::Curve { end: Some(sample(held(STEPS))), ..curve(|step| 10 * MIB + held(step)) }
    };
    let example = Example::new(cache(STEPS), "");
    assert_eq!(verdicts(&example, &run(cache(1))), []);
    assert_eq!(verdicts(&example, &run(cache(2))), [Grows, LeftBehind]);
    let roomy = Example::new(cache(STEPS), "may_keep = '96 KiB'");
    assert_eq!(verdicts(&roomy, &run(cache(2))), []);
    assert_eq!(verdicts(&roomy, &run(curve(|step| 10 * MIB + 4 * step))), [Grows]);
    let strict = Example::new(cache(STEPS), "may_keep = 0");
    assert_eq!(verdicts(&strict, &run(cache(1))), [Grows, LeftBehind]);
}

const USUAL: Cost = Cost { multiplications: 1000, products: 10, traffic: MIB, host_peak: MIB };

/// For a flat run that spends all this on one line.
fn findings_at(cost: Cost, settings: &str) -> Vec<(Verdict, String)> {
    let mut example = Example::new(leaking(), settings);
    example.reference.costs = Some(Costs::new(Some(USUAL), USUAL));
    let mut run = run(flat());
    let places = [("a.py", 3), ("b.py", 7)].map(|(file, line)| Place { file: file.into(), line });
    run.record.spending.lines = vec![LineCost { places: places.into(), cost }];
    example.findings(&run).into_iter().map(|it| (it.verdict, it.message)).collect()
}

#[test]
fn each_cost_may_reach_its_budget_and_not_pass_it() {
    let most = Cost { multiplications: 1500, products: 40, traffic: 21 * MIB, host_peak: 11 * MIB };
    assert_eq!(findings_at(most, ""), []);
    for (cost, words, allowance) in [
        (Cost { multiplications: 2000, ..most }, "2.00 times the arithmetic", "arithmetic = 2"),
        (Cost { products: 41, ..most }, "budget for products is 4.00 times", "products = 4.1"),
        (Cost { traffic: 22 * MIB, ..most }, "1 MiB too much", "extra_traffic = '21 MiB'"),
        (Cost { host_peak: 12 * MIB, ..most }, "host's peak is 11 MiB", "extra_host_peak = '11M'"),
    ] {
        let [(TooCostly, message)] = &findings_at(cost, "")[..] else { panic!("{cost:?}") };
        assert!(message.contains(words) && message.ends_with("a.py:3, called from b.py:7."));
        assert_eq!(findings_at(cost, &format!("[costs]\n{allowance}")), []);
    }
}

#[test]
fn far_less_arithmetic_is_work_left_out() {
    let doing = |multiplications| Cost { multiplications, ..USUAL };
    assert_eq!(findings_at(doing(250), ""), []);
    assert_eq!(findings_at(doing(249), "")[0].0, WrongResults);
    assert_eq!(findings_at(doing(249), "[costs]\nleast_arithmetic = 0"), []);
}
