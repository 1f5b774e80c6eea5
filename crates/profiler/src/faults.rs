//! Failures of the probe and of the simulation. They are errors of the profiler, and never a verdict.
//!
//! `python/leaklings/faults.py` catches them, and the launcher writes them down. If the process dies of
//! a signal, Python's last stacks show whose code was running. What the program has printed plays no part.

use crate::notebook;
use crate::process::Ending;
use anyhow::{Error, Result, anyhow};
use record::Place;
use record::cell::file_and_line;
use serde::Deserialize;
use std::path::{Component, Path, PathBuf};
use std::process::ExitStatus;

const FAULT_FILE: &str = "fault.jsonl";
pub(crate) const STACKS_FILE: &str = "stacks.txt";
/// How the probe exits at a fault, even one that it cannot write down.
const FAULT_STATUS: i32 = 70;
/// How the dynamic loader exits when a library calls a function that nothing defines.
const UNDEFINED_SYMBOL: i32 = 127;

#[derive(Clone, Copy, Deserialize)]
pub enum Part {
    Probe,
    Simulation,
    /// It lacks something that the run needs, such as a C compiler.
    Machine,
}

#[derive(Deserialize)]
pub struct Fault {
    part: Part,
    message: String,
    /// The probe's own, for a report of the bug.
    frames: String,
    /// The user's lines, innermost first.
    places: Vec<Place>,
}

/// What a run has left behind to show who failed.
pub struct Evidence<'a> {
    /// Where the probe writes.
    pub run_folder: &'a Path,
    /// The folder that has the probe's package.
    pub kit: &'a Path,
    /// The folder from which the user's files are named.
    pub source_folder: &'a Path,
    pub is_simulated: bool,
}

/// A line of a stack dump.
struct Frame {
    file: PathBuf,
    line: u32,
    function: String,
}

impl Fault {
    pub fn new(part: Part, message: String) -> Self {
        Self { part, message, frames: String::new(), places: Vec::new() }
    }

    pub fn into_error(self, source_folder: &Path) -> Error {
        let headline = match self.part {
            Part::Probe => "the probe failed. That failure is ours",
            Part::Simulation => "the simulation failed. That failure is ours",
            Part::Machine => "the job cannot run here. That failure is this machine's",
        };
        let mut text = format!("{headline}, and not your code's.\n{}", self.message.trim_end());
        text += &quoted(&self.places, source_folder);
        if !self.frames.is_empty() {
            text += &format!("\nPlease report it, with these lines:\n{}", self.frames.trim_end());
        }
        anyhow!(text)
    }
}

/// The innermost few places, each on a new line with its code.
pub fn quoted(places: &[Place], source_folder: &Path) -> String {
    let is_inside =
        |file: &str| Path::new(file).components().all(|it| matches!(it, Component::Normal(_)));
    let quote = |Place { file, line }: &Place| {
        // A student's program can write any place it likes, such as a line of the solution.
        let source = is_inside(file).then(|| notebook::source(source_folder, file)).flatten();
        let code = source.as_ref().and_then(|it| it.lines().nth((*line as usize).checked_sub(1)?));
        format!("\n  {}  {}", file_and_line(file, *line), code.unwrap_or_default().trim())
    };
    // Code from elsewhere on `PYTHONPATH` must not crowd out the project's own line.
    let (innermost, rest) = places.split_at(places.len().min(3));
    let lacks_one = !innermost.iter().any(|it| is_inside(&it.file));
    let own = rest.iter().find(|it| lacks_one && is_inside(&it.file));
    innermost.iter().chain(own).map(quote).collect()
}

