//! The figures of an exercise on the engine, beside those in PyTorch.

use crate::course::toml_file;
use crate::course::{Exercise, Judged, Reference};
use analysis::findings::{Counter, Thirds};
use analysis::render::markup::escape_markdown;
use anyhow::{Context, Result, ensure};
use files::shown;
use record::{Curve, format_bytes};
use serde::Deserialize;
use std::path::Path;

/// `twin.json`, the curves of the `twin.py` beside it. Instructors have stored these; nothing
/// writes new ones.
#[derive(Deserialize)]
struct Recording {
    format: u32,
    pytorch: String,
    buggy: Curve,
    fixed: Curve,
}

/// A Markdown table of the two tracks' references.
pub fn of_tracks(rust: &Exercise, pytorch: &Exercise) -> Result<String> {
    let Reference { buggy, fixed, .. } = Reference::load(pytorch)?;
    table(rust, "PyTorch", &buggy, &fixed)
}

/// The same for a twin; empty if that has not been recorded.
pub fn of_recording(exercise: &Exercise, solution: &Path) -> Result<String> {
    let path = solution.join("twin.json");
    if !path.exists() {
        return Ok(String::new());
    }
    let unusable =
        || format!("{} is not a recording of format 1. Restore it, or remove it", shown(&path));
    let twin: Recording = serde_json::from_str(&files::read_text(&path)?).with_context(unusable)?;
    ensure!(twin.format == toml_file::FORMAT, unusable());
    let name = format!("PyTorch {}", escape_markdown(&twin.pytorch));
    table(exercise, &name, &twin.buggy, &twin.fixed)
}

fn table(exercise: &Exercise, name: &str, buggy: &Curve, fixed: &Curve) -> Result<String> {
    let reference = Reference::load(exercise)?;
    let curves = [&reference.buggy, buggy, &reference.fixed, fixed];
    let row = |name: &str, cell: &dyn Fn(&Curve) -> String| {
        format!("| {name} | {} |\n", curves.map(cell).join(" | "))
    };

    let mut table = format!(
        "| | buggy, Rust | buggy, {name} | fixed, Rust | fixed, PyTorch |\n|---|--:|--:|--:|--:|\n"
    );
    table += &row("growth a step", &|curve| {
        growth(curve).map_or("stops early".to_owned(), |bytes| format!("{bytes:.0} B"))
    });
    let devices = exercise.manifest.device_count();
    for device in 0..devices {
        let name = if devices > 1 { format!("peak on device {device}") } else { "peak".to_owned() };
        table += &row(&name, &|curve| match curve.out_of_memory {
            true => "out of memory".to_owned(),
            false => format_bytes(curve.highest(|sample| {
                let counters = sample.device(device);
                counters.peak_requested.saturating_sub(counters.workspace)
            })),
        });
    }
    if exercise.manifest.judges(Judged::Reserved) {
        table += &row("peak reserved", &|curve| {
            format_bytes(curve.highest(|sample| sample.device(0).peak_reserved))
        });
    }
    if exercise.manifest.judges(Judged::HostHeap) {
        let per_step = |curve: &Curve| Thirds::of(Counter::HostHeap, curve, 0).per_step();
        table += &row("host heap a step", &|curve| format!("{:.0} KiB", per_step(curve) / 1024.0));
    }
    Ok(table + "\nGrowth and peak are requested bytes, without the workspace.")
}

/// From the second step to the last, over all devices.
fn growth(curve: &Curve) -> Option<f64> {
    let level = |sample: &record::Sample| {
        sample.devices.iter().map(|d| d.requested as f64 - d.workspace as f64).sum::<f64>()
    };
    match curve.samples.get(2..)? {
        [first, between @ .., last] if !curve.out_of_memory => {
            Some((level(last) - level(first)) / (between.len() + 1) as f64)
        }
        _ => None,
    }
}
