//! `setup pytorch`: a PyTorch in an environment of its own.

use super::console;
use crate::{Frontend, setup};
use analysis::render::Tone;
use anyhow::Result;
use files::shown;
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
pub fn run(arguments: &Arguments, base: Option<&Path>, frontend: &Frontend) -> Result<bool> {
    let Arguments { what: What::Pytorch } = arguments;
    let python = setup::set_up(base, frontend.listener)?;
    let program = shown(&python.program);
    let quoted = shlex::try_quote(&program).unwrap_or_default();
    console::print(&[
        Tone::Good.line(format!(
            "PyTorch {} is ready. A script gets it if its own Python has none with CUDA.",
            python.pytorch()
        )),
        Tone::Code.line(format!("Ask  {}", frontend.command("why train.py"))),
        Tone::Code.line(format!("Add  {quoted} -m pip install PACKAGE")),
    ])?;
    Ok(true)
}
