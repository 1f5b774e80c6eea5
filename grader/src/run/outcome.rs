//! What came of a run, put together from its record and its exit.

use super::process::{Ending, Limits};
use anyhow::{Result, bail};
use record::{Aftermath, Curve, Event, Failure, Scene, Training};
use serde::{Deserialize, Serialize};
use std::process::ExitStatus;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Finished,
    CompileError(String),
    Crashed(String),
    Timeout(String),
    OutOfMemory(String),
    /// With the limit that it passed.
    OutOfHostMemory(u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    pub curve: Curve,
    pub training: Training,
    /// The head and the tail of what the program printed.
    pub output: String,
    /// These two are filled in only when a moment was to be explained.
    pub scenes: Vec<Scene>,
    pub aftermath: Aftermath,
}

impl Run {
    pub fn compiler_message(&self) -> Option<&str> {
        if let Outcome::CompileError(message) = &self.outcome { Some(message) } else { None }
    }

    pub fn read(record: &str, ending: Ending, output: String, limits: Limits<'_>) -> Result<Self> {
        let mut run = Self { output, ..Self::default() };
        let (mut started, mut panic, mut failure) = (false, None, None);
        // The last line of a run that was killed may be cut short.
        for event in record.lines().filter_map(Event::from_line) {
            match event {
                Event::Start { format: record::FORMAT } => started = true,
                Event::Start { .. } => bail!(
                    "this grader and the workbook's engine are of different releases; use `cargo run -p grader`"
                ),
                Event::NoDevice(why) => {
                    bail!("the GPU stopped working: {why}. Use `--device cpu`.")
                }
                Event::Sample(sample) => run.curve.samples.push(sample),
                Event::End { sample, training, failure: error } => {
                    (run.curve.end, run.training, failure) = (Some(sample), training, error);
                }
                Event::Panic(message) => panic = Some(message),
                Event::Scene(scene) => run.scenes.push(scene),
                Event::Aftermath(aftermath) => run.aftermath = aftermath,
            }
        }
        run.curve.out_of_memory = failure.as_ref().is_some_and(|failure| failure.out_of_memory);
        run.outcome = match (ending, failure) {
            (Ending::OutOfTime, _) => Outcome::Timeout(format!(
                "it was stopped after {} s, which `--timeout` can change",
                limits.time.as_secs_f64()
            )),
            (Ending::OutOfMemory, _) => Outcome::OutOfHostMemory(limits.memory),
            (_, Some(Failure { out_of_memory: true, message })) => Outcome::OutOfMemory(message),
            (_, Some(Failure { message, .. })) => {
                Outcome::Crashed(format!("it returned an error. {message}"))
            }
            (Ending::Exited(status), None)
                if status.success() && (run.curve.end.is_some() || !started) =>
            {
                Outcome::Finished
            }
            (Ending::Exited(status), None) => run.death(status, panic, limits)?,
        };
        Ok(run)
    }

    fn death(
        &self,
        status: ExitStatus,
        panic: Option<String>,
        limits: Limits<'_>,
    ) -> Result<Outcome> {
        let said =
            |words: &str| self.output.lines().rev().take(5).find(|line| line.contains(words));
        if let (Some(record::CANNOT_RECORD), Some(message)) =
            (status.code(), said("the run record cannot be written"))
        {
            bail!("{message}. Check that the disk is not full.");
        }
        Ok(match panic {
            Some(panic) => Outcome::Crashed(format!("it {panic}")),
            None if said("overflowed its stack").is_some() => Outcome::Crashed(
                "it overflowed its stack; look for a function that calls itself without end"
                    .to_owned(),
            ),
            None if said("memory allocation of").is_some() => {
                Outcome::OutOfHostMemory(limits.memory)
            }
            None if self.curve.end.is_some() => {
                Outcome::Crashed(format!("it failed after `train` had returned ({status})"))
            }
            None => Outcome::Crashed(format!("it ended before `train` had returned ({status})")),
        })
    }
}
