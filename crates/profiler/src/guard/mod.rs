//! Keeps one run of a user's job from their files and from the network. `python/leaklings/guard` is its other half.

mod blocked;
mod channel;
mod compile_cache;
mod downloads;

use crate::faults::quoted;
use crate::kit::{self, Kit};
use crate::process::{self, Group, Janitor, Limits};
use anyhow::{Context, Result, anyhow, bail, ensure};
use blocked::{Blocked, Log};
use channel::{Request, Server};
use compile_cache::CompileCache;
use files::ScratchFolder;
use record::script::{Caveat, Ending};
use sandbox::{Overlay, Supervision, Target};
use serde::Serialize;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const START_RELAY: &str = "import sys; sys.path[0] = sys.argv[1] + '/leaklings_probe'; from leaklings.guard.relay import main; main(sys.argv[1])";
/// With less than this left, the scratch folder's disk counts as full.
const LEAST_ROOM: u64 = 16 << 20;

pub struct Guard {
    pub settings: Settings,
    supervision: Supervision,
    is_supervised: bool,
    log: Arc<Log>,
    compile_time: Arc<Mutex<Duration>>,
    _cache: Option<CompileCache>,
    _server: Server,
    _relay: Option<Group>,
    shared_memory: Option<(Janitor, ScratchFolder)>,
}

/// `python/leaklings/settings.py` reads it.
#[derive(Clone, Serialize)]
pub struct Settings {
    folder: PathBuf,
    guards_files: bool,
    /// Its address, if the network is blocked.
    relay: Option<String>,
    /// For compiled kernels. It is the one folder of the user's in which the job really writes.
    compile_cache: PathBuf,
}

impl Guard {
    pub fn new(kit: &mut Kit, allow_writes: bool, allow_network: bool) -> Result<Self> {
        let check = Supervision::check();
        let is_supervised = check.is_ok();
        if !allow_network {
            check.map_err(|why| anyhow!(
                "this system cannot keep a script from the network ({why}); that takes seccomp's notifications, of Linux 5.5.\n\
                 Switch the script's uploads off, and add `--allow-network`."
            ))?;
        }
        let mut supervision = Supervision {
            scratch: vec![kit.folder.clone()],
            guards_files: !allow_writes,
            blocks_network: !allow_network,
            open_sockets: Vec::new(),
        };

        let library = kit.preload(kit::SANDBOX);
        kit.set("SANDBOX_LIBRARY", library);
        let for_files = (!allow_writes).then(|| kit.folder.clone());
        if let Some(folder) = &for_files {
            kit.set("SANDBOX_FILES", folder);
        }
        let shared_memory = scratch_in_shared_memory();
        let for_shared_memory = shared_memory.as_ref().map(|(_, it)| it.path().to_owned());
        if let Some(folder) = &for_shared_memory {
            kit.set("SANDBOX_SHARED_MEMORY", folder);
            supervision.scratch.push(folder.clone());
        }

        // Without a cache folder, each run compiles anew.
        let cache = CompileCache::open();
        let compile_cache =
            cache.as_ref().map_or(kit.folder.join("compiled"), |it| it.folder.clone());
        kit.set("SANDBOX_CACHE", &compile_cache);
        supervision.scratch.push(compile_cache.clone());

        let (mut relay, mut address) = (None, None);
        if !allow_network {
            let listener =
                TcpListener::bind("127.0.0.1:0").context("no local port can be opened")?;
            address = Some(format!("http://{}", listener.local_addr()?));
            supervision.open_sockets.push(rustix::fs::fstat(&listener)?.st_ino);
            relay = Some(start_relay(kit, listener).context("Python did not start")?);
        }

        let log = Arc::new(Log::new(&kit.folder));
        let overlay =
            Overlay::new(for_files, for_shared_memory).with_cache(Some(compile_cache.clone()));
        let compile_time = Arc::new(Mutex::default());
        let (own_log, own_time) = (log.clone(), compile_time.clone());
        let server = Server::start(&kit.folder, move |request| match request {
            // If it cannot be kept, the job goes on with its own copy.
            Request::Keep(path) => drop(downloads::keep(&overlay, &path)),
            Request::Refused(request) => own_log.add(None, Target::Network(request)),
            Request::Compiled(seconds) => {
                *own_time.lock().expect("setting cannot panic") =
                    Duration::try_from_secs_f64(seconds).unwrap_or_default();
            }
        })?;
        let settings = Settings {
            folder: kit.folder.clone(),
            guards_files: !allow_writes,
            relay: address,
            compile_cache,
        };
        Ok(Self {
            settings,
            supervision,
            is_supervised,
            log,
            compile_time,
            _cache: cache,
            _server: server,
            _relay: relay,
            shared_memory,
        })
    }

