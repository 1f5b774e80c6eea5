//! `why`, `report` and `export` for a user's own job: a PyTorch script, or a memory snapshot.

use super::cli::Common;
use super::console;
use crate::course::PYTORCH;
use crate::files::{self, shown};
use crate::render::why::job::Report;
use crate::render::{Tone, WIDTH, job_page, json, verdict};
use crate::run::DeviceChoice;
use crate::run::pytorch::{Probe, Request};
use crate::snapshot::{self, Snapshot};
use crate::why::Diagnosis;
use anyhow::{Context, Result, bail};
use record::Size;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

const STEPS: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(120);
const MEMORY_LIMIT: Size = Size(16 << 30);

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Options for a PyTorch script")]
pub struct ScriptOptions {
    /// See whether it fits a GPU of this size, such as 24GiB [default: 80 GiB, or the real one's]
    #[arg(long, value_name = "SIZE")]
    gpu_memory: Option<Size>,
    /// Simulate this many GPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    gpus: Option<u8>,
    /// Stop after this many steps [default: 50]
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroUsize>,
    /// Let it change your files, though it may run twice and compute nonsense
    #[arg(long)]
    allow_writes: bool,
    /// Let it reach the network, though it may upload nonsense, and twice
    #[arg(long)]
    allow_network: bool,
    /// The script's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

pub enum Job {
    Script(Box<Probe>),
    Snapshot(PathBuf),
}

impl Job {
    /// `None` if the names are those of exercises.
    pub fn named(
        names: &[String],
        options: &ScriptOptions,
        common: &Common,
    ) -> Result<Option<Self>> {
        let ending_of = |name: &String| {
            Path::new(name).extension().map(|it| it.to_string_lossy().to_lowercase())
        };
        // An exercise may be named by any of its files.
        let is_a_job = |name: &String| match ending_of(name).as_deref() {
            Some("py") => !is_in_an_exercise(Path::new(name)),
            Some("pickle" | "pkl") => true,
            Some("rs" | "toml" | "md" | "snap") => false,
            _ => Path::new(name).is_file(),
        };
        let name = match names {
            [only] if is_a_job(only) => Some(only),
            _ if names.iter().any(is_a_job) => bail!(
                "name one script or snapshot at a time; a script's own arguments go after `--`"
            ),
            _ => None,
        };
        match (name, name.and_then(ending_of).as_deref()) {
            (Some(name), Some("py")) => {
                let probe = Probe::new(options.request(name.into(), common), console::tell)?;
                Ok(Some(Self::Script(Box::new(probe))))
            }
            (Some(name), Some("ipynb")) => bail!(
                "{name} is a notebook. Make a script of it first, as with `jupyter nbconvert --to script`."
            ),
            _ if *options != ScriptOptions::default() => {
                bail!(
                    "`--gpu-memory`, `--gpus`, `--steps`, `--allow-writes`, `--allow-network` and `--` are for a script, whose name ends in .py"
                )
            }
            _ if common.python.is_some() && common.track != Some(&PYTORCH) => {
                bail!(
                    "`--python` is for `--track pytorch`, or for a script, whose name ends in .py"
                )
            }
            _ => Ok(name.map(|name| Self::Snapshot(name.into()))),
        }
    }

    fn diagnose(&self) -> Result<Diagnosis> {
        match self {
            Self::Script(probe) => probe.diagnose(),
            Self::Snapshot(path) => Ok(Snapshot::open(path)?.diagnose(shown(path))),
        }
    }

    /// The files that a snapshot names may have changed since, or be on another machine.
    fn code(&self, file: &str, line: u32) -> Option<String> {
        let Self::Script(probe) = self else { return None };
        let text = files::read_text(&probe.folder().join(file)).ok()?;
        Some(text.lines().nth((line as usize).checked_sub(1)?)?.trim().to_owned())
    }

    pub fn why(&self, as_json: bool, width: usize) -> Result<bool> {
        let diagnosis = &self.diagnose()?;
        let code = &|file: &str, line| self.code(file, line);
        if as_json {
            console::print_json(&json::job(&Report { diagnosis, code, width: usize::MAX }))?;
        } else {
            console::print(&Report { diagnosis, code, width }.lines())?;
        }
        Ok(diagnosis.has_run())
    }

    pub fn report(&self, out: &Path) -> Result<bool> {
        self.refuse_to_replace(out)?;
        let diagnosis = &self.diagnose()?;
        let code = &|file: &str, line| self.code(file, line);
        files::write(out, job_page::page(&Report { diagnosis, code, width: 100 }))?;
        console::print(&[Tone::Good.line(format!("Wrote {}. Open it in a browser.", shown(out)))])?;
        Ok(true)
    }

    pub fn export(&self, out: &Path) -> Result<bool> {
        self.refuse_to_replace(out)?;
        let snapshot = match self {
            Self::Snapshot(path) => Snapshot::open(path)?,
            Self::Script(probe) => match probe.snapshot()? {
                Ok(bytes) => Snapshot::read(&bytes).context("PyTorch's snapshot cannot be read")?,
                Err(output) => {
                    let mut lines = verdict::excerpt(&output, 24);
                    lines.extend(Tone::Bad.wrapped(
                        "",
                        "The script failed, so there is nothing to export. `why` says more.",
                        WIDTH,
                    ));
                    console::print(&lines)?;
                    return Ok(false);
                }
            },
        };
        super::export::write(out, &snapshot::rewrite(&snapshot))
    }

    fn refuse_to_replace(&self, out: &Path) -> Result<()> {
        let input = match self {
            Self::Script(probe) => probe.script(),
            Self::Snapshot(path) => path,
        };
        if out.exists() && out.canonicalize().ok() == input.canonicalize().ok() {
            bail!(
                "{} is the input, so it was left as it is. Name another file with `--out`.",
                shown(out)
            );
        }
        Ok(())
    }
}

impl ScriptOptions {
    fn request(&self, script: PathBuf, common: &Common) -> Request {
        Request {
            script,
            arguments: self.arguments.clone(),
            python: common.python.clone(),
            device: common.device.unwrap_or(DeviceChoice::Auto),
            gpu_memory: self.gpu_memory.map(|size| size.0),
            gpus: self.gpus.map(usize::from),
            steps: self.steps.map_or(STEPS, usize::from),
            allow_writes: self.allow_writes,
            allow_network: self.allow_network,
            timeout: common.timeout.unwrap_or(TIMEOUT),
            memory_limit: common.memory_limit.unwrap_or(MEMORY_LIMIT).0,
        }
    }
}

/// Whether a path is part of an exercise's PyTorch version, which cannot run without the lab.
pub fn is_in_an_exercise(file: &Path) -> bool {
    let file = std::path::absolute(file).unwrap_or_default();
    file.ancestors().any(|folder| {
        folder.ends_with(PYTORCH.source_folder) && folder.with_file_name("exercise.toml").exists()
    })
}
