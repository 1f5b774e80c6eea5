//! Finds a Python with a CUDA build of PyTorch, or makes one.

use crate::course::words::bare_command;
use crate::course::{Listener, Notice};
use crate::files::{self, ScratchFolder, shown};
use crate::run::group::Group;
use crate::run::janitor::Janitor;
use crate::run::process::{self, Limits};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// What `setup pytorch` installs. The course's figures were recorded with this PyTorch.
const PACKAGES: [&str; 2] = ["torch==2.11.0", "numpy"];
const OLDEST_PYTHON: [u32; 2] = [3, 10];
const PINNED: [u32; 2] = [2, 11];
const OLDEST: [u32; 2] = [2, 8];
/// One a line, oldest first.
const TESTED: &str = include_str!("../../../../pytorch/tested-versions.txt");

/// Importing PyTorch takes seconds, so this reads its version from the file.
const QUESTIONS: &str = include_str!("../../../../python/leaklings/describe.py");

#[derive(Clone, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    version: [u32; 2],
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
    pub fn find(given: Option<&Path>, listener: Listener) -> Result<Self> {
        let setup = bare_command("setup pytorch");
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
        let reason = match Self::on_the_path() {
            Some(python) => match python.problem() {
                None => return Ok(python),
                Some(problem) => format!("`{}` {problem}", python.program.display()),
            },
            None => "no Python was found".to_owned(),
        };
        match own_folder().and_then(|folder| Self::ask(&program_in(&folder))) {
            Ok(python) if python.problem().is_none() => {
                listener(Notice::Note(&format!(
                    "Using the grader's own PyTorch, because {reason}."
                )));
                Ok(python)
            }
            _ => bail!(
                "{reason}.\nName the Python that your script runs in with `--python PATH`, or have one installed with `{setup}`."
            ),
        }
    }

    /// For the exercises, that of `setup pytorch` comes before the user's own: it is the very
    /// PyTorch with which the references were recorded.
    pub fn for_the_course(given: Option<&Path>, listener: Listener) -> Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            "the PyTorch track simulates a GPU, which it can do only on Linux.\n\
             Open the workbook in its dev container (.devcontainer/), or in WSL on Windows. The Rust track works here as it is."
        );
        let python = match given {
            Some(_) => Self::find(given, listener)?,
            None => Self::installed().with_context(|| {
                format!(
                    "the PyTorch track needs a CUDA build of PyTorch, though no GPU, and none was found.\n\
                     Have one installed with `{}` (about 5 GB), or name your own with `--python PATH`.",
                    bare_command("setup pytorch")
                )
            })?,
        };
        if !python.is_pinned() {
            listener(Notice::Warning(&format!(
                "this is PyTorch {}, and the references are of {}. If a solution fails, use that of `{}`.",
                python.pytorch(),
                dotted(PINNED),
                bare_command("setup pytorch")
            )));
        }
        Ok(python)
    }

    /// One that the exercises can run in, with no `--python`.
    pub fn installed() -> Option<Self> {
        let will_do = |python: &Self| python.problem().is_none();
        let own = own_folder().and_then(|folder| Self::ask(&program_in(&folder))).ok();
        own.filter(will_do).or_else(|| Self::on_the_path().filter(will_do))
    }

    pub fn is_pinned(&self) -> bool {
        self.release() == Some(PINNED)
    }

    pub fn version(&self) -> String {
        dotted(self.version)
    }

    fn on_the_path() -> Option<Self> {
        ["python3", "python"].iter().find_map(|name| Self::ask(Path::new(name)).ok())
    }

    fn ask(program: &Path) -> Result<Self> {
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
    fn problem(&self) -> Option<String> {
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

fn dotted([major, minor]: [u32; 2]) -> String {
    format!("{major}.{minor}")
}

/// The interpreter of an environment; any other path is taken to be one itself.
fn program_in(path: &Path) -> PathBuf {
    let inside = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    if path.is_dir() { path.join(inside) } else { path.to_owned() }
}

fn own_folder() -> Result<PathBuf> {
    nvidia::own_pytorch().context("there is no home folder; set HOME")
}

/// Installs the pinned PyTorch in the grader's own environment. Pip's progress goes to the terminal.
pub fn set_up(base: Option<&Path>, listener: Listener) -> Result<Python> {
    ensure!(cfg!(target_os = "linux"), "{}", super::NEEDS_LINUX);
    let folder = own_folder()?;
    let _lock = files::lock(&folder.with_extension("lock"))?;
    // Written last, so that an installation that was cut short is finished.
    let stamp = folder.join("installed");
    let is_installed = std::fs::read_to_string(&stamp).is_ok_and(|text| text == PACKAGES.join(" "));
    let existing = Python::ask(&program_in(&folder)).ok();
    if let Some(python) = existing.filter(|python| is_installed && python.problem().is_none()) {
        return Ok(python);
    }

    let base = match base {
        Some(path) => Python::ask(&program_in(path))?,
        None => Python::on_the_path()
            .context("no Python was found. Install one, or name it with `--python PATH`")?,
    };
    ensure!(
        base.version >= OLDEST_PYTHON,
        "Python {} or later is needed; name one with `--python PATH`",
        dotted(OLDEST_PYTHON)
    );
    listener(Notice::Note(&format!(
        "Installing PyTorch in {}. It takes about 5 GB.",
        shown(&folder)
    )));
    // Neither pip nor its gigabytes of temporary files may outlast the grader.
    let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-setup-")
        .context("no temporary folder can be made; set TMPDIR")?;
    let _janitor = Janitor::of(&[scratch.path()])?;
    let succeeds = |python: &Path, arguments: &[&OsStr]| {
        let mut command = Command::new(python);
        command.arg("-m").args(arguments).env("TMPDIR", scratch.path()).stdin(Stdio::null());
        Group::spawn(command).and_then(|mut it| it.child.wait()).is_ok_and(|it| it.success())
    };
    let install = Vec::from_iter(["pip", "install"].iter().chain(&PACKAGES).map(OsStr::new));
    ensure!(
        succeeds(&base.program, &["venv".as_ref(), folder.as_ref()]),
        "Python could not make an environment; its message is above. On Debian or Ubuntu, install python3-venv."
    );
    ensure!(
        succeeds(&program_in(&folder), &install),
        "pip could not install PyTorch; its message is above. Check the network and the free disk space, and run this again."
    );
    let python = Python::ask(&program_in(&folder))?;
    if let Some(problem) = python.problem() {
        bail!(
            "the new environment {problem}. Install a CUDA build from https://pytorch.org, and name its Python with `--python`."
        );
    }
    files::write(&stamp, PACKAGES.join(" "))?;
    Ok(python)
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
