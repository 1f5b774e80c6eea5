//! Builds a source and runs it. A student's failure is a [`Run`]; only ours is an error.

mod bench;
pub mod engine;
mod group;
pub mod nvidia;
mod outcome;
mod process;
mod sandbox;

pub use outcome::{Outcome, Run};
pub use sandbox::Sandbox;

use crate::cli::{DeviceChoice, Options};
use crate::files::{self, shown};
use crate::source::Source;
use crate::ui;
use crate::workbook::{Exercise, Workbook};
use anyhow::{Context, Result, bail};
use bench::Bench;
use engine::Engine;
use process::Limits;
use record::{Inquiry, Settings};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// An honest exercise compiles in a second; this is for a compiler that will never finish.
const COMPILE_TIME: Duration = Duration::from_secs(120);
const COMPILE_MEMORY: u64 = 2 << 30;
const MAX_RECORD: u64 = 256 << 20;

pub struct Runner {
    /// `None` where programs come ready-built, on a machine with no Rust.
    engine: Option<Engine>,
    cache: PathBuf,
    options: Options,
    /// Whether a GPU is wanted, and there is a driver for one.
    has_driver: bool,
    /// `cpu` or `cuda`.
    pub device: &'static str,
    pub sandbox: Option<Sandbox>,
    /// Each run's threads, where several runs share the cores.
    pub threads: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub exercise: &'a Exercise,
    pub source: &'a Source,
    pub seed: u64,
    pub explain: Option<Inquiry>,
    pub cancel: Option<&'a AtomicBool>,
}

impl<'a> Job<'a> {
    pub fn new(exercise: &'a Exercise, source: &'a Source) -> Self {
        Self { exercise, source, seed: record::DEFAULT_SEED, explain: None, cancel: None }
    }
}

impl Runner {
    /// Builds the engine if need be, and settles the device.
    pub fn new(workbook: &Workbook, options: &Options) -> Result<Self> {
        let mut runner = Self::on_cpu(workbook, options)?;
        if options.device == DeviceChoice::Cpu {
            return Ok(runner);
        }
        match runner.find_gpu()? {
            Ok(name) => {
                ui::note(&format!("Using CUDA: {name}."));
                runner.device = "cuda";
            }
            Err(why) if options.device == DeviceChoice::Auto => {
                ui::note(&format!("Using the CPU: {why}."))
            }
            Err(why) => bail!(
                "cannot use `--device cuda`: {why}.\nUse `--device cpu`: its byte counts are the same."
            ),
        }
        Ok(runner)
    }

    pub fn on_cpu(workbook: &Workbook, options: &Options) -> Result<Self> {
        let ready_built =
            options.programs.as_ref().is_some_and(|folder| folder.join("lab-probe").exists());
        let has_driver = options.device != DeviceChoice::Cpu && nvidia::has_driver();
        // Programs that are kept go to another machine, which has the GPU.
        let with_cuda = has_driver || options.programs.is_some();
        let engine = if ready_built { None } else { Some(Engine::get(workbook, with_cuda)?) };
        let (cache, options) = (workbook.cache_folder(), options.clone());
        Ok(Self { engine, cache, options, has_driver, device: "cpu", sandbox: None, threads: None })
    }

    /// A runner for `count` jobs at a time, which then get one thread each.
    pub fn shared_by(self, count: usize) -> Self {
        Self { threads: (count.min(self.jobs()) > 1).then_some(1), ..self }
    }

