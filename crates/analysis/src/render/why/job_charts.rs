//! The curves of a user's own job.

use crate::findings::{Counter, Finding, without_reference};
use crate::why::{Diagnosis, Input};
use record::chart::{Chart, Panel};
use record::{Counters, Curve};

/// The curves that are worth drawing, the most telling first.
pub fn charts(diagnosis: &Diagnosis) -> Vec<Chart> {
    let (curve, duration) = match &diagnosis.input {
        Input::Snapshot { timeline: Some(timeline) } => {
            (&timeline.curve, Some(timeline.duration.clone()))
        }
        _ if diagnosis.curve.last_step() == 0 => return Vec::new(),
        _ => (&diagnosis.curve, None),
    };
    let measure = Finding::first_measured(&diagnosis.findings).map(|(_, measure)| measure);
    let device = measure.map_or(diagnosis.device, |measure| measure.device);
    let title = if without_reference::devices(curve) > 1 {
        format!("device {device}")
    } else {
        String::new()
    };
    let chart = |counter: &str, bytes, panel: Panel| Chart {
        counter: counter.to_owned(),
        bytes,
        panels: vec![Panel { title: title.clone(), ..panel }],
        budget: None,
        duration: duration.clone(),
    };

    let in_use = match duration {
        Some(_) => {
            chart("requested", true, panel(curve, device, |it| (it.requested, it.peak_requested)))
        }
        None => {
            chart("allocated", true, panel(curve, device, |it| (it.allocated, it.peak_allocated)))
        }
    };
    let reserved =
        chart("reserved", true, panel(curve, device, |it| (it.reserved, it.peak_reserved)));
    match measure.map(|measure| measure.counter) {
        Some(Counter::Reserved) => vec![reserved, in_use],
        Some(counter @ (Counter::Nodes | Counter::HostHeap)) => {
            let levels = counter.levels(curve, 0);
            let panel = Panel { title: String::new(), levels, peaks: Vec::new(), end: None };
            vec![chart(counter.name(), counter.is_in_bytes(), panel), in_use, reserved]
        }
        _ => vec![in_use, reserved],
    }
}

fn panel(curve: &Curve, device: usize, level_and_peak: fn(Counters) -> (u64, u64)) -> Panel {
    let of = |sample: &record::Sample| level_and_peak(sample.device(device));
    let (levels, peaks) = curve.samples.iter().map(of).unzip();
    Panel { title: String::new(), levels, peaks, end: curve.end.as_ref().map(of) }
}
