//! Runs another program within limits, and leaves nothing of it behind.

mod group;
mod janitor;
#[cfg(all(feature = "full", target_os = "linux"))]
pub mod server;
mod usage;

pub use group::Group;
pub use janitor::Janitor;

use anyhow::{Context, Result, bail};
use std::collections::VecDeque;
use std::io::{PipeReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use usage::{Clock, Usage};

const POLL: Duration = Duration::from_millis(20);
/// A program that the machine holds up is waited for this many times its limit.
const PATIENCE: u32 = 5;
/// How much is kept of the start, and of the end, of what a program prints.
const KEPT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub time: Duration,
    pub memory: u64,
    /// Set by another thread when the result is no longer wanted.
    pub cancel: Option<&'a AtomicBool>,
}

impl Limits<'_> {
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed))
    }
}

pub enum Ending {
    Exited(ExitStatus),
    OutOfTime {
        /// If not, it was asleep, and may have been waiting for the machine.
        was_computing: bool,
    },
    OutOfMemory,
}

/// A process that has been started. Dropping it kills it, and all that it has started.
trait Running {
    fn id(&self) -> u32;

    /// `None` while it runs.
    fn status(&mut self) -> Result<Option<ExitStatus>>;
}

impl Running for Group {
    fn id(&self) -> u32 {
        self.child.id()
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }
}

/// How the command ended, and its output with both streams in their order. Its input is empty.
pub fn run(command: Command, limits: Limits<'_>) -> Result<(Ending, String)> {
    run_with(command, Command::spawn, &Silent, limits)
}

/// What a program can tell while it runs.
pub trait Progress {
    /// The time that is not to count so far.
    fn excused(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether all that is wanted of it has been done, so that it counts as having exited well.
    fn is_over(&self) -> bool {
        false
    }

    /// Called many times a second, with the memory that it has touched.
    fn on_tick(&self, _resident_bytes: u64) {}
}

/// For a program that tells nothing.
pub struct Silent;
impl Progress for Silent {}

/// The same, where `start` takes the place of `Command::spawn`.
pub fn run_with(
    mut command: Command,
    start: impl FnOnce(&mut Command) -> std::io::Result<Child>,
    progress: &dyn Progress,
    limits: Limits<'_>,
) -> Result<(Ending, String)> {
    let (reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let program = command.get_program().display().to_string();
    let group =
        Group::spawn_with(command, start).with_context(|| format!("{program} did not start"))?;
    supervise(group, reader, progress, limits)
}

/// Holds a process to the limits, and collects what it writes to the pipe.
fn supervise(
    mut process: impl Running,
    mut reader: PipeReader,
    progress: &dyn Progress,
    limits: Limits<'_>,
) -> Result<(Ending, String)> {
    let output = Arc::new(Mutex::new(HeadAndTail::default()));
    let (closed, on_close) = mpsc::channel::<()>();
    let kept = output.clone();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = reader.read(&mut buffer) {
            kept.lock().expect("adding cannot panic").add(&buffer[..count]);
        }
        drop(closed);
    });

    let mut clock = Clock::start();
    let mut nap = Duration::from_micros(100);
    let ending = loop {
        // The output closes as the program ends, so this wakes at once, where polling would lag.
        if on_close.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Disconnected) {
            std::thread::sleep(nap);
            nap = POLL.min(nap * 2);
        }
        if let Some(status) = process.status()? {
            break Ending::Exited(status);
        } else if progress.is_over() {
            break Ending::Exited(ExitStatus::default());
        }
        let usage = Usage::of(process.id());
        clock.tick(&usage);
        progress.on_tick(usage.resident_bytes);
        let time = limits.time.saturating_add(progress.excused());
        if limits.is_cancelled() {
            bail!("the run was cancelled");
        } else if usage.resident_bytes > limits.memory {
            break Ending::OutOfMemory;
        } else if clock.charged() > time {
            break Ending::OutOfTime { was_computing: clock.processor_time > limits.time / 3 };
        } else if clock.waited() / PATIENCE > time {
            bail!(
                "the machine is stalled or too busy: in {:.0} s, it gave a program {:.1} s of its processors. Try again when it is quieter.",
                clock.waited().as_secs_f64(),
                clock.processor_time.as_secs_f64()
            );
        }
    };
    drop(process);
    let _ = on_close.recv_timeout(Duration::from_secs(1));
    let text = output.lock().expect("adding cannot panic").text();
    Ok((ending, text))
}

#[derive(Default)]
struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl HeadAndTail {
    fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    fn text(&mut self) -> String {
        let gap = match self.left_out {
            0 => String::new(),
            bytes => format!("\n[{} left out]\n", record::format_bytes(bytes)),
        };
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), self.tail.make_contiguous()].concat())
            .into_owned()
    }
}

/// By SIGHUP, SIGINT, SIGKILL or SIGTERM. No mistake in a program raises those.
#[cfg(unix)]
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(std::os::unix::process::ExitStatusExt::signal(&status), Some(1 | 2 | 9 | 15))
}

#[cfg(not(unix))]
pub fn was_killed(_: ExitStatus) -> bool {
    false
}
