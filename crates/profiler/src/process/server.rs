//! An interpreter that has already imported PyTorch, which takes longer than many runs do.
//!
//! It forks a fresh process for a run, so nothing of one reaches the next. It ends when its input
//! closes, however this program ends. `python/leaklings/server.py` has the protocol.

use super::{Ending, Limits, Progress, Running, supervise};
use anyhow::{Context, Result, bail, ensure};
use sendfd::SendWithFd;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const PREFIX: &str = "leaklings: ";
const POLL: Duration = Duration::from_millis(20);
/// A first import reads gigabytes from the disk.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Server {
    child: Child,
    /// A socket, so that it can be sent open files.
    input: UnixStream,
    lines: Receiver<String>,
    /// What it has printed besides its answers.
    complaints: String,
    is_ready: bool,
}

impl Server {
    /// `spawn` does what `Command::spawn` does, in a way of its own.
    pub fn start(
        mut command: Command,
        spawn: impl FnOnce(&mut Command) -> std::io::Result<Child>,
    ) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let (input, theirs) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        // Out of the reach of Ctrl-C, which would make it print a traceback.
        let child = spawn(command.process_group(0)).context("Python did not start")?;
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Ok(Self { child, input, lines, complaints: String::new(), is_ready: false })
    }

    /// Returns once it is idle, and nothing is left of its last run.
    pub fn wait_until_ready(&mut self, cancel: Option<&AtomicBool>) -> Result<()> {
        if !self.is_ready {
            self.wait_for("ready", cancel)?;
            self.is_ready = true;
        }
        Ok(())
    }

    /// Has it import these too, for the runs to come.
    pub fn import(&mut self, modules: &[String]) -> Result<()> {
        self.wait_until_ready(None)?;
        self.request(&modules.into(), &[])?;
        self.wait_until_ready(None)
    }

    /// The fork gets `job`, and the open `file` if there is one.
    pub fn run(
        &mut self,
        job: &Value,
        file: Option<RawFd>,
        progress: &dyn Progress,
        limits: Limits<'_>,
    ) -> Result<(Ending, String)> {
        self.wait_until_ready(limits.cancel)?;
        let (reader, writer) = std::io::pipe()?;
        self.request(job, &Vec::from_iter([writer.as_raw_fd()].into_iter().chain(file)))?;
        // The job has been sent, so it is too late to cancel it before it has started.
        let id = self.wait_for("started ", None)?.parse()?;
        drop(writer);
        supervise(Forked { server: self, id }, reader, progress, limits)
    }

    fn request(&mut self, json: &Value, files: &[RawFd]) -> Result<()> {
        self.is_ready = false;
        // Open files have to go with at least one byte.
        self.input.send_with_fd(b" ", files).context("the interpreter has died")?;
        self.send(&json.to_string())
    }

    fn send(&mut self, line: &str) -> Result<()> {
        self.input.write_all(format!("{line}\n").as_bytes()).context("the interpreter has died")
    }

    /// The rest of the next answer that starts with `word`.
    fn wait_for(&mut self, word: &str, cancel: Option<&AtomicBool>) -> Result<String> {
        let start = Instant::now();
        loop {
            ensure!(!cancel.is_some_and(|it| it.load(Ordering::Relaxed)), "the run was cancelled");
            ensure!(
                start.elapsed() < PATIENCE,
                "PyTorch did not start in {} s. Try again when the machine is quieter.",
                PATIENCE.as_secs()
            );
            if let Some(rest) = self.answer(word, POLL)? {
                return Ok(rest);
            }
        }
    }

    /// The same, if that is the next line, and it comes in time.
    fn answer(&mut self, word: &str, time: Duration) -> Result<Option<String>> {
        match self.lines.recv_timeout(time) {
            Ok(line) => match line.strip_prefix(PREFIX) {
                Some(answer) => return Ok(answer.strip_prefix(word).map(String::from)),
                None if line.is_empty() => {}
                None => self.complaints += &format!("\n{line}"),
            },
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                bail!(Died(std::mem::take(&mut self.complaints)))
            }
        }
        Ok(None)
    }
}

/// With what it had printed.
#[derive(Debug)]
pub struct Died(String);

impl std::fmt::Display for Died {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "PyTorch's interpreter has died, and not because of the program.{}",
            self.0
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One run, in a child of the server.
struct Forked<'a> {
    server: &'a mut Server,
    id: u32,
}

impl Running for Forked<'_> {
    fn id(&self) -> u32 {
        self.id
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        let raw = self.server.answer("exited ", Duration::ZERO)?;
        raw.map(|raw| Ok(ExitStatus::from_raw(raw.parse()?))).transpose()
    }
}

impl Drop for Forked<'_> {
    fn drop(&mut self) {
        let _ = self.server.send("");
    }
}
