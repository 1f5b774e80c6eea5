//! A curve as a plot's panel, and its drawing in the terminal.

use crate::course::Manifest;
use crate::judge::{Focus, Graded};
use analysis::findings::Counter;
use analysis::render::svg::{Death, Pen, Series};
use analysis::render::{Line, Tone};
use record::chart::{Chart, Panel};
use record::{Curve, Sample};

/// `allocated`, or `allocated on device 1`.
pub fn title(focus: Focus, manifest: &Manifest) -> String {
    match focus.counter {
        Counter::Allocated | Counter::Reserved if manifest.device_count() > 1 => {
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

/// The student's curve beside the fixed one. It takes `rows` lines and four more.
pub fn lines(graded: &Graded, width: usize, rows: usize) -> Vec<Line> {
    let focus = graded.focus();
    let chart = Chart {
        counter: title(focus, &graded.exercise.manifest),
        bytes: focus.counter.is_in_bytes(),
        panels: vec![
            panel(focus, "yours", graded.curve()),
            panel(focus, "fixed", &graded.reference.fixed),
        ],
        budget: focus.budget(graded.standard()),
        duration: None,
    };
    let drawing = chart.lines(width, rows).into_iter().map(|line| Tone::Plain.line(line));
    drawing.chain([Tone::Faint.line(chart.legend())]).collect()
}
