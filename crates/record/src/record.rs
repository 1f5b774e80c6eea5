//! The events that a run writes, and the record that they add up to.

use crate::script::Script;
use crate::{
    Capture, Curve, Moment, RetainerPath, Sample, Spending, TeardownReport, Training, Work,
};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The version of the record. No other is read: `grader upgrade` brings an older workbook's lab up to it.
pub const FORMAT: u32 = 3;

/// The version of the engine's peaks and node counts. Raise it when a correct program's change, so
/// that the grader can tell which references are outdated.
pub const ACCOUNTING: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "events are read one at a time, and never stored")]
pub enum Event {
    Start {
        format: u32,
    },
    /// The device that was asked for cannot be used, or has failed, for this reason.
    NoDevice(String),
    /// Before the first step, and after each.
    Sample(Sample),
    /// After `train` has returned, or a job has ended.
    End {
        sample: Sample,
    },
    Capture(Capture),
    // These are an exercise's.
    Training(Training),
    Work(Work),
    Spending(Spending),
    Failure(Failure),
    Panic {
        message: String,
    },
    Teardown(TeardownReport),
    /// More for the teardown report: those of the handles that died with the thread.
    RetainerPaths(Vec<RetainerPath>),
    /// The last event of a job.
    Script(Script),
}

/// The error that `train` returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// If the device ran out of memory: the op, its figures and its line.
    pub oom: Option<String>,
    /// The bytes that the op asked for.
    pub failed_request: Option<u64>,
}

/// All that a run said of itself. Judging and explaining work from this, whatever wrote it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Whether the program got as far as its first event.
    pub has_started: bool,
    pub curve: Curve,
    pub training: Training,
    pub work: Option<Work>,
    #[serde(default)]
    pub spending: Spending,
    pub failure: Option<Failure>,
    pub panic: Option<String>,
    /// Why the device that was asked for could not be used, or failed.
    pub no_device: Option<String>,
    pub captures: Vec<Capture>,
    pub teardown: TeardownReport,
    pub script: Option<Script>,
}

/// A record of another version than [`FORMAT`].
#[derive(Debug, PartialEq)]
pub enum WrongFormat {
    Older,
    Newer,
}

impl fmt::Display for WrongFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Older => "the record is of an earlier release",
            Self::Newer => "the record is of a later release",
        })
    }
}

impl std::error::Error for WrongFormat {}

// These keep serde's generic code in this crate, where it is compiled once.
impl Event {
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("an event has only plain data") + "\n"
    }

    fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }
}

impl Record {
    pub fn parse(text: &str) -> Result<Self, WrongFormat> {
        let mut record = Self::default();
        // The last line of a run that was killed may be cut short.
        for event in text.lines().filter_map(Event::from_line) {
            match event {
                Event::Start { format } if format < FORMAT => return Err(WrongFormat::Older),
                Event::Start { format } if format > FORMAT => return Err(WrongFormat::Newer),
                event => record.add(event),
            }
        }
        Ok(record)
    }

    pub fn capture_at(&self, moment: Moment) -> Option<&Capture> {
        self.captures.iter().find(|capture| capture.moment == moment)
    }

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Start { .. } => self.has_started = true,
            Event::NoDevice(why) => self.no_device = Some(why),
            Event::Sample(sample) => self.curve.samples.push(sample),
            Event::End { sample } => self.curve.end = Some(sample),
            Event::Capture(capture) => self.captures.push(capture),
            Event::Training(training) => self.training = training,
            Event::Work(work) => self.work = Some(work),
            Event::Spending(spending) => self.spending = spending,
            Event::Failure(failure) => {
                self.curve.out_of_memory = failure.oom.is_some();
                self.curve.failed_request = failure.failed_request;
                self.failure = Some(failure);
            }
            Event::Panic { message } => self.panic = Some(message),
            Event::Teardown(teardown) => self.teardown = teardown,
            Event::RetainerPaths(more) => self.teardown.retainer_paths.extend(more),
            Event::Script(script) => self.script = Some(script),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(format: u32) -> String {
        Event::Start { format }.to_line()
    }

    #[test]
    fn a_record_that_was_cut_short_keeps_its_samples() {
        let sample = Event::Sample(Sample { nodes: 7, ..Sample::default() }).to_line();
        let record = Record::parse(&(start(FORMAT) + &sample + &sample[..20])).unwrap();
        assert_eq!((record.has_started, record.curve.samples.len()), (true, 1));
        assert_eq!((record.curve.samples[0].nodes, record.curve.end), (7, None));
        assert!(!Record::parse("").unwrap().has_started);
    }

    #[test]
    fn a_record_of_another_version_is_refused() {
        assert_eq!(Record::parse(r#"{"Start":{"format":1}}"#).unwrap_err(), WrongFormat::Older);
        assert_eq!(Record::parse(&start(FORMAT - 1)).unwrap_err(), WrongFormat::Older);
        assert_eq!(Record::parse(&start(FORMAT + 1)).unwrap_err(), WrongFormat::Newer);
    }
}
