//! Installs a PyTorch for someone whose own Python has none with CUDA.

use crate::process::{Group, Janitor};
use crate::python::{OLDEST_PYTHON, Python, dotted, own_folder, program_in};
use crate::{Listener, NEEDS_LINUX, Notice};
use anyhow::{Context, Result, bail, ensure};
use files::{ScratchFolder, shown};
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

/// The course's figures were recorded with this PyTorch.
const PACKAGES: [&str; 2] = ["torch==2.11.0", "numpy"];

/// Installs the pinned PyTorch in an environment of our own. Pip's progress goes to the terminal.
pub fn set_up(base: Option<&Path>, listener: Listener) -> Result<Python> {
    ensure!(cfg!(target_os = "linux"), NEEDS_LINUX);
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
    // Neither pip nor its gigabytes of temporary files may outlast this program.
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
