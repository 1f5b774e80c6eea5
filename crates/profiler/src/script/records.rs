//! Reads what a run's processes have written, and keeps the records that the job is about.
//!
//! `python/leaklings/processes.py` gives each process a folder.

use crate::faults::{Evidence, Fault, Part};
use crate::process::{Ending, was_killed};
use analysis::why::Peak;
use anyhow::{Result, bail, ensure};
use record::script::{self, Caveat, Rank, Script};
use record::{Record, format_bytes};
use std::collections::BTreeMap;
use std::path::Path;

pub const PROCESSES: &str = "processes";
/// A file by which the probe asks for the rest of the job to be ended.
pub const OVER: &str = "over";
const MAX_RECORD: u64 = 1 << 30;

pub struct Process {
    /// The same in every run.
    pub key: String,
    /// Its `script` is there, once `read` has returned it.
    pub record: Record,
    pub snapshot: Option<Vec<u8>>,
    /// Among its own GPUs, as `DataParallel` does.
    pub has_used_nccl_alone: bool,
    is_a_rank: bool,
    has_used_a_gpu: bool,
}

impl Process {
    fn read(folder: &Path) -> Result<Self> {
        let text = files::read_limited(&folder.join(record::RECORD_FILE), MAX_RECORD);
        let mut record = Record::parse(&String::from_utf8_lossy(&text.unwrap_or_default()))?;
        let ending = record.script.as_ref().map(|script| &script.ending);
        record.curve.out_of_memory = matches!(ending, Some(script::Ending::OutOfMemory { .. }));
        Ok(Self {
            key: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            record,
            snapshot: std::fs::read(folder.join("snapshot.pickle")).ok(),
            has_used_nccl_alone: folder.join("nccl").exists(),
            is_a_rank: folder.join("rank").exists(),
            has_used_a_gpu: folder.join("gpu").exists(),
        })
    }

    pub fn script(&self) -> &Script {
        self.record.script.as_ref().expect("`read` returns only whole records")
    }

    pub fn script_mut(&mut self) -> &mut Script {
        self.record.script.as_mut().expect("`read` returns only whole records")
    }

    pub fn rank(&self) -> Option<&Rank> {
        self.script().rank.as_ref()
    }

    pub fn peak(&self) -> Peak {
        Peak::of(&self.record.curve)
    }

    /// A failure counts for most, and then the memory.
    pub fn weight(&self) -> (bool, u64) {
        (!self.script().ending.has_got_through(), self.peak().allocated)
    }

    fn is_at_work(&self) -> bool {
        self.is_a_rank || self.record.curve.out_of_memory || self.peak().allocated > 0
    }
}

/// How the run's first process ended, and what the run left.
pub struct Aftermath<'a> {
    pub ending: Ending,
    pub output: &'a str,
    pub evidence: Evidence<'a>,
    pub is_a_command: bool,
    pub memory_limit: u64,
}

