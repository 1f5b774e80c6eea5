//! What came of a run, put together from its record and its exit.

use super::track::{FatalError, Track};
use crate::judge::{Outcome, Run};
use anyhow::{Result, bail};
use profiler::process::was_killed;
use profiler::process::{Ending, Limits};
use record::{Failure, Record, WrongFormat};
use std::process::ExitStatus;

/// A runtime's last message is among this many lines at the end of the output.
const LAST_LINES: usize = 5;

/// A run, before it is believed.
pub struct Trial {
    pub run: Run,
    /// Whether it failed in a way that the machine could have caused too.
    pub is_doubtful: bool,
}

pub fn read(
    track: &dyn Track,
    record: &str,
    ending: Ending,
    output: String,
    limits: Limits<'_>,
) -> Result<Trial> {
    let record = match Record::parse(record) {
        Ok(record) => record,
        Err(WrongFormat::Older) => bail!(
            "the workbook's engine is of an earlier release than this grader; run `grader upgrade`"
        ),
        Err(WrongFormat::Newer) => bail!(
            "the workbook's engine is of a later release than this grader; update the grader, or use `cargo run -p grader`"
        ),
    };
    if let Some(why) = &record.no_device {
        bail!(
            "the device failed, and not because of the program: {why}. Close what else is using it, or use `--device cpu`."
        );
    }
    // A program that never calls the lab has nothing more to write.
    let is_complete = record.curve.end.is_some() || !record.has_started;
    let may_have_been_held_up = matches!(ending, Ending::OutOfTime { was_computing: false });
    let outcome = match (ending, &record.failure) {
        (Ending::OutOfTime { .. }, _) => Outcome::Timeout(format!(
            "it was stopped after {} s, which `--timeout` can change",
            limits.time.as_secs_f64()
        )),
        (Ending::OutOfMemory, _) => Outcome::OutOfHostMemory(limits.memory),
        (_, Some(Failure { oom: Some(oom), .. })) => Outcome::OutOfMemory(oom.clone()),
        (_, Some(Failure { message, .. })) => {
            Outcome::Crashed(format!("it returned an error. {message}"))
        }
        (Ending::Exited(status), None) if status.success() && is_complete => Outcome::Finished,
        (Ending::Exited(status), None) => death(track, &record, status, &output, limits)?,
    };
    let died_without_a_word = matches!(outcome, Outcome::Crashed(_))
        && record.failure.is_none()
        && record.panic.is_none();
    let is_doubtful = may_have_been_held_up || died_without_a_word;
    Ok(Trial { run: Run { outcome, record, output }, is_doubtful })
}

/// Why a program ended that had returned no error.
fn death(
    track: &dyn Track,
    record: &Record,
    status: ExitStatus,
    output: &str,
    limits: Limits<'_>,
) -> Result<Outcome> {
    let mut last_lines = output.lines().rev().take(LAST_LINES);
    if status.code() == Some(record::CANNOT_RECORD)
        && let Some(message) =
            last_lines.clone().find(|line| line.contains(record::CANNOT_RECORD_TEXT))
    {
        bail!("{message}. Check that the disk is not full.");
    }
    if was_killed(status) {
        bail!(
            "something else on the machine killed the program ({status}). Check that the machine has memory to spare."
        );
    }
    if let Some(panic) = &record.panic {
        return Ok(Outcome::Crashed(format!("it {panic}")));
    }
    Ok(match last_lines.find_map(|line| track.fatal_error(line)) {
        Some(FatalError::StackOverflow) => Outcome::Crashed(
            "it overflowed its stack; look for a function that calls itself without end".to_owned(),
        ),
        Some(FatalError::OutOfHostMemory) => Outcome::OutOfHostMemory(limits.memory),
        None if record.curve.end.is_some() => {
            Outcome::Crashed(format!("it failed after `train` had returned ({status})"))
        }
        None => Outcome::Crashed(format!("it ended before `train` had returned ({status})")),
    })
}
