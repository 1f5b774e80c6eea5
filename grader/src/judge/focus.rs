//! Which curve tells the story.

use super::{Standard, memory};
use crate::course::Manifest;
use analysis::findings::{Counter, Finding, Verdict};
use record::Curve;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Focus {
    pub counter: Counter,
    pub device: usize,
    /// The peaks would flatten a slow leak, so they are drawn only when they are the point.
    pub peaks: bool,
}

impl Focus {
    /// `None` if nothing is wrong with the memory.
    pub fn of(findings: &[Finding], curve: &Curve) -> Option<Self> {
        if curve.out_of_memory {
            return Self::of_oom(curve);
        }
        let (finding, measure) = Finding::first_measured(findings)?;
        let counter = match measure.counter {
            // Allocated bytes are what PyTorch shows, and they rise wherever requested bytes do.
            Counter::Requested => Counter::Allocated,
            counter => counter,
        };
        let peaks = finding.verdict == Verdict::PeakTooHigh || counter == Counter::Reserved;
        Some(Self { counter, device: measure.device, peaks })
    }

    pub fn of_starter(standard: Standard<'_>) -> Self {
        let curve = &standard.reference.buggy;
        let usual = Self { counter: Counter::Allocated, device: 0, peaks: true };
        Self::of(&memory::findings(curve, standard), curve).unwrap_or(usual)
    }

    /// The fullest device of a run that ran out of memory.
    fn of_oom(curve: &Curve) -> Option<Self> {
        let devices = 0..curve.end.as_ref()?.devices.len();
        let device =
            devices.rev().max_by_key(|&device| Counter::Reserved.highest(curve, device))?;
        let allocated = Counter::Allocated.highest(curve, device);
        let reserved = Counter::Reserved.highest(curve, device);
        // Where the cache is most of what was reserved, the cache is the story.
        let cache_matters = reserved > allocated + (20 << 20) && 2 * reserved > 3 * allocated;
        let counter = if cache_matters { Counter::Reserved } else { Counter::Allocated };
        Some(Self { counter, device, peaks: true })
    }

    /// The same for each device in turn; itself alone, if the counter is not a device's.
    pub fn on_each_device(self, manifest: &Manifest) -> Vec<Self> {
        match self.counter {
            Counter::Requested | Counter::Allocated | Counter::Reserved => {
                (0..manifest.device_count()).map(|device| Self { device, ..self }).collect()
            }
            _ => vec![self],
        }
    }

    /// The budget, where the peaks are shown.
    pub fn budget(&self, standard: Standard<'_>) -> Option<u64> {
        memory::budget(self.counter, self.device, standard).filter(|_| self.peaks)
    }
}
