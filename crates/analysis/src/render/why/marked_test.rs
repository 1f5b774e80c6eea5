//! The verdict on a test that is marked `gpu_memory`, in words.

use super::job::paragraphs;
use super::live::{Report, within};
use crate::render::{Line, Tone};
use crate::why::live::{DeviceHolders, Sources};
use crate::why::marked_test::MarkedTest;
use record::format_bytes;
use serde::Serialize;

const NO_GPU: &str = "The test is marked `gpu_memory`, and its body used no GPU, so nothing was checked. \
    Have it move its model and its data to `cuda`, or take the marker off.";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// The limits could not be checked.
    Error,
}

/// The first line stands alone, in pytest's short summary.
pub fn verdict(test: &MarkedTest, sources: &Sources, width: usize) -> (Outcome, Vec<Line>) {
    if !test.has_used_a_gpu {
        return (Outcome::Error, vec![Tone::Bad.line(NO_GPU)]);
    }
    let report = Report { process: &test.process, devices: &[], sources, width };
    let on = if test.process.is_simulated { ", on a simulated GPU" } else { "" };
    let mut problems = Vec::new();

    if let Some(limit) = test.peak_limit.filter(|_| test.is_over_its_peak()) {
        let text = format!("The test's peak is {}{on}.", over(test.peak, limit));
        let mut lines = vec![Tone::Bad.line(text)];
        if let Some(holders) = test.holders_of_the_peak() {
            lines.extend(Tone::Heading.wrapped("", &moment(&holders, test.peak), width));
            lines.extend(report.rows(&holders));
        }
        problems.push(lines);
    }
    if let (Some(limit), Some(leak)) = (test.leak_limit, test.leak())
        && leak.requested() > limit
    {
        let text = format!("The test's leak is {}{on}.", over(leak.requested(), limit));
        let heading = Tone::Heading.line("What it made, and is still held after it has returned:");
        problems.push([vec![Tone::Bad.line(text), heading], report.rows(&leak)].concat());
    }
    let outcome = if problems.is_empty() { Outcome::Passed } else { Outcome::Failed };
    (outcome, paragraphs(problems))
}

/// To the byte, where the two would look alike.
fn over(figure: u64, limit: u64) -> String {
    match [figure, limit].map(format_bytes) {
        [shown, allowed] if shown == allowed => {
            format!("{figure} B, over its limit of {limit} B")
        }
        [shown, allowed] => format!("{shown}, over its limit of {allowed}"),
    }
}

fn moment(holders: &DeviceHolders, peak: u64) -> String {
    let at = holders.explanation.capture.allocation.as_ref().map(within).unwrap_or_default();
    let when = if holders.requested() >= peak { "at the peak" } else { "on its way there" };
    format!("What it had made {when}{at}:")
}
