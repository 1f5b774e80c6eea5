//! Builds and runs sources, on one device and within the limits.

use super::gpu::{Gpu, SelfTest};
use super::track::{Care, Toolchain, Track, track};
use super::{Options, Program, Sandbox, parallel};
use crate::course::{Exercise, RUST, Source, Workbook};
use crate::judge::{Outcome, Run};
use anyhow::{Result, bail};
use profiler::DeviceChoice;
use profiler::process::{self, Limits};
use record::{CaptureRequest, Trace};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// A driver may first have to compile the kernels for its GPU.
const PROBE_TIME: Duration = Duration::from_secs(120);
/// In the folder of `--programs`, this marks the programs as ready-built.
const READY_BUILT_PROBE: &str = "lab-probe";

#[derive(Clone)]
pub struct Runner {
    /// `None` where programs come ready-built, on a machine with no compiler.
    pub(super) toolchain: Option<Toolchain>,
    pub(super) workbook: Workbook,
    pub(super) options: Options,
    /// Or why there is none to try.
    pub gpu: Result<Gpu, String>,
    /// `cpu` or `cuda`.
    pub device: &'static str,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    /// Each run's threads, where several runs share the cores.
    pub(super) threads: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub exercise: &'a Exercise,
    pub source: &'a Source,
    pub seed: u64,
    pub capture: Option<&'a CaptureRequest>,
    pub trace: Option<Trace>,
    pub cancel: Option<&'a AtomicBool>,
}

impl<'a> Job<'a> {
    pub fn new(exercise: &'a Exercise, source: &'a Source) -> Self {
        Self {
            exercise,
            source,
            seed: record::DEFAULT_SEED,
            capture: None,
            trace: None,
            cancel: None,
        }
    }
}

impl Runner {
    /// Prepares the toolchain, and settles the device.
    pub fn new(workbook: &Workbook, options: &Options) -> Result<Self> {
        let why_no_gpu = track(workbook.language).why_no_gpu();
        if let Some(why) = why_no_gpu.filter(|_| options.device == DeviceChoice::Cuda) {
            bail!("cannot use `--device cuda`: {why}. Leave `--device` out.");
        }
        let mut runner = Self::on_cpu(workbook, options)?;
        if options.device == DeviceChoice::Cpu || why_no_gpu.is_some() {
            return Ok(runner);
        }
        match runner.find_gpu()? {
            Ok(name) => {
                workbook.note(&format!("Using CUDA: {name}."));
                runner.device = "cuda";
            }
            Err(why) if options.device == DeviceChoice::Auto => {
                workbook.note(&format!("Using the CPU: {why}."));
            }
            Err(why) => bail!(
                "cannot use `--device cuda`: {why}.\nUse `--device cpu`: its byte counts are the same."
            ),
        }
        Ok(runner)
    }

    pub fn on_cpu(workbook: &Workbook, options: &Options) -> Result<Self> {
        let runner = Self {
            toolchain: None,
            workbook: workbook.clone(),
            options: options.clone(),
            gpu: match (track(workbook.language).why_no_gpu(), options.device) {
                (Some(why), _) => Err(why.to_owned()),
                (_, DeviceChoice::Cpu) => Err("`--device cpu` was given".to_owned()),
                _ => Gpu::find(workbook),
            },
            device: "cpu",
            sandbox: None,
            threads: None,
        };
        runner.refreshed()
    }

    /// The same runner, with the toolchain and the engine as they now are.
    pub fn refreshed(&self) -> Result<Self> {
        Ok(Self { toolchain: self.prepare(Care::Quick)?, ..self.clone() })
    }

    pub(super) fn prepare(&self, care: Care) -> Result<Option<Toolchain>> {
        let with_cuda = match &self.options.programs {
            Some(folder) if folder.join(READY_BUILT_PROBE).exists() => return Ok(None),
            // Programs that are kept go to another machine, which has the GPU.
            Some(_) => true,
            None => self.gpu.is_ok(),
        };
        self.track().prepare(&self.workbook, &self.options, with_cuda, care).map(Some)
    }

