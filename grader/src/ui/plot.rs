//! Which curve tells the story, and its drawing in the terminal.

use super::{Line, Tone};
use crate::judge::{self, Counter, Finding, Graded, Verdict, memory};
use crate::manifest::Manifest;
use crate::reference::Reference;
use crate::run::{Outcome, Run};
use record::Curve;
use record::chart::{Chart, Panel};

#[derive(Clone, Copy)]
pub struct Focus {
    pub counter: Counter,
    pub device: usize,
    /// The peaks would flatten a slow leak, so they are drawn only when they are the point.
    pub peaks: bool,
}

impl Focus {
    /// What is wrong with this run, or else what was wrong with the starter.
    pub fn of(graded: &Graded) -> Self {
        Self::of_findings(&graded.findings, &graded.run.curve)
            .unwrap_or_else(|| Self::of_starter(&graded.reference, &graded.exercise.manifest))
    }

    pub fn of_starter(reference: &Reference, manifest: &Manifest) -> Self {
        let curve = reference.buggy.clone();
        let outcome = if curve.out_of_memory {
            Outcome::OutOfMemory(String::new())
        } else {
            Outcome::Finished
        };
        let run = Run { outcome, curve, training: reference.training.clone(), ..Run::default() };
        Self::of_findings(&judge::findings(&run, reference, manifest), &run.curve).unwrap_or(Self {
            counter: Counter::Allocated,
            device: 0,
            peaks: true,
        })
    }

    fn of_findings(findings: &[Finding], curve: &Curve) -> Option<Self> {
        if curve.out_of_memory {
            let devices = 0..curve.end.as_ref()?.devices.len();
            let device =
                devices.rev().max_by_key(|&device| Counter::Reserved.highest(curve, device))?;
            let [allocated, reserved] =
                [Counter::Allocated, Counter::Reserved].map(|c| c.highest(curve, device));
            // Where the cache is most of what was reserved, the cache is the story.
            let cache_matters = reserved > allocated + (20 << 20) && 2 * reserved > 3 * allocated;
            return Some(Self {
                counter: if cache_matters { Counter::Reserved } else { Counter::Allocated },
                device,
                peaks: true,
            });
        }
        let (verdict, measure) =
            findings.iter().find_map(|finding| Some((finding.verdict, finding.measure?)))?;
        // Allocated bytes are what PyTorch shows, and they rise wherever requested bytes do.
        let counter = if measure.counter == Counter::Requested {
            Counter::Allocated
        } else {
            measure.counter
        };
        Some(Self {
            counter,
            device: measure.device,
            peaks: verdict == Verdict::PeakTooHigh || counter == Counter::Reserved,
        })
    }

    /// `allocated`, or `allocated on device 1`.
    pub fn title(&self, manifest: &Manifest) -> String {
        match self.counter {
            Counter::Allocated | Counter::Reserved if manifest.devices.0.len() > 1 => {
                format!("{} on device {}", self.counter.name(), self.device)
            }
            _ => self.counter.name().to_owned(),
        }
    }

    pub fn budget(&self, reference: &Reference, manifest: &Manifest) -> Option<u64> {
        memory::budget(self.counter, self.device, reference, manifest).filter(|_| self.peaks)
    }

    pub fn panel(&self, title: &str, curve: &Curve) -> Panel {
        let Self { counter, device, peaks } = *self;
        let peak = |sample| if peaks { counter.peak(sample, device) } else { 0 };
        Panel {
            title: if curve.out_of_memory {
                format!("{title} (out of memory)")
            } else {
                title.to_owned()
            },
            levels: counter.levels(curve, device),
            peaks: curve.samples.iter().filter(|_| peaks).map(peak).collect(),
            end: curve.end.as_ref().map(|end| (counter.level(end, device), peak(end))),
        }
    }
}

/// The student's curve beside the fixed one. It takes `rows` lines and four more.
pub fn lines(graded: &Graded, width: usize, rows: usize) -> Vec<Line> {
    let (focus, manifest) = (Focus::of(graded), &graded.exercise.manifest);
    let chart = Chart {
        counter: focus.title(manifest),
        bytes: focus.counter != Counter::Nodes,
        panels: vec![
            focus.panel("yours", &graded.run.curve),
            focus.panel("fixed", &graded.reference.fixed),
        ],
        budget: focus.budget(&graded.reference, manifest),
    };
    let drawing = chart.lines(width, rows).into_iter().map(|line| Tone::Plain.line(line));
    drawing.chain([Tone::Faint.line(chart.legend())]).collect()
}