impl Aftermath<'_> {
    /// One process for each rank, in their order. A job with no ranks has one, too.
    pub fn read(&self) -> Result<Vec<Process>> {
        self.evidence.check_written()?;
        let folders = std::fs::read_dir(self.evidence.run_folder.join(PROCESSES));
        let mut folders =
            Vec::from_iter(folders.into_iter().flatten().flatten().map(|it| it.path()));
        folders.sort();
        let all = folders.iter().map(|folder| Process::read(folder)).collect::<Result<Vec<_>>>()?;
        let (whole, cut_off): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|process| process.record.script.is_some());
        let (at_work, idle): (Vec<_>, Vec<_>) = whole.into_iter().partition(Process::is_at_work);

        let has_died = !self.evidence.stacks().is_empty();
        // On real GPUs, a rank that has failed leaves the others waiting until they are killed.
        let has_lost_a_rank =
            cut_off.iter().any(|it| it.is_a_rank) && (has_died || self.evidence.is_simulated);
        let is_over_a_limit = !matches!(self.ending, Ending::Exited(_)) && !cut_off.is_empty();
        let has_died_alone = at_work.is_empty() && !cut_off.is_empty() && has_died;
        if has_lost_a_rank || has_died_alone || at_work.is_empty() && is_over_a_limit {
            return Ok(vec![self.dead(cut_off)?]);
        }
        if !at_work.is_empty() {
            let unseen = cut_off.iter().filter(|it| it.has_used_a_gpu && !it.is_a_rank).count();
            return Ok(one_for_each_rank(at_work, unseen));
        }
        // A launcher only passes its child's failure on, as a status.
        let telling = |process: &Process| match &process.script().ending {
            script::Ending::Raised { message, .. } => 1 + !message.starts_with("it exited") as u8,
            ending => u8::from(!ending.has_got_through()),
        };
        match idle.into_iter().max_by_key(telling) {
            Some(process) if telling(&process) > 0 || self.has_succeeded() => Ok(vec![process]),
            Some(process) if !self.is_a_command => Ok(vec![process]),
            _ => Ok(vec![self.dead(cut_off)?]),
        }
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }

    /// The record of a process whose probe could not say how it ended.
    fn dead(&self, cut_off: Vec<Process>) -> Result<Process> {
        self.check_for_a_missing_function()?;
        self.evidence.check(&self.ending)?;
        let process = cut_off.into_iter().max_by_key(|process| process.is_a_rank);
        let ending = self.death(process.as_ref())?;
        let mut process = process.unwrap_or_else(|| Process {
            key: String::new(),
            record: Record::default(),
            snapshot: None,
            has_used_nccl_alone: false,
            is_a_rank: false,
            has_used_a_gpu: false,
        });
        process.record.script = Some(Script { ending, ..Script::default() });
        Ok(process)
    }

    /// The loader names it as it ends the process, which leaves no stack to show the user's line.
    fn check_for_a_missing_function(&self) -> Result<()> {
        let complaint = self.output.lines().find(|line| line.contains(": symbol lookup error: "));
        match complaint.filter(|_| self.evidence.is_simulated) {
            Some(line) => {
                let message =
                    format!("a library called a function that the simulated GPU lacks:\n{line}");
                Err(Fault::new(Part::Simulation, message).into_error(self.evidence.source_folder))
            }
            None => Ok(()),
        }
    }

    fn death(&self, process: Option<&Process>) -> Result<script::Ending> {
        let output = self.output.trim_end();
        let status = match self.ending {
            Ending::OutOfTime { .. } => return Ok(script::Ending::TimedOut { places: Vec::new() }),
            Ending::OutOfMemory => bail!(
                "the script was stopped at {} of host memory, which `--memory-limit` can change.\n\
                 A large model needs none if it is made on the device, as under `with torch.device(\"cuda\")`, or with `--no-weights`.",
                format_bytes(self.memory_limit)
            ),
            Ending::Exited(status) => status,
        };
        let Some(process) = process.filter(|process| process.record.has_started) else {
            ensure!(
                !self.is_a_command,
                "the command ended ({status}), and none of its Python processes used a GPU. \
                 One that is started with `-I`, `-E` or a `PYTHONPATH` of its own cannot be followed.\n{output}"
            );
            let message = format!("it did not start ({status}):\n{output}");
            return Err(Fault::new(Part::Probe, message).into_error(self.evidence.source_folder));
        };
        ensure!(
            !was_killed(status),
            "something else on the machine killed the script ({status}). Check that the machine has memory to spare."
        );
        let is_the_first = !process.is_a_rank && !self.is_a_command;
        ensure!(
            is_the_first || !self.evidence.stacks().is_empty(),
            "one of the job's processes ended without a word, so there is no verdict. The machine may be short of memory.\n{output}"
        );
        let status = if is_the_first { format!(" ({status})") } else { String::new() };
        let message = format!("Python died of a fault{status}.");
        Ok(script::Ending::Raised { message, places: self.evidence.places() })
    }
}

/// A shell script may run one program after another. Either its ranks are kept, or one process that is none.
fn one_for_each_rank(processes: Vec<Process>, unseen: usize) -> Vec<Process> {
    let count = processes.len() + unseen;
    let most = processes.iter().map(Process::weight).max();
    let alone = processes.iter().any(|it| it.rank().is_none() && Some(it.weight()) == most);
    let mut by_rank = BTreeMap::<Option<usize>, Process>::new();
    for process in processes.into_iter().filter(|it| it.rank().is_none() == alone) {
        let rank = process.rank().map(|it| it.rank);
        if by_rank.get(&rank).is_none_or(|other| other.weight() < process.weight()) {
            by_rank.insert(rank, process);
        }
    }
    let mut kept = Vec::from_iter(by_rank.into_values());
    if kept.len() < count {
        let text = format!(
            "{count} of the job's processes used a GPU. These are the figures of the fullest that was seen to the end, alone."
        );
        for process in &mut kept {
            process.script_mut().caveats.push(Caveat { text: text.clone(), places: Vec::new() });
        }
    }
    kept
}
