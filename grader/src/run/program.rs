//! One source in its build folder: built once, and run as often as is needed.
//!
//! A fault of the machine must never become a verdict. So a failure that the machine could have
//! caused is believed only if it comes again from a clean build, and an empty program then works.

use super::build_dir::BuildDir;
use super::outcome::{self, Trial};
use super::track::{Built, Care, Launch, Toolchain};
use super::{Gpu, Job, Runner};
use crate::course::words::command;
use crate::judge::{Outcome, Run};
use anyhow::{Context, Result, bail};
use files::shown;
use profiler::process::Limits;
use record::Settings;
use std::fs;
use std::io::Read;
use std::path::Path;

const MAX_RECORD: u64 = 256 << 20;

pub struct Program<'a> {
    runner: &'a Runner,
    job: Job<'a>,
    build_dir: BuildDir<'a>,
    toolchain: Option<Toolchain>,
}

impl<'a> Program<'a> {
    pub fn new(runner: &'a Runner, job: Job<'a>) -> Result<Self> {
        let slug = &job.exercise.slug;
        let build_dir = match &runner.sandbox {
            Some(sandbox) => BuildDir::scratch(sandbox, slug)?,
            None => BuildDir::lasting(&runner.cache_of("builds"), slug)?,
        };
        Ok(Self { runner, job, build_dir, toolchain: runner.toolchain.clone() })
    }

    pub fn run(&mut self, seed: u64) -> Result<Run> {
        let job = Job { seed, ..self.job };
        match self.trial(job) {
            Ok(Trial { run, is_doubtful: false }) => return Ok(run),
            Err(error) if self.limits().is_cancelled() => return Err(error),
            _ => {}
        }
        if self.runner.device == "cuda" {
            Gpu::forget(&self.runner.workbook);
        }
        self.toolchain = self.runner.prepare(Care::Thorough)?;
        self.build_dir.clear()?;
        let Trial { run, is_doubtful } = self.trial(job)?;
        if is_doubtful && self.toolchain.is_some() {
            self.rule_out_the_machine()?;
        }
        Ok(run)
    }

    fn rule_out_the_machine(&self) -> Result<()> {
        let empty = self.runner.track().empty_program();
        let run = self.trial(Job { source: &empty, capture: None, ..self.job })?.run;
        if let Some(finding) = run.outcome.finding() {
            bail!(
                "even an empty program fails, and not because of the source. {}\n{}\nTry again, or try `{}`.",
                finding.message,
                run.compiler_message().unwrap_or(&run.output).trim_end(),
                command("doctor")
            );
        }
        Ok(())
    }

    fn trial(&self, job: Job<'_>) -> Result<Trial> {
        let failed = |outcome: Outcome, is_doubtful| {
            Ok(Trial { run: Run { outcome, ..Run::default() }, is_doubtful })
        };
        match self.build(job)? {
            Built::Program(program) => self.execute(&program, job),
            Built::Failed(outcome) => failed(outcome, false),
            Built::Doubtful(outcome) => failed(outcome, true),
        }
    }

    fn build(&self, job: Job<'_>) -> Result<Built> {
        let options = &self.runner.options;
        let kept = options.programs.as_ref().map(|folder| folder.join(job.source.digest()));
        let Some(toolchain) = &self.toolchain else {
            return Ok(Built::Program(std::path::absolute(kept.unwrap_or_default())?));
        };
        let built =
            self.runner.track().build(toolchain, &self.build_dir, job.source, job.cancel)?;
        if let (Built::Program(program), Some(kept)) = (&built, kept) {
            fs::copy(program, &kept)
                .with_context(|| format!("{} cannot be written", shown(&kept)))?;
        }
        Ok(built)
    }

    fn limits(&self) -> Limits<'a> {
        let memory = self.runner.options.memory_limit.0;
        Limits { time: self.runner.timeout(), memory, cancel: self.job.cancel }
    }

    fn execute(&self, program: &Path, job: Job<'_>) -> Result<Trial> {
        let track = self.runner.track();
        let limits = self.limits();
        let settings = Settings {
            device: self.runner.device.to_owned(),
            capacities: job.exercise.manifest.capacities(),
            distributed: job.exercise.manifest.distributed,
            seed: job.seed,
            threads: self.runner.threads,
            heap_limit: Some(limits.memory),
            capture: job.capture.cloned(),
            trace: job.trace,
        };
        let folder = self.build_dir.folder.join("run");
        let _ = fs::remove_dir_all(&folder);
        files::create_folder(&folder)?;
        let launch = Launch {
            toolchain: self.toolchain.as_ref(),
            build_dir: &self.build_dir,
            program,
            folder: &folder,
            settings: &settings,
            cublas: self.runner.gpu.as_ref().ok().map(|gpu| gpu.cublas.as_path()),
        };
        let (ending, output) = track.execute(&launch, limits)?;

        let path = folder.join(record::RECORD_FILE);
        let mut record = Vec::new();
        if fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_file()) {
            fs::File::open(&path)?.take(MAX_RECORD).read_to_end(&mut record)?;
        }
        outcome::read(track, &String::from_utf8_lossy(&record), ending, output, limits)
    }
}
