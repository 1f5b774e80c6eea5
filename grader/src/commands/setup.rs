//! `setup pytorch`: a PyTorch of the grader's own.

use super::console;
use crate::course::words::bare_command;
use crate::files::shown;
use crate::render::Tone;
use crate::run::pytorch::{self, Python};
use anyhow::Result;
use std::path::Path;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to install
    what: What,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    Pytorch,
}

/// `base` is the Python to make the environment from.
pub fn run(arguments: &Arguments, base: Option<&Path>) -> Result<bool> {
    let Arguments { what: What::Pytorch } = arguments;
    let python = pytorch::set_up(base, console::tell)?;
    let program = shown(&python.program);
    let quoted = shlex::try_quote(&program).unwrap_or_default();
    console::print(&[
        Tone::Good.line(format!(
            "PyTorch {} is ready. The exercises use it, and so do scripts whose own Python has none with CUDA.",
            python.pytorch()
        )),
        Tone::Code.line(format!("Do   {}", bare_command("--track pytorch"))),
        Tone::Code.line(format!("Ask  {}", bare_command("why train.py"))),
        Tone::Code.line(format!("Add  {quoted} -m pip install PACKAGE")),
    ])?;
    Ok(true)
}

/// Asks a newcomer to the PyTorch track. After a no, the command itself says what it lacks.
pub fn offer() -> Result<()> {
    if !cfg!(target_os = "linux") || Python::installed().is_some() {
        return Ok(());
    }
    console::print(&[
        Tone::Plain.line(
            "The PyTorch track needs a CUDA build of PyTorch, though no GPU, and none was found.",
        ),
        Tone::Plain
            .line("It takes about 5 GB, in a folder of its own, and leaves your Python as it is."),
    ])?;
    console::print_raw(b"Install it now? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        pytorch::set_up(None, console::tell)?;
    }
    Ok(())
}
