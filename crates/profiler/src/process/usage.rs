//! What a process and its descendants use of the machine, and how much time counts against them.

use std::fs;
use std::time::{Duration, Instant};

/// Linux counts processor time in hundredths of a second.
const JIFFY: Duration = Duration::from_millis(10);
/// The clock is read every few milliseconds. After a longer gap, the whole machine has stood still.
const LONGEST_TICK: Duration = Duration::from_millis(200);

/// Only Linux tells. Elsewhere all is zero, so a program seems to sleep.
#[derive(Default)]
pub struct Usage {
    /// The memory that has been touched.
    pub resident_bytes: u64,
    processor_time: Duration,
    /// Whether a thread has work to do, as opposed to sleeping of its own accord.
    wants_to_run: bool,
}

impl Usage {
    pub fn of(process: u32) -> Self {
        let mut usage = Self::default();
        let mut processes = vec![process.to_string()];
        while let Some(id) = processes.pop() {
            let read =
                |file: &str| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default();

            // Without the mapped files, of which CUDA's libraries have a great many.
            let status = read("status");
            let anonymous = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
            let kib =
                anonymous.and_then(|kib| kib.trim_end_matches("kB").trim().parse::<u64>().ok());
            usage.resident_bytes += kib.unwrap_or(0) << 10;

            // In user and in kernel mode, for itself and for the children that have ended.
            let stat = read("stat");
            for jiffies in after_name(&stat).skip(11).take(4) {
                usage.processor_time += JIFFY * jiffies.parse().unwrap_or(0);
            }

            for thread in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
                let read =
                    |file: &str| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
                // Runnable, waiting for the disk, or stopped by a signal.
                usage.wants_to_run |=
                    matches!(after_name(&read("stat")).next(), Some("R" | "D" | "T"));
                processes.extend(read("children").split_whitespace().map(String::from));
            }
        }
        usage
    }
}

/// The fields of a `stat` file after the program's name, which may have spaces in it.
fn after_name(stat: &str) -> impl Iterator<Item = &str> {
    stat.rsplit(')').next().unwrap_or_default().split_whitespace()
}

/// Counts a program's own time, and leaves out what a busy or stalled machine takes from it.
pub struct Clock {
    last_tick: Instant,
    asleep: Duration,
    awake: Duration,
    pub processor_time: Duration,
}

impl Clock {
    pub fn start() -> Self {
        let zero = Duration::ZERO;
        Self { last_tick: Instant::now(), asleep: zero, awake: zero, processor_time: zero }
    }

    pub fn tick(&mut self, usage: &Usage) {
        let passed = self.last_tick.elapsed().min(LONGEST_TICK);
        self.last_tick = Instant::now();
        if usage.wants_to_run {
            self.awake += passed;
        } else {
            self.asleep += passed;
        }
        self.processor_time = self.processor_time.max(usage.processor_time);
    }

    /// Time awake counts in full as long as the program gets half a core.
    pub fn charged(&self) -> Duration {
        self.asleep + self.awake.min(2 * self.processor_time)
    }

    pub fn waited(&self) -> Duration {
        self.asleep + self.awake
    }
}
