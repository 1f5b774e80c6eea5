//! The events that a run writes, and the record that they add up to.

use crate::script::Script;
use crate::{Aftermath, Curve, Sample, Scene, Training, Whereabouts, Work, format1};
use serde::{Deserialize, Serialize};

/// The version of the record. An installed grader meets the labs of older workbooks, so every
/// earlier version is read too.
pub const FORMAT: u32 = 2;

/// The version of the engine's peaks and node counts. Raise it when a correct program's change, so
/// that the grader can tell which references are stale.
pub const ACCOUNTING: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Start {
        format: u32,
        /// Release 0.1, which had the first, gave none.
        accounting: Option<u32>,
    },
    /// The device that was asked for cannot be used, or has failed, for this reason.
    NoDevice(String),
    /// Before the first step, and after each.
    Sample(Sample),
    End {
        sample: Sample,
        training: Training,
        failure: Option<Failure>,
    },
    Work(Work),
    Panic(String),
    Scene(Scene),
    Aftermath(Aftermath),
    /// More for the aftermath, found as the thread ended.
    Whereabouts(Vec<Whereabouts>),
    /// The last event of a PyTorch script's run.
    Script(Script),
}

/// The error that `train` returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// If the device ran out of memory: the op, its figures and its line.
    pub shortage: Option<String>,
    /// The bytes that the op asked for.
    pub failed_request: Option<u64>,
}

/// All that a run said of itself. Judging and explaining work from this, whatever wrote it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The version in which it was written; `None` if the program never began a record.
    pub format: Option<u32>,
    pub accounting: Option<u32>,
    pub curve: Curve,
    pub training: Training,
    pub work: Option<Work>,
    pub failure: Option<Failure>,
    pub panic: Option<String>,
    /// Why the device that was asked for could not be used, or failed.
    pub no_device: Option<String>,
    /// These two are filled in only when a moment was to be explained.
    pub scenes: Vec<Scene>,
    pub aftermath: Aftermath,
    pub script: Option<Script>,
}

/// A record of a version that this release does not know.
#[derive(Debug)]
pub struct NewerRecord;

// These keep serde's generic code in this crate, where it is compiled once.
impl Event {
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("an event has only plain data") + "\n"
    }

    pub(crate) fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }
}

impl Record {
    /// Reads a record of this or any earlier version.
    pub fn parse(text: &str) -> Result<Self, NewerRecord> {
        let mut record = Self::default();
        for line in text.lines() {
            let event = match record.format {
                None | Some(FORMAT) => Event::from_line(line),
                Some(1) => format1::event(line),
                Some(_) => break,
            };
            // The last line of a run that was killed may be cut short.
            if let Some(event) = event {
                record.add(event);
            }
        }
        match record.format {
            None | Some(1..=FORMAT) => Ok(record),
            Some(_) => Err(NewerRecord),
        }
    }

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Start { format, accounting } => {
                self.format = Some(format);
                self.accounting = accounting;
            }
            Event::NoDevice(why) => self.no_device = Some(why),
            Event::Sample(sample) => self.curve.samples.push(sample),
            Event::End { sample, training, failure } => {
                self.curve.end = Some(sample);
                self.curve.out_of_memory = failure.as_ref().is_some_and(|f| f.shortage.is_some());
                self.curve.failed_request = failure.as_ref().and_then(|f| f.failed_request);
                self.training = training;
                self.failure = failure;
            }
            Event::Script(script) => self.script = Some(script),
            Event::Work(work) => self.work = Some(work),
            Event::Whereabouts(more) => self.aftermath.whereabouts.extend(more),
            Event::Panic(message) => self.panic = Some(message),
            Event::Scene(scene) => self.scenes.push(scene),
            Event::Aftermath(aftermath) => self.aftermath = aftermath,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_was_cut_short_keeps_its_samples_and_a_newer_one_is_refused() {
        let start = |format| Event::Start { format, accounting: None }.to_line();
        let sample = Event::Sample(Sample { nodes: 7, ..Sample::default() }).to_line();
        for format in [1, FORMAT] {
            let record = Record::parse(&(start(format) + &sample + &sample[..20])).unwrap();
            assert_eq!((record.format, record.curve.samples.len()), (Some(format), 1));
            assert_eq!((record.curve.samples[0].nodes, record.curve.end), (7, None));
        }
        assert!(Record::parse(&(start(FORMAT + 1) + &sample)).is_err());
        assert_eq!(Record::parse("").unwrap().format, None);
    }
}
