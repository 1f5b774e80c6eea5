//! Which Python runs the exercises.

use crate::course::words::COMMAND;
use anyhow::{Context, Result, ensure};
use profiler::python::{self, Python};
use profiler::{Frontend, Listener, Notice};
use std::path::Path;

/// How the profiler is to speak to someone who has a workbook.
pub fn frontend(listener: Listener) -> Frontend {
    Frontend { command: COMMAND, own_python: None, lesson: crate::course::lesson::on, listener }
}

/// That of `setup pytorch` comes before the user's own: it is the very PyTorch with which the
/// references were recorded.
pub fn for_the_course(given: Option<&Path>, listener: Listener) -> Result<Python> {
    ensure!(
        cfg!(target_os = "linux"),
        "the PyTorch track simulates a GPU, which it can do only on Linux.\n\
         Open the workbook in its dev container (.devcontainer/), or in WSL on Windows. The Rust track works here as it is."
    );
    let frontend = frontend(listener);
    let setup = frontend.command("setup pytorch");
    let python = match given {
        Some(_) => Python::find(given, &frontend)?,
        None => Python::installed().with_context(|| {
            format!(
                "the PyTorch track needs a CUDA build of PyTorch, though no GPU, and none was found.\n\
                 Have one installed with `{setup}` (about 5 GB), or name your own with `--python PATH`."
            )
        })?,
    };
    if !python.is_pinned() {
        listener(Notice::Warning(&format!(
            "this is PyTorch {}, and the references are of {}. If a solution fails, use that of `{setup}`.",
            python.pytorch(),
            python::dotted(python::PINNED),
        )));
    }
    Ok(python)
}
