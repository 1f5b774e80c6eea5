//! A curve as a plot's panel, and its drawing in the terminal.

use crate::course::Manifest;
use crate::judge::{Focus, Graded};
use analysis::findings::{Counter, Finding, Measure, Verdict};
use analysis::render::svg::{Death, Pen, Series};
use analysis::render::{Line, Tone};
use record::chart::{self, Chart, Panel};
use record::{Curve, Sample};

/// A difference of less than one of so many rows cannot be seen.
const ROWS_OF_A_PLOT: u64 = 8;
/// Eighty columns have room for a panel for each of these, and one for the solution.
const MOST_DEVICES_ABREAST: usize = 4;

/// `allocated`, or `allocated on device 1`.
pub fn title(focus: Focus, manifest: &Manifest) -> String {
    match focus.counter {
        Counter::Requested | Counter::Allocated | Counter::Reserved
            if manifest.device_count() > 1 =>
        {
            format!("{} on device {}", focus.counter.name(), focus.device)
        }
        _ => focus.counter.name().to_owned(),
    }
}

pub fn panel(focus: Focus, title: &str, curve: &Curve) -> Panel {
    let Focus { counter, device, peaks } = focus;
    let peak = |sample| if peaks { counter.peak(sample, device) } else { 0 };
    let fate = if curve.out_of_memory { " (out of memory)" } else { "" };
    Panel {
        title: format!("{title}{fate}"),
        levels: counter.levels(curve, device),
        peaks: if peaks { curve.samples.iter().map(peak).collect() } else { Vec::new() },
        end: curve.end.as_ref().map(|end| (counter.level(end, device), peak(end))),
    }
}

/// The same panel for SVG, which also shows where a run died.
pub fn series(focus: Focus, pen: Pen, title: &str, curve: &Curve) -> Series {
    Series { pen, panel: panel(focus, title, curve), death: death(focus, curve) }
}

fn death(Focus { counter, device, peaks }: Focus, curve: &Curve) -> Option<Death> {
    let end = curve.end.as_ref().filter(|_| curve.out_of_memory && peaks)?;
    // A step that fails is sampled too. If memory rose again after that, the loop had ended.
    let rose_after =
        |last: &&Sample| end.device(device).peak_allocated > last.device(device).allocated;
    let failed_step = curve.samples.last().filter(|last| !rose_after(last));
    Some(Death {
        is_after_the_steps: failed_step.is_none(),
        level: counter.peak(failed_step.unwrap_or(end), device),
        request: curve.failed_request,
    })
}

/// What a run has more than the solution, at each sample.
pub struct CloseUp {
    pub title: String,
    pub is_in_bytes: bool,
    pub panel: Panel,
}

/// For a leak that is too small to be seen beside the rest of the curve.
pub fn close_up(graded: &Graded) -> Option<CloseUp> {
    let (finding, Measure { counter, device, .. }) = Finding::first_measured(&graded.findings)?;
    let focus = graded.focus();
    if focus.peaks || counter == Counter::HostHeap {
        return None;
    }
    let curves = [graded.curve(), &graded.reference.fixed];
    let usual = curves.map(|curve| panel(focus, "", curve));
    let (bottom, top) = chart::range(&usual, None);
    let drawn = excess(&usual, bottom);
    let seen = match finding.verdict {
        Verdict::LeftBehind => drawn.end?.0,
        _ => drawn.levels.iter().skip(1).max()? - drawn.levels.iter().skip(1).min()?,
    };
    (seen * ROWS_OF_A_PLOT < top - bottom).then(|| {
        // Requested bytes, since the sizes of blocks jitter by more than such a leak.
        let exact = Focus { counter, device, peaks: false };
        CloseUp {
            title: format!("{} above the solution", title(exact, &graded.exercise.manifest)),
            is_in_bytes: counter.is_in_bytes(),
            panel: excess(&curves.map(|curve| panel(exact, "", curve)), 0),
        }
    })
}

/// How far the first is above the second, on an axis that begins at `bottom`.
fn excess([own, fixed]: &[Panel; 2], bottom: u64) -> Panel {
    let gap = |own: u64, fixed: u64| own.saturating_sub(fixed.max(bottom));
    Panel {
        title: "yours, less the fixed curve".to_owned(),
        levels: own
            .levels
            .iter()
            .zip(&fixed.levels)
            .map(|(&own, &fixed)| gap(own, fixed))
            .collect(),
        peaks: Vec::new(),
        end: own.end.zip(fixed.end).map(|(own, fixed)| (gap(own.0, fixed.0), 0)),
    }
}

/// The student's curve beside the fixed one, or a close-up. It takes `rows` lines and four more.
pub fn lines(graded: &Graded, width: usize, rows: usize) -> Vec<Line> {
    let chart = match close_up(graded) {
        Some(CloseUp { title, is_in_bytes, panel }) => Chart {
            counter: title,
            bytes: is_in_bytes,
            panels: vec![panel],
            budget: None,
            duration: None,
        },
        None => side_by_side(graded),
    };
    let drawing = chart.lines(width, rows).into_iter().map(|line| Tone::Plain.line(line));
    drawing.chain([Tone::Faint.line(chart.legend())]).collect()
}

fn side_by_side(graded: &Graded) -> Chart {
    let (focus, manifest) = (graded.focus(), &graded.exercise.manifest);
    let (own, fixed) = (graded.curve(), &graded.reference.fixed);
    let focuses = focus.on_each_device(manifest);
    let mut chart = Chart {
        counter: title(focus, manifest),
        bytes: focus.counter.is_in_bytes(),
        panels: vec![panel(focus, "yours", own), panel(focus, "fixed", fixed)],
        budget: focus.budget(graded.standard()),
        duration: None,
    };
    if (2..=MOST_DEVICES_ABREAST).contains(&focuses.len()) {
        // These panels are narrow, and the finding below them says which device ran out.
        let narrow = |focus: Focus, name: &str, curve| Panel {
            title: format!("{name} {}", focus.device),
            ..panel(focus, "", curve)
        };
        chart.counter = focus.counter.name().to_owned();
        chart.panels = focuses.iter().map(|&it| narrow(it, "device", own)).collect();
        chart.panels.push(narrow(focus, "fixed", fixed));
        // One line cannot stand for budgets that differ.
        let is_for_all = focuses.iter().all(|it| it.budget(graded.standard()) == chart.budget);
        chart.budget = chart.budget.filter(|_| is_for_all);
    }
    chart
}
