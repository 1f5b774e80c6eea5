//! Small made-up runs, for the unit tests of `judge`.

use super::{Run, Standard};
use crate::course::{Expected, Manifest, Reference};
use analysis::findings::Finding;
use record::{Counters, Curve, Fingerprint, Record, Sample, Training, Work};

pub const MIB: u64 = 1 << 20;
pub const STEPS: u64 = 12;

/// One device with this many bytes after each step, and none at the start and at the end.
pub fn curve(level: impl Fn(u64) -> u64) -> Curve {
    let samples = (0..=STEPS).map(|step| sample(if step == 0 { 0 } else { level(step) }));
    Curve { samples: samples.collect(), end: Some(sample(0)), ..Curve::default() }
}

pub fn sample(bytes: u64) -> Sample {
    let counters = Counters {
        requested: bytes,
        allocated: bytes,
        reserved: bytes,
        peak_requested: bytes,
        peak_allocated: bytes,
        peak_reserved: bytes,
        workspace: 0,
    };
    Sample { devices: vec![counters], ..Sample::default() }
}

pub fn flat() -> Curve {
    curve(|_| 10 * MIB)
}

pub fn leaking() -> Curve {
    curve(|step| (10 + step) * MIB)
}

pub fn fingerprint(change: f64) -> Fingerprint {
    let projections = vec![change; 16];
    Fingerprint {
        updates: STEPS as usize,
        first_gradient_norm: 1.0,
        early: projections.clone(),
        last: projections,
    }
}

/// A finished run that trains as the solution does.
pub fn run(curve: Curve) -> Run {
    let training = Training {
        steps: STEPS as usize,
        bytes_in_steps: 100 * MIB,
        share_elsewhere: 0.0,
        results: [("loss".to_owned(), 0.5)].into(),
        optimizers: vec![fingerprint(1.0)],
    };
    let work = Some(Work { parameters: training.optimizers.clone(), ..Work::default() });
    Run { record: Record { curve, training, work, ..Record::default() }, ..Run::default() }
}

pub struct Example {
    pub reference: Reference,
    pub manifest: Manifest,
}

impl Example {
    /// An exercise with a flat solution. `settings` are further lines of its manifest.
    pub fn new(buggy: Curve, settings: &str) -> Self {
        let manifest = format!(
            "format = 1\ntitle = 'a'\nchapter = 'a'\nsymptom = 'a'\nhints = ['a']\npoints = 1\nminutes = 1\n{settings}"
        );
        let Record { training, work, .. } = run(flat()).record;
        let expected = Expected { seed: 0, training, work: work.unwrap_or_default() };
        let reference =
            Reference { buggy, fixed: flat(), second: expected.clone(), expected, costs: None };
        Self { reference, manifest: toml::from_str(&manifest).unwrap() }
    }

    pub fn standard(&self) -> Standard<'_> {
        Standard { reference: &self.reference, manifest: &self.manifest }
    }

    pub fn findings(&self, run: &Run) -> Vec<Finding> {
        super::findings(run, Some(self.standard()))
    }
}