    pub fn run(
        &self,
        command: Command,
        watch: &dyn process::Progress,
        limits: Limits<'_>,
    ) -> Result<(process::Ending, String)> {
        process::run_with(command, |it| self.spawn(it), &self.progress(watch), limits)
    }

    /// Compiling does not count against the job's time.
    pub fn progress<'a>(&'a self, watch: &'a dyn process::Progress) -> impl process::Progress {
        JobProgress { compile_time: &self.compile_time, watch }
    }

    /// Those that have the private copies.
    pub fn scratch_folders(&self) -> impl Iterator<Item = &Path> {
        let shared = self.shared_memory.iter().map(|(_, folder)| folder.path());
        [self.settings.folder.as_path()].into_iter().chain(shared)
    }

    /// For a guard that serves many.
    pub fn forget_the_last_run(&self) {
        self.log.clear();
        *self.compile_time.lock().expect("setting cannot panic") = Duration::ZERO;
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        if !self.is_supervised {
            return self.supervision.spawn_unsupervised(command);
        }
        let log = self.log.clone();
        self.supervision.spawn(command, move |call| log.add(Some(call.thread), call.target))
    }

    /// An error if the script has failed, or was stuck, at a line where a call was refused.
    pub fn rule_out(&self, ending: &Ending, source_folder: &Path) -> Result<()> {
        let (what, places) = match ending {
            Ending::Raised { message, places } => {
                (message.lines().next().unwrap_or_default(), places)
            }
            Ending::TimedOut { places } => ("It ran out of time.", places),
            _ => return Ok(()),
        };
        let is_there = |call: &Blocked| !places.is_empty() && call.places.first() == places.first();
        let Some(call) = self.log.all().into_iter().rfind(is_there) else { return Ok(()) };
        // The script's own error is shown too, since one line may do much else besides.
        bail!(
            "the script failed at a line where a call was blocked, so there is no verdict.\n{what}\n{}{}\n\
             Switch that part of the script off, or add `{}` if it is safe to do with made-up results.",
            call.text,
            quoted(&call.places, source_folder),
            call.option
        )
    }

    pub fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = blocked::caveats(&self.log.all());
        if !self.is_supervised && self.supervision.guards_files && !self.supervision.has_landlock()
        {
            let text =
                "This kernel has no Landlock, so only writes through the C library were caught.";
            caveats.push(Caveat { text: text.to_owned(), places: Vec::new() });
        }
        caveats
    }

    /// A script that has failed for want of room here would not have failed by itself.
    pub fn check_for_room(&self) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.settings.folder)?;
        // A file system with no limit says that it has no blocks at all.
        ensure!(
            disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize > LEAST_ROOM,
            "the temporary folder is full, and not because of the script: all that it writes or downloads goes there first.\n\
             Set TMPDIR to a folder with more room."
        );
        Ok(())
    }
}

struct JobProgress<'a> {
    compile_time: &'a Mutex<Duration>,
    watch: &'a dyn process::Progress,
}

impl process::Progress for JobProgress<'_> {
    fn excused(&self) -> Duration {
        *self.compile_time.lock().expect("setting cannot panic")
    }

    fn is_over(&self) -> bool {
        self.watch.is_over()
    }

    fn on_tick(&self, resident_bytes: u64) {
        self.watch.on_tick(resident_bytes);
    }
}

/// Where none can be made, the job could not have shared memory by itself either.
fn scratch_in_shared_memory() -> Option<(Janitor, ScratchFolder)> {
    let folder = ScratchFolder::new(Path::new("/dev/shm"), "leaklings-why-").ok()?;
    Some((Janitor::of(&[folder.path()]).ok()?, folder))
}

fn start_relay(kit: &Kit, listener: TcpListener) -> io::Result<Group> {
    let mut python = Command::new(&kit.python);
    python.args(["-B", "-c", START_RELAY]).arg(&kit.folder);
    python.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    Group::spawn(python)
}
