//! What stands in for `warm` on systems other than Linux, where the PyTorch track refuses to start.
#![allow(dead_code)]

use profiler::process::{Ending, Limits};
use std::process::Command;

pub struct Job<'a> {
    pub folder: &'a std::path::Path,
    pub arguments: &'a [&'a str],
    pub confinement: Option<sandbox::Confinement>,
}

pub fn start_one(_: Command) {}

pub fn dismiss_all() {}

pub fn run(_: Command, _: &Job<'_>, _: Limits<'_>) -> anyhow::Result<(Ending, String)> {
    anyhow::bail!(profiler::NEEDS_LINUX)
}
