//! Where a job's growth leads, on its card and over its length.

use crate::findings::{Counter, Finding, Measure, Verdict, growth};
use record::Record;
use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub struct Outlook {
    /// The bytes that the growth is held against.
    pub room: u64,
    pub runs_out_at_step: u64,
    /// The whole job's steps, where its loops tell, or the step at which what grows is full, if that is sooner.
    pub job_steps: Option<u64>,
    /// Allocated bytes at the peak of its last step.
    pub peak_at_the_end: Option<u64>,
}

impl Outlook {
    /// `None` unless what is in use on a device grows.
    pub fn of(
        record: &Record,
        finding: &Finding,
        room: Option<u64>,
        limit: Option<u64>,
    ) -> Option<Self> {
        let is_growth =
            |it: &Measure| it.counter == Counter::Requested && finding.verdict == Verdict::Grows;
        let device = finding.measure.filter(is_growth)?.device;
        let script = record.script.as_ref().filter(|it| it.ending.has_got_through())?;
        let room = room.or(script.capacity)?;
        let rate = growth::blocks_per_step(record, device);
        let peak = Counter::Allocated.highest(&record.curve, device);
        let steps = record.curve.last_step() as u64;
        let job_steps = script.reached.length.into_iter().chain(limit).min();
        Some(Self {
            room,
            runs_out_at_step: steps
                .saturating_add((room.saturating_sub(peak) as f64 / rate) as u64),
            job_steps,
            peak_at_the_end: job_steps
                .map(|all| peak.saturating_add((all.saturating_sub(steps) as f64 * rate) as u64)),
        })
    }

    /// `None` if the job's length is not known.
    pub fn runs_out(&self) -> Option<bool> {
        self.job_steps.map(|all| self.runs_out_at_step < all)
    }
}
