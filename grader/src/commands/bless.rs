//! `bless`: records an exercise's references, if it is fit to have them.

use super::solution::diff_lines;
use crate::cli::Options;
use crate::files::{self, shown};
use crate::judge::memory::{self, Thirds};
use crate::judge::{self, Counter, Verdict, training};
use crate::manifest::{Judged, Manifest};
use crate::reference::Reference;
use crate::run::{Job, Run, Runner};
use crate::source::Source;
use crate::ui::{self, Line, Tone};
use crate::workbook::{Exercise, Workbook};
use crate::{backup, book, parallel};
use anyhow::Result;
use record::{Curve, DEFAULT_SEED, NOT_FINITE};

/// The default seed twice, to see that a run repeats; then others, to see that its curve stays.
const SEEDS: [u64; 4] = [DEFAULT_SEED, DEFAULT_SEED, 1, 2];
const DIFF_LINES: usize = 12;

/// An exercise's starter and references, or the reason why it gets none.
type Recording = Result<(Source, Reference), String>;

pub fn run(workbook: &Workbook, options: &Options, names: &[String]) -> Result<bool> {
    let exercises = workbook.select(names)?;
    let runner = Runner::new(workbook, options)?.shared_by(exercises.len());
    let recordings = parallel::map("Recording", &exercises, runner.jobs(), |exercise| {
        record(&runner, exercise)
    })?;
    let (mut blessed, mut lines) = (Vec::new(), Vec::new());
    for (exercise, recording) in exercises.iter().zip(recordings) {
        match recording {
            Ok((starter, reference)) => {
                lines.extend(store(workbook, exercise, &starter, reference)?);
                blessed.push(exercise.clone());
            }
            Err(why) => {
                let (first, rest) = why.split_once('\n').unwrap_or((&why, ""));
                lines.extend(Tone::Bad.wrapped(
                    "✗ ",
                    &format!("{}: refused. {first}", exercise.label()),
                    ui::WIDTH,
                ));
                lines.extend(rest.lines().map(|line| Tone::Plain.line(line)));
            }
        }
    }
    ui::print(&lines)?;
    if workbook.root.join(book::SUMMARY).exists() {
        book::refresh(workbook, &blessed, true)?;
    }
    Ok(blessed.len() == exercises.len())
}

fn record(runner: &Runner, exercise: &Exercise) -> Result<Recording> {
    let (starter, solution) = (Source::read(&exercise.src())?, exercise.solution_source()?);
    let runs = |source| runner.run_with_seeds(Job::new(exercise, source), SEEDS);
    let (buggy, fixed) = (runs(&starter)?, runs(&solution)?);
    let reference = Reference {
        buggy: buggy[0].curve.clone(),
        fixed: fixed[0].curve.clone(),
        training: fixed[0].training.clone(),
    };
    let fit = steady("starter", &buggy)
        .and_then(|()| steady("solution", &fixed))
        .and_then(|()| sound_solution(&fixed[0], &reference, &exercise.manifest))
        .and_then(|()| sound_starter(&buggy[0], &reference, &exercise.manifest));
    Ok(fit.map(|()| (starter, reference)))
}

