//! Interpreters that have already imported PyTorch, which takes longer than most exercises do.
//!
//! Each forks a fresh process for a run, so nothing of one program reaches the next. An interpreter
//! ends when its input closes, however the grader ends. `python/leaklings_course/server.py` has the protocol.

use crate::course::words::bare_command;
use anyhow::{Context, Result, bail, ensure};
use profiler::process::{self, Ending, Limits, Running};
use sandbox::Confinement;
use sendfd::SendWithFd;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const PREFIX: &str = "leaklings: ";
const POLL: Duration = Duration::from_millis(20);
/// A first import reads gigabytes from the disk.
const PATIENCE: Duration = Duration::from_secs(300);

static IDLE: Mutex<Vec<Server>> = Mutex::new(Vec::new());

fn idle() -> std::sync::MutexGuard<'static, Vec<Server>> {
    IDLE.lock().expect("pushing and popping do not panic")
}

/// If that fails, the first run will fail too, and say why.
pub fn start_one(interpreter: Command) {
    idle().extend(Server::start(interpreter));
}

/// For when they may be damaged.
pub fn dismiss_all() {
    idle().clear();
}

pub struct Job<'a> {
    /// Where it starts.
    pub folder: &'a Path,
    pub arguments: &'a [&'a str],
    /// The forked process applies it to itself, before it has read the program.
    pub confinement: Option<Confinement>,
}

/// Runs a program in an idle interpreter, or else in a new one.
pub fn run(interpreter: Command, job: &Job<'_>, limits: Limits<'_>) -> Result<(Ending, String)> {
    let waiting = idle().pop();
    let mut server = waiting.map_or_else(|| Server::start(interpreter), Ok)?;
    let result = server.run(job, limits);
    // A save in watch mode cancels the run, and must not cost the import.
    if result.is_ok() || limits.is_cancelled() {
        idle().push(server);
    }
    result
}

struct Server {
    child: Child,
    /// A socket, so that it can be sent open files.
    input: UnixStream,
    lines: Receiver<String>,
    /// What it has printed besides its answers.
    complaints: String,
}

impl Server {
    fn start(mut command: Command) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let (input, theirs) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        // Out of the reach of Ctrl-C, which would make it print a traceback.
        let child = command.process_group(0).spawn().context("Python did not start")?;
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Ok(Self { child, input, lines, complaints: String::new() })
    }

    fn run(&mut self, job: &Job<'_>, limits: Limits<'_>) -> Result<(Ending, String)> {
        self.wait_for("ready", limits)?;
        let (reader, writer) = std::io::pipe()?;
        let restrictions = job.confinement.as_ref().map(Confinement::restrictions).transpose()?;
        let request = serde_json::json!({
            "folder": job.folder,
            "environment": { "TMPDIR": job.folder },
            "arguments": job.arguments,
            "filters": restrictions.as_ref().map(|it| &it.filters),
        });
        let mut files = vec![writer.as_raw_fd()];
        files.extend(restrictions.as_ref().map(|it| it.ruleset.as_raw_fd()));
        // Open files have to go with at least one byte.
        self.input.send_with_fd(b" ", &files).context("the interpreter has died")?;
        self.send(&request.to_string())?;
        // The job has been sent, so it is too late to cancel it before it has started.
        let id = self.wait_for("started ", Limits { cancel: None, ..limits })?.parse()?;
        drop(writer);
        process::supervise(Forked { server: self, id }, reader, limits)
    }

    fn send(&mut self, line: &str) -> Result<()> {
        self.input.write_all(format!("{line}\n").as_bytes()).context("the interpreter has died")
    }

    /// The rest of the next answer that starts with `word`.
    fn wait_for(&mut self, word: &str, limits: Limits<'_>) -> Result<String> {
        let start = Instant::now();
        loop {
            ensure!(!limits.is_cancelled(), "the run was cancelled");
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
                None => self.complaints += &format!("\n{line}"),
            },
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => bail!(
                "PyTorch's interpreter has died, and not because of the program.{}\nCheck that the machine has memory to spare, or install PyTorch with `{}`.",
                self.complaints,
                bare_command("setup pytorch")
            ),
        }
        Ok(None)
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
