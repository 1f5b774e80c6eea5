//! Finds a Python with a CUDA build of PyTorch.

use crate::process::{self, Limits};
use crate::{Frontend, Notice};
use anyhow::{Context, Result, bail};
use files::shown;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub(crate) const OLDEST_PYTHON: [u32; 2] = [3, 10];
/// The release that `setup pytorch` installs.
pub const PINNED: [u32; 2] = [2, 11];
const OLDEST: [u32; 2] = [2, 8];
/// One a line, oldest first.
const TESTED: &str = include_str!("../../../pytorch/tested-versions.txt");

/// Importing PyTorch takes seconds, so this reads its version from the file.
const QUESTIONS: &str = include_str!("../../../python/leaklings/describe.py");

#[derive(Clone, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    pub(crate) version: [u32; 2],
    pytorch: Option<String>,
    has_cuda_build: bool,
    pub has_gpu: bool,
    /// The interpreter itself, where `program` is a shim or a bare name.
    pub executable: PathBuf,
    /// Those of its libraries and packages.
    pub folders: Vec<PathBuf>,
}

impl Python {
    /// The one that is given, or else the user's own, or else that of `setup pytorch`.
    pub fn find(given: Option<&Path>, frontend: &Frontend) -> Result<Self> {
        let setup = frontend.command("setup pytorch");
        if let Some(program) = given {
            let python = Self::ask(&program_in(program))?;
            return match python.problem() {
                None => Ok(python),
                Some(problem) => bail!(
                    "{} {problem}. Name another with `--python`, or run `{setup}` and name none.",
                    shown(program)
                ),
            };
        }
        let mut reason = None;
        for python in Self::candidates(frontend) {
            let Some(problem) = python.problem() else {
                if let Some(reason) = reason {
                    let text = format!("Using {}, because {reason}.", shown(&python.program));
                    (frontend.listener)(Notice::Note(&text));
                }
                return Ok(python);
            };
            reason.get_or_insert(format!("`{}` {problem}", python.program.display()));
        }
        let reason = reason.unwrap_or("no Python was found".to_owned());
        match Self::of_setup() {
            Some(python) => {
                let text = format!("Using the PyTorch of `setup pytorch`, because {reason}.");
                (frontend.listener)(Notice::Note(&text));
                Ok(python)
            }
            None => bail!(
                "{reason}.\nName the Python that your script runs in with `--python PATH`, or have one installed with `{setup}`."
            ),
        }
    }

    /// The user's own, the likeliest first.
    fn candidates(frontend: &Frontend) -> Vec<Self> {
        let own = frontend.own_python.as_deref();
        let mut found = Vec::from_iter(Self::on_the_path());
        found.extend(own.and_then(|program| Self::ask(program).ok()));
        // Whoever types `.venv/bin/leaklings` means that environment, though it is not active.
        let path = std::env::var_os("PATH").unwrap_or_default();
        if !std::env::split_paths(&path).any(|folder| own.and_then(Path::parent) == Some(&folder)) {
            found.reverse();
        }
        found
    }

    fn of_setup() -> Option<Self> {
        let python = Self::ask(&program_in(&own_folder().ok()?)).ok()?;
        python.problem().is_none().then_some(python)
    }

    /// That of `setup pytorch`, or else the one on the `PATH`, if it will do.
    pub fn installed() -> Option<Self> {
        Self::of_setup().or_else(|| Self::on_the_path().filter(|it| it.problem().is_none()))
    }

    pub fn is_pinned(&self) -> bool {
        self.release() == Some(PINNED)
    }

    pub fn version(&self) -> String {
        dotted(self.version)
    }

    pub(crate) fn on_the_path() -> Option<Self> {
        ["python3", "python"].iter().find_map(|name| Self::ask(Path::new(name)).ok())
    }

    pub(crate) fn ask(program: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        // The current folder may have a `random.py` of its own.
        command.args(["-B", "-c", &format!("import sys; sys.path.pop(0)\n{QUESTIONS}")]);
        let limits = Limits { time: Duration::from_secs(60), memory: u64::MAX, cancel: None };
        let not_python = || {
            format!(
                "{} is no Python that runs. `--python` takes the program, or the folder of its environment",
                shown(program)
            )
        };
        let (_, output) = process::run(command, limits).with_context(not_python)?;
        let answer = output.lines().find_map(|line| serde_json::from_str::<Self>(line).ok());
        Ok(Self { program: program.to_owned(), ..answer.with_context(not_python)? })
    }

    /// Why it will not do, as the rest of a sentence about it.
    pub(crate) fn problem(&self) -> Option<String> {
        let pytorch = self.pytorch();
        match self.release() {
            _ if self.version < OLDEST_PYTHON => {
                Some(format!("is older than Python {}", dotted(OLDEST_PYTHON)))
            }
            None => Some("has no PyTorch".to_owned()),
            _ if !self.has_cuda_build => Some(format!(
                "has PyTorch {pytorch} without CUDA, whose allocator is what is measured"
            )),
            Some(release) if release < OLDEST => {
                Some(format!("has PyTorch {pytorch}, and {} or later is needed", dotted(OLDEST)))
            }
            Some(_) => None,
        }
    }

    pub fn pytorch(&self) -> &str {
        self.pytorch.as_deref().and_then(|version| version.split('+').next()).unwrap_or_default()
    }

    fn release(&self) -> Option<[u32; 2]> {
        let mut numbers = self.pytorch().split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??])
    }

    /// With its build, as in `2.9.0a0+git1c57644`.
    pub fn full_version(&self) -> &str {
        self.pytorch.as_deref().unwrap_or_default()
    }

    pub fn is_tested(&self) -> bool {
        is_tested(self.full_version())
    }

    pub fn caveat(&self) -> Option<String> {
        (!self.is_tested()).then(|| {
            format!(
                "We have not tested PyTorch {}. It has passed a short self-test.",
                self.full_version()
            )
        })
    }
}

/// PyTorch's own wheels end in their CUDA, as in `+cu130`. Any other ending is someone else's build.
fn is_tested(version: &str) -> bool {
    let (release, cuda) = version.split_once("+cu").unwrap_or((version, ""));
    TESTED.lines().any(|tested| tested == release) && cuda.bytes().all(|it| it.is_ascii_digit())
}

pub fn dotted([major, minor]: [u32; 2]) -> String {
    format!("{major}.{minor}")
}

/// The interpreter of an environment; any other path is taken to be one itself.
pub(crate) fn program_in(path: &Path) -> PathBuf {
    let inside = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    if path.is_dir() { path.join(inside) } else { path.to_owned() }
}

pub(crate) fn own_folder() -> Result<PathBuf> {
    nvidia::own_pytorch().context("there is no home folder; set HOME")
}

#[cfg(test)]
mod tests {
    use super::is_tested;

    #[test]
    fn nightlies_vendors_builds_and_new_patches_are_untested() {
        assert!(is_tested("2.11.0") && is_tested("2.8.0+cu128"));
        for version in [
            "2.11.9+cu130",
            "2.11.0.dev20260101+cu130",
            "2.11.0a0+git1c57644",
            "2.8.0a0+5228986c39.nv25.06",
            "2.8.0+custom",
            "3.0.0",
        ] {
            assert!(!is_tested(version), "{version}");
        }
    }
}