/// Whether a program runs, repeats, and has one curve for every seed.
fn steady(which: &str, runs: &[Run]) -> Result<(), String> {
    for run in runs {
        let may_stop = which == "starter" && run.curve.out_of_memory;
        if let Some(finding) = judge::unfinished(&run.outcome).filter(|_| !may_stop) {
            let details = run.compiler_message().unwrap_or_default();
            return Err(format!("The {which} must run to its end. {}\n{details}", finding.message));
        }
    }
    let same_curve = |other: &Run| other.curve.to_table() == runs[0].curve.to_table();
    if !same_curve(&runs[1]) || runs[1].training != runs[0].training {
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
pub fn sound_solution(run: &Run, reference: &Reference, manifest: &Manifest) -> Result<(), String> {
    let (curve, training) = (&run.curve, &run.training);
    if training.steps < 3 || training.steps > record::MAX_SAMPLES {
        return Err(format!(
            "The solution has {} steps of `lab.steps`; a curve needs 3 to {}.",
            training.steps,
            record::MAX_SAMPLES
        ));
    }
    if training.optimizers.is_empty() && training.results.is_empty() {
        return Err("The solution trains nothing and reports nothing, so an empty loop would pass. Add a `lab.report`.".to_owned());
    }
    let projections = training.optimizers.iter().flat_map(|optimizer| &optimizer.last);
    if training.results.values().chain(projections).any(|&value| value == NOT_FINITE) {
        return Err("The solution's results or parameters are not finite numbers.".to_owned());
    }
    for (counter, device) in memory::exact_counters(manifest.devices.0.len()) {
        let left = curve.end.as_ref().map_or(0, |end| counter.level(end, device));
        if left > 0 {
            return Err(format!(
                "The solution leaks: it leaves {} behind.",
                counter.format(left as f64)
            ));
        }
        // A bounded buffer rises too, but has stopped by the last third.
        let (levels, thirds) = (counter.levels(curve, device), Thirds::of(counter, curve, device));
        let tail = &levels[1 + (levels.len() - 1) * 2 / 3..];
        let (earlier, later) = tail.split_at(tail.len() / 2);
        if thirds.rises_twice()
            && later.iter().min() > earlier.iter().min()
            && !manifest.solution_grows
        {
            let rate = counter.format(thirds.per_step());
            return Err(format!(
                "The solution leaks: it grows {rate} a step. If it is meant to, set `solution_grows = true` in exercise.toml."
            ));
        }
    }
    let heap_rise = |curve| Thirds::of(Counter::HostHeap, curve, 0).rise();
    if manifest.judge.contains(&Judged::HostHeap)
        && heap_rise(curve) > heap_rise(&reference.buggy) / 10.0
    {
        return Err(
            "The solution leaks: its host heap grows by more than a tenth of the starter's."
                .to_owned(),
        );
    }
    match judge::findings(run, reference, manifest).first() {
        Some(finding) => Err(format!("The solution does not pass. {}", finding.message)),
        None => Ok(()),
    }
}

/// Whether the starter fails, and for its memory alone.
pub fn sound_starter(run: &Run, reference: &Reference, manifest: &Manifest) -> Result<(), String> {
    let findings = judge::findings(run, reference, manifest);
    let about_memory =
        |verdict| matches!(verdict, Verdict::Grows | Verdict::LeftBehind | Verdict::PeakTooHigh);
    let others =
        findings.iter().find(|finding| !about_memory(finding.verdict) && !run.curve.out_of_memory);
    match others {
        _ if findings.is_empty() => {
            Err("The starter already passes. Its src/ needs the bug, and a large enough one."
                .to_owned())
        }
        Some(finding) => Err(format!(
            "The starter must fail for its memory alone, and compute what the solution does. {}",
            finding.message
        )),
        None => Ok(()),
    }
}

/// Whether stored results still describe these runs. They differ by rounding between machines.
pub fn results_hold(stored: &Reference, fresh: &Reference) -> bool {
    let (old, new) = (&stored.training, &fresh.training);
    let heap_agrees = |old: &Curve, new: &Curve| {
        let [old, new] = [old, new].map(|curve| Thirds::of(Counter::HostHeap, curve, 0).per_step());
        (old - new).abs() <= new / 4.0 + 1024.0
    };
    training::missing_work(new, old).is_empty()
        && training::differences(new, old).is_empty()
        && old.results.keys().eq(new.results.keys())
        && old.bytes_in_steps == new.bytes_in_steps
        && heap_agrees(&stored.buggy, &fresh.buggy)
        && heap_agrees(&stored.fixed, &fresh.fixed)
}

fn store(
    workbook: &Workbook,
    exercise: &Exercise,
    starter: &Source,
    reference: Reference,
) -> Result<Vec<Line>> {
    let folder = exercise.reference_folder();
    let keep_results =
        Reference::load(exercise).is_ok_and(|stored| results_hold(&stored, &reference));
    let mut changes = Vec::new();
    let old_starter = Source::read(&folder.join("starter"))?;
    if old_starter != *starter {
        let kept = (!old_starter.files.is_empty())
            .then(|| backup::keep(workbook, &exercise.slug, &folder.join("starter")));
        let kept =
            kept.transpose()?.map(|path| format!("; the old one is kept in {}", shown(&path)));
        starter.install(&folder.join("starter"))?;
        changes.push(
            Tone::Plain
                .line(format!("  starter/ is now a copy of src/{}", kept.unwrap_or_default())),
        );
    }
    for (name, text) in reference.to_files()? {
        let old = files::read_text(&folder.join(name)).ok();
        if old.as_ref() == Some(&text) || (name == "results.toml" && keep_results) {
            continue;
        }
        files::write(&folder.join(name), &text)?;
        changes.push(
            Tone::Plain
                .line(format!("  {name} is {}", if old.is_some() { "changed:" } else { "new" })),
        );
        if let Some(old) = old {
            let diff = diff_lines(
                &similar::TextDiff::from_lines(&old, &text)
                    .unified_diff()
                    .context_radius(0)
                    .to_string(),
            );
            let (removed, added): (Vec<_>, Vec<_>) = diff
                .into_iter()
                .filter(|line| !line.text().starts_with('@'))
                .partition(|line| line.text().starts_with('-'));
            let left_out = removed.len().saturating_sub(DIFF_LINES / 2)
                + added.len().saturating_sub(DIFF_LINES / 2);
            changes.extend(
                [removed, added]
                    .into_iter()
                    .flat_map(|lines| lines.into_iter().take(DIFF_LINES / 2))
                    .map(|line| line.cut(120)),
            );
            changes.extend(
                (left_out > 0).then(|| {
                    Tone::Faint.line(format!("  and {}", ui::count(left_out, "more line")))
                }),
            );
        }
    }
    let state = if changes.is_empty() { "unchanged" } else { "recorded" };
    let peak = |curve| record::format_bytes(Counter::Allocated.highest(curve, 0));
    let figures = format!(
        "the starter peaks at {}, and the solution at {}",
        peak(&reference.buggy),
        peak(&reference.fixed)
    );
    Ok([vec![Tone::Good.line(format!("✓ {}: {state}; {figures}", exercise.label()))], changes]
        .concat())
}