impl Evidence<'_> {
    /// An error if the run has met a failure of ours, even in a worker that it has outlived.
    pub fn check(&self, ending: &Ending) -> Result<()> {
        let fault = self.written_fault().or_else(|| match ending {
            // The first process may have ended well, though another has died.
            Ending::Exited(status) if !status.success() || !self.stacks().is_empty() => {
                self.fatal_fault(*status)
            }
            _ => None,
        });
        fault.map_or(Ok(()), |fault| Err(fault.into_error(self.source_folder)))
    }

    /// The same, for a run whose record is whole. How Python then shuts down changes no figure.
    pub fn check_written(&self) -> Result<()> {
        self.written_fault().map_or(Ok(()), |fault| Err(fault.into_error(self.source_folder)))
    }

    /// What Python wrote as it died of a signal; otherwise nothing.
    pub fn stacks(&self) -> String {
        files::read_text(&self.run_folder.join(STACKS_FILE)).unwrap_or_default()
    }

    /// The user's lines on those stacks.
    pub fn places(&self) -> Vec<Place> {
        self.stacks().lines().filter_map(|line| self.own_place(&Frame::parse(line)?)).collect()
    }

    fn written_fault(&self) -> Option<Fault> {
        let text = files::read_text(&self.run_folder.join(FAULT_FILE)).ok()?;
        serde_json::from_str(text.lines().next()?).ok()
    }

    fn fatal_fault(&self, status: ExitStatus) -> Option<Fault> {
        let (part, what) = match status.code() {
            Some(FAULT_STATUS) => (Part::Probe, "it could not write down why; is the disk full?"),
            Some(UNDEFINED_SYMBOL) if self.is_simulated => {
                (Part::Simulation, "a library called a function that the simulated GPU lacks")
            }
            _ => match self.part_that_was_running()? {
                Part::Probe => (Part::Probe, "Python died in the probe's own code"),
                _ => (Part::Simulation, "Python died in an op on the simulated GPU"),
            },
        };
        Some(Fault { places: self.places(), ..Fault::new(part, format!("{what} ({status})")) })
    }

    /// By the innermost frame that tells, in the thread that died. `None` if that is the user's.
    fn part_that_was_running(&self) -> Option<Part> {
        let stacks = self.stacks();
        let thread = stacks.lines().skip_while(|line| !line.starts_with("Current thread"));
        let lines = thread.take_while(|line| !line.is_empty());
        for frame in lines.filter_map(Frame::parse) {
            match frame.function.as_str() {
                "guard" if self.is_the_probes(&frame) => return Some(Part::Probe),
                "pass_on" if self.is_the_probes(&frame) => {
                    return self.is_simulated.then_some(Part::Simulation);
                }
                _ if self.own_place(&frame).is_some() => return None,
                _ => {}
            }
        }
        None
    }

    fn is_the_probes(&self, frame: &Frame) -> bool {
        frame.file.starts_with(self.kit)
    }

    fn own_place(&self, frame: &Frame) -> Option<Place> {
        let file = frame.file.strip_prefix(self.source_folder).ok()?.to_str()?;
        let is_own = !self.is_the_probes(frame) && !file.contains("site-packages");
        is_own.then(|| Place { file: file.to_owned(), line: frame.line })
    }
}

impl Frame {
    /// From `  File "/project/train.py", line 41 in step`.
    fn parse(text: &str) -> Option<Self> {
        let (file, rest) = text.trim().strip_prefix("File \"")?.split_once("\", line ")?;
        let (line, function) = rest.split_once(" in ")?;
        Some(Self {
            file: unescape(file)?.into(),
            line: line.parse().ok()?,
            function: function.to_owned(),
        })
    }
}

/// A dying Python writes only ASCII: `Zo\xeb` for `Zoë`.
fn unescape(escaped: &str) -> Option<String> {
    let mut parts = escaped.split('\\');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        let digits =
            [('x', 2), ('u', 4), ('U', 8)].into_iter().find(|(mark, _)| part.starts_with(*mark));
        let code =
            digits.and_then(|(_, digits)| Some((part.get(1..=digits)?, part.get(digits + 1..)?)));
        match code.and_then(|(hex, rest)| Some((u32::from_str_radix(hex, 16).ok()?, rest))) {
            Some((number, rest)) => text += &format!("{}{rest}", char::from_u32(number)?),
            // It is the separator of a path on Windows.
            None => text += &format!("\\{part}"),
        }
    }
    Some(text)
}
