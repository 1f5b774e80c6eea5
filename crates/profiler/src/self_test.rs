//! The answers to `python/leaklings/self_test.py`, which comes first with a PyTorch that we have not tested.
//!
//! The probe uses private parts of PyTorch. If one changes, it may count wrongly with no error.

use crate::Frontend;
use crate::Notice;
use crate::python::Python;
use anyhow::{Context, Result, ensure};
use record::{Block, Capture, Curve, Link};
use std::time::Duration;

const JOB: &str = include_str!("../../../python/leaklings/self_test.py");
/// A first import reads gigabytes from the disk.
pub const TIME: Duration = Duration::from_secs(300);

pub const STEPS: usize = 8;
const WEIGHT: u64 = 256 * 256 * 4;
/// Each step keeps a sum, whose graph has saved an input.
const SUM: u64 = 4;
const INPUT: u64 = 1024 * 256 * 4;
/// Each step takes this for a moment.
const PEAK: u64 = 64 << 20;
const HOLDER: &str = "kept[*] (in train)";

pub fn as_a_script() -> String {
    format!("{JOB}train(iter)\n")
}

pub fn as_an_exercise() -> String {
    format!("{JOB}import lab\nlab.run(lambda: train(lab.steps))\n")
}

/// Runs `test`, unless this PyTorch is one of those that we have tested.
pub fn if_untested(
    python: &Python,
    frontend: &Frontend,
    test: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if python.is_tested() {
        return Ok(());
    }
    let version = python.full_version();
    (frontend.listener)(Notice::Note(&format!(
        "We have not tested PyTorch {version}, so a short self-test comes first."
    )));
    test().map_err(|error| {
        anyhow::anyhow!(
            "the self-test failed with PyTorch {version}, so its figures cannot be trusted, and your code was not run. \
             That failure is ours.\n{error:#}\nName another Python with `--python`, or have one installed with `{}`.",
            frontend.command("setup pytorch")
        )
    })
}

/// `capture` is that of the last step.
pub fn check(curve: &Curve, capture: Option<&Capture>) -> Result<()> {
    expect("the number of steps", curve.last_step() as u64, STEPS as u64)?;
    for (step, sample) in (0..).zip(&curve.samples).skip(1) {
        let counters = sample.device(0);
        let level = WEIGHT + step * (INPUT + SUM);
        // The size of cuBLAS's workspaces depends on the card and on the release.
        let [requested, peak] = [counters.requested, counters.peak_requested]
            .map(|bytes| bytes.saturating_sub(counters.workspace));
        expect(&format!("the bytes after step {step}"), requested, level)?;
        expect(&format!("the peak of step {step}"), peak, level + PEAK)?;
    }

    let capture = capture.context("the leak was not found")?;
    let line = 1 + JOB.lines().position(|line| line.ends_with("# the leak")).expect("it is marked");
    let is_the_leak = |block: &&Block| {
        let holder = block.root.and_then(|root| capture.roots.get(root)?.variable.as_ref());
        holder.is_some_and(|variable| variable.path == HOLDER)
            && matches!(&block.link, Link::Saved { by, .. } if by.line as usize == line)
            && block.origin.as_ref().is_some_and(|origin| origin.line as usize == line)
    };
    let blocks = capture.devices.iter().flat_map(|device| device.blocks());
    let held = blocks.filter(is_the_leak).map(|block| block.requested).sum();
    expect(&format!("the bytes that `{HOLDER}` holds from line {line}"), held, STEPS as u64 * INPUT)
}

fn expect(what: &str, found: u64, known: u64) -> Result<()> {
    ensure!(found == known, "{what} came out as {found}, and should be {known}");
    Ok(())
}
