//! Watches a job as it runs: shows how far it has come, and asks it for an answer where it cannot go on.
//!
//! `python/leaklings/processes.py` has the other half.

use super::records::{OVER, PROCESSES};
use crate::notice::{Listener, Notice};
use crate::process::Progress;
use record::script::Stop;
use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const STOP: &str = "stop";
const PROGRESS: &str = "progress";
const PERIOD: Duration = Duration::from_millis(250);
/// A job is stopped while it can still answer: at this share of its limit on the host, or with this little left.
const SHARE_OF_THE_LIMIT: f64 = 0.85;
#[cfg(target_os = "linux")]
const LEAST_LEFT: u64 = 256 << 20;

struct CtrlC {
    has_come: Arc<AtomicBool>,
    /// As usual, it ends the program, unless there is something to answer from.
    ends_us: Arc<AtomicBool>,
    /// Earlier runs are something to answer from, even between two.
    follows_other_runs: AtomicBool,
}

static CTRL_C: LazyLock<CtrlC> = LazyLock::new(|| {
    use signal_hook::consts::SIGINT;
    let (has_come, ends_us) = (Arc::default(), Arc::new(AtomicBool::new(true)));
    signal_hook::flag::register_conditional_default(SIGINT, ends_us.clone())
        .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(&has_come)))
        .and_then(|_| signal_hook::flag::register(SIGINT, ends_us.clone()))
        .expect("SIGINT can be handled");
    CtrlC { has_come, ends_us, follows_other_runs: AtomicBool::new(false) }
});

pub fn was_interrupted() -> bool {
    CTRL_C.has_come.load(Ordering::Relaxed)
}

/// From now on, a first Ctrl-C never ends the program. For a search, which asks `was_interrupted` after each run.
pub fn always_take_ctrl_c() {
    CTRL_C.follows_other_runs.store(true, Ordering::Relaxed);
    CTRL_C.ends_us.store(was_interrupted(), Ordering::Relaxed);
}

pub struct Watch<'a> {
    folder: &'a Path,
    memory_limit: u64,
    listener: Listener,
    /// A second Ctrl-C ends the program.
    takes_ctrl_c: bool,
    began: Instant,
    last_look: Cell<Instant>,
}

impl<'a> Watch<'a> {
    pub fn new(folder: &'a Path, memory_limit: u64, listener: Listener) -> Self {
        let (began, takes_ctrl_c) = (Instant::now(), !was_interrupted());
        Self { folder, memory_limit, listener, takes_ctrl_c, began, last_look: Cell::new(began) }
    }

    /// That of the first process that has made a step.
    fn status(&self) -> Option<String> {
        let folders = std::fs::read_dir(self.folder.join(PROCESSES)).ok()?.flatten();
        let mut folders = Vec::from_iter(folders.map(|entry| entry.path()));
        folders.sort();
        folders.iter().find_map(|folder| std::fs::read_to_string(folder.join(PROGRESS)).ok())
    }

    fn reason_to_stop(&self, resident_bytes: u64) -> Option<Stop> {
        if self.takes_ctrl_c && was_interrupted() {
            return Some(Stop::Interrupt);
        }
        let is_near_the_limit =
            resident_bytes as f64 > SHARE_OF_THE_LIMIT * self.memory_limit as f64;
        is_near_the_limit.then_some(Stop::Host).or_else(|| self.shortage())
    }

    #[cfg(target_os = "linux")]
    fn shortage(&self) -> Option<Stop> {
        let memory = std::fs::read_to_string("/proc/meminfo").ok()?;
        let kib = memory.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        if kib.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10 < LEAST_LEFT {
            return Some(Stop::Host);
        }
        let disk = rustix::fs::statvfs(self.folder).ok()?;
        (disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < LEAST_LEFT).then_some(Stop::Disk)
    }

    #[cfg(not(target_os = "linux"))]
    fn shortage(&self) -> Option<Stop> {
        None
    }
}

impl Progress for Watch<'_> {
    fn is_over(&self) -> bool {
        self.folder.join(OVER).exists()
    }

    fn on_tick(&self, resident_bytes: u64) {
        if self.last_look.get().elapsed() < PERIOD {
            return;
        }
        self.last_look.set(Instant::now());
        let Some(status) = self.status() else { return };
        if !was_interrupted() {
            CTRL_C.ends_us.store(false, Ordering::Relaxed);
        }
        (self.listener)(Notice::Status { text: &status, elapsed: self.began.elapsed() });
        if let Some(reason) = self.reason_to_stop(resident_bytes) {
            // If it cannot be written, the hard limits still hold.
            let _ = files::write(&self.folder.join(STOP), format!("{reason:?}"));
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let is_taken = CTRL_C.follows_other_runs.load(Ordering::Relaxed) && !was_interrupted();
        CTRL_C.ends_us.store(!is_taken, Ordering::Relaxed);
        (self.listener)(Notice::StatusIsOver);
    }
}