    pub(super) fn track(&self) -> &'static dyn Track {
        track(self.workbook.language)
    }

    /// Whether its runs should give the references' bytes, and not only their verdicts.
    pub fn gives_the_stored_bytes(&self) -> bool {
        self.toolchain.as_ref().is_none_or(|toolchain| toolchain.is_pinned)
    }

    /// For a runner that will be waiting for a save.
    pub fn warm_up(&self) {
        if let Some(toolchain) = &self.toolchain {
            self.track().warm_up(toolchain);
        }
    }

    /// A folder of the cache. Each track has its own.
    pub(super) fn cache_of(&self, what: &str) -> PathBuf {
        let Workbook { language, .. } = self.workbook;
        let folder = self.workbook.cache_folder();
        if *language == RUST { folder.join(what) } else { folder.join(language.name).join(what) }
    }

    /// A runner for `count` jobs at a time, which then get one thread each.
    pub fn shared_by(self, count: usize) -> Self {
        Self { threads: (count.min(self.jobs()) > 1).then_some(1), ..self }
    }

    /// A runner for other people's code.
    pub fn in_sandbox(self, mut sandbox: Sandbox) -> Result<Self> {
        sandbox.let_read(self.toolchain.iter().flat_map(|toolchain| toolchain.parts.clone()));
        sandbox.let_read(self.options.programs.clone());
        if let (Ok(gpu), "cuda") = (&self.gpu, self.device) {
            sandbox.let_use_the_gpu(&gpu.cublas)?;
        }
        Ok(Self { sandbox: Some(Arc::new(sandbox)), ..self })
    }

    pub(super) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or(self.workbook.language.timeout)
    }

    fn jobs(&self) -> usize {
        let jobs = self.options.jobs.or_else(|| std::thread::available_parallelism().ok());
        jobs.map_or(1, usize::from)
    }

    /// The results of `work` on each item, with `--jobs` of them at once.
    pub fn each<T: Sync, R: Send>(
        &self,
        label: &str,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        parallel::map(label, items, self.jobs(), self.workbook.listener, work)
    }

    /// The name of a GPU that works, or why there is none. The self-test has a process of its own.
    pub fn find_gpu(&self) -> Result<Result<String, String>> {
        let gpu = match &self.gpu {
            Ok(gpu) => gpu,
            Err(why) => return Ok(Err(why.clone())),
        };
        let engine = self.toolchain.as_ref().map(|toolchain| &toolchain.key);
        if let Some(passed) = gpu.passed.as_ref().filter(|passed| Some(&passed.engine) == engine) {
            return Ok(Ok(passed.card.clone()));
        }
        let probe = match &self.toolchain {
            Some(toolchain) => toolchain.gpu_probe.clone(),
            None => self.options.programs.clone().unwrap_or_default().join(READY_BUILT_PROBE),
        };
        let limits = Limits { time: PROBE_TIME, memory: u64::MAX, cancel: None };
        let mut command = Command::new(probe);
        command.env(nvidia::CUBLAS_VARIABLE, &gpu.cublas);
        let (_, output) = process::run(command, limits)?;
        let after = |start| output.lines().find_map(|line| line.strip_prefix(start));
        let why = after(record::NO_GPU).unwrap_or("the GPU's self-test crashed or hung");
        let card = after(record::GPU_WORKS).map(String::from);
        if let Some((engine, card)) = engine.cloned().zip(card.clone()) {
            gpu.remember(&self.workbook, SelfTest { engine, card });
        }
        Ok(card.ok_or(why.to_owned()))
    }

    /// Names everything that a run's result depends on.
    pub fn key(&self, job: Job<'_>) -> String {
        let settings = (
            self.toolchain.as_ref().map(|toolchain| &toolchain.key),
            self.device,
            self.timeout(),
            self.options.memory_limit,
            job.seed,
            job.exercise.manifest.capacities(),
            job.exercise.manifest.distributed,
        );
        files::digest([format!("{settings:?}").as_bytes(), job.source.digest().as_bytes()])
    }

    /// The last run of this job if nothing has changed since, and otherwise a new one.
    pub fn run_or_recall(&self, job: Job<'_>) -> Result<Run> {
        let stored = fs::read(self.last_run_path(job)).unwrap_or_default();
        match serde_json::from_slice::<(String, Run)>(&stored) {
            Ok((key, run)) if key == self.key(job) => Ok(run),
            _ => self.run_and_remember(job),
        }
    }

    pub fn run_and_remember(&self, job: Job<'_>) -> Result<Run> {
        let run = self.run(job)?;
        // A timeout depends on the machine as well as on the job.
        if matches!(run.outcome, Outcome::Timeout(_)) {
            let _ = fs::remove_file(self.last_run_path(job));
            return Ok(run);
        }
        // Only a cache: one that is missing or half written is simply not used.
        let _ = files::create_folder(&self.cache_of("runs"));
        let _ = fs::write(self.last_run_path(job), serde_json::to_vec(&(self.key(job), &run))?);
        Ok(run)
    }

    fn last_run_path(&self, job: Job<'_>) -> PathBuf {
        let name = format!("{}-{}.json", job.exercise.slug, job.seed);
        self.cache_of("runs").join(name)
    }

    pub fn run(&self, job: Job<'_>) -> Result<Run> {
        Program::new(self, job)?.run(job.seed)
    }
}