    pub fn jobs(&self) -> usize {
        self.options
            .jobs
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, usize::from)
    }

    /// The name of a GPU that works, or why there is none. The self-test has a process of its own.
    pub fn find_gpu(&self) -> Result<Result<String, String>> {
        if !self.has_driver {
            return Ok(Err("no NVIDIA driver was found".to_owned()));
        }
        let ready_built = || self.options.programs.clone().unwrap_or_default().join("lab-probe");
        let program = self.engine.as_ref().map_or_else(ready_built, Engine::probe);
        let limits = Limits { time: COMPILE_TIME, memory: u64::MAX, cancel: None };
        let (_, output) = process::run(Command::new(program), limits)?;
        let after = |start| output.lines().find_map(|line| line.strip_prefix(start));
        let why = after(record::NO_GPU).unwrap_or("the GPU's self-test crashed or hung");
        Ok(after(record::GPU_WORKS).map(String::from).ok_or(why.to_owned()))
    }

    /// Names everything that a run's result depends on.
    pub fn key(&self, job: Job<'_>) -> String {
        let Options { timeout, memory_limit, .. } = self.options;
        let engine = self.engine.as_ref().map(|engine| &engine.key);
        let settings = (
            engine,
            self.device,
            timeout,
            memory_limit,
            job.seed,
            job.exercise.manifest.capacities(),
        );
        files::digest([format!("{settings:?}").as_bytes(), job.source.digest().as_bytes()])
    }

    /// The last run of this job if nothing has changed since, and otherwise a new one.
    pub fn run_or_recall(&self, job: Job<'_>) -> Result<Run> {
        let stored = fs::read(self.last_run_path(job)).ok();
        match stored.and_then(|bytes| serde_json::from_slice::<(String, Run)>(&bytes).ok()) {
            Some((key, run)) if key == self.key(job) => Ok(run),
            _ => self.run_and_remember(job),
        }
    }

    pub fn run_and_remember(&self, job: Job<'_>) -> Result<Run> {
        let (run, path) = (self.run(job)?, self.last_run_path(job));
        // Only a cache: one that is missing or half written is simply not used.
        let _ = files::create_folder(&self.cache.join("runs"));
        let _ = fs::write(path, serde_json::to_vec(&(self.key(job), &run))?);
        Ok(run)
    }

    fn last_run_path(&self, job: Job<'_>) -> PathBuf {
        self.cache.join("runs").join(format!("{}.json", job.exercise.slug))
    }

    pub fn run(&self, job: Job<'_>) -> Result<Run> {
        self.run_with_seeds(job, [job.seed]).map(|[run]| run)
    }

    /// Builds once, and runs with each seed.
    pub fn run_with_seeds<const N: usize>(
        &self,
        job: Job<'_>,
        seeds: [u64; N],
    ) -> Result<[Run; N]> {
        let bench = match &self.sandbox {
            Some(sandbox) => Bench::scratch(sandbox)?,
            None => Bench::lasting(&self.cache.join("benches"), &job.exercise.slug)?,
        };
        let kept = self.options.programs.as_ref().map(|folder| folder.join(job.source.digest()));
        let program = match &self.engine {
            None => std::path::absolute(kept.unwrap_or_default())?,
            Some(engine) => {
                let limits =
                    Limits { time: COMPILE_TIME, memory: COMPILE_MEMORY, cancel: job.cancel };
                if let Some(outcome) = bench.compile(engine, job.source, limits)? {
                    return Ok(seeds.map(|_| Run { outcome: outcome.clone(), ..Run::default() }));
                }
                if let Some(kept) = kept {
                    fs::copy(bench.program(), &kept)
                        .with_context(|| format!("{} cannot be written", shown(&kept)))?;
                }
                bench.program()
            }
        };
        let mut runs = seeds.map(|_| Run::default());
        for (run, seed) in runs.iter_mut().zip(seeds) {
            *run = self.execute(&bench, &program, Job { seed, ..job })?;
        }
        Ok(runs)
    }

    fn execute(&self, bench: &Bench<'_>, program: &Path, job: Job<'_>) -> Result<Run> {
        let limits = Limits {
            time: self.options.timeout,
            memory: self.options.memory_limit.0,
            cancel: job.cancel,
        };
        let settings = Settings {
            device: self.device.to_owned(),
            capacities: job.exercise.manifest.capacities(),
            seed: job.seed,
            threads: self.threads,
            heap_limit: Some(limits.memory),
            explain: job.explain,
        };
        let folder = bench.folder.join("run");
        let _ = fs::remove_dir_all(&folder);
        files::create_folder(&folder)?;
        let mut command = bench.command(program, &folder);
        command.arg(record::SETTINGS_FLAG).arg(serde_json::to_string(&settings)?);
        let (ending, output) = process::run(command, limits)?;

        let (path, mut record) = (folder.join(record::RECORD_FILE), Vec::new());
        if fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_file()) {
            fs::File::open(&path)?.take(MAX_RECORD).read_to_end(&mut record)?;
        }
        Run::read(&String::from_utf8_lossy(&record), ending, output, limits)
    }
}
