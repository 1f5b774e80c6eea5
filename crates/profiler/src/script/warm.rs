//! Runs a job many times in forks of one interpreter, so that its libraries are imported once.
//!
//! `python/leaklings/warm.py` is the other end. It is only ever a short cut: wherever it fails, or a
//! fork does, the run is made in a fresh process.

use super::Probe;
use super::records::PROCESSES;
use super::run::{Plan, Run, Stage};
use crate::faults::STACKS_FILE;
use crate::kit::path_beside;
use crate::process::server::Server;
use anyhow::{Result, ensure};
use files::ScratchFolder;
use record::script::Ending;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const SERVE: &str = "--serve";
const IMPORTS: &str = "imports";
/// In each of the sandbox's scratch folders: the private copy of the files.
const COPY: &str = "copy";

#[derive(Default)]
pub enum Warmth {
    #[default]
    Cold,
    Wanted,
    Serving(Box<Warm>),
}

pub struct Warm {
    server: Server,
    stage: Stage,
    /// The plan that it was started with.
    plan: Plan,
    /// What was in the scratch folders before the first run.
    entries: Vec<PathBuf>,
    /// The private copies as the imports left them.
    saved: ScratchFolder,
    has_run: bool,
}

impl Probe {
    /// A script is served as `python SCRIPT` is.
    fn whole_command(&self) -> Vec<String> {
        let start = self.program.script.iter().flat_map(|script| [&self.python.executable, script]);
        let start = start.map(|path| path.display().to_string());
        Vec::from_iter(start.chain(self.program.words.clone()))
    }

    /// `None` if it takes a fresh process.
    pub(super) fn run_warm(&self, plan: &Plan) -> Option<Run> {
        if !self.is_simulated || plan.captures.is_some() || plan.wants_snapshot {
            return None;
        }
        let mut warmth = self.warmth.lock().expect("a run does not panic");
        let mut warm = match std::mem::take(&mut *warmth) {
            Warmth::Cold => return None,
            Warmth::Serving(it) if it.plan.gpus == plan.gpus && it.plan.ranks == plan.ranks => *it,
            _ => Warm::start(self, plan).ok()?,
        };
        let run = warm.run(self, plan).ok()?;
        *warmth = Warmth::Serving(Box::new(warm));
        let is_a_failure =
            |ending: &Ending| matches!(ending, Ending::Raised { .. } | Ending::TimedOut { .. });
        Some(run).filter(|run| !run.processes.iter().any(|it| is_a_failure(&it.script().ending)))
    }
}

impl Warm {
    fn start(probe: &Probe, plan: &Plan) -> Result<Self> {
        let stage = probe.stage(plan)?;
        probe.write_settings(&stage, plan)?;
        let mut command = stage.kit.for_a_script(Path::new(SERVE), &probe.whole_command())?;
        if probe.program.script.is_none() {
            command.env("PATH", path_beside(&probe.python.executable)?);
        }
        let mut server = Server::start(command, |it| stage.guard.spawn(it))?;
        server.wait_until_ready(None)?;
        let saved = ScratchFolder::new(&std::env::temp_dir(), "leaklings-why-")?;
        let mut entries = stage.scratch_entries()?;
        entries.retain(|path| !path.ends_with(PROCESSES) && !path.ends_with(COPY));
        let warm = Self { server, stage, plan: plan.clone(), entries, saved, has_run: false };
        warm.save_the_copies()?;
        Ok(warm)
    }

    fn run(&mut self, probe: &Probe, plan: &Plan) -> Result<Run> {
        self.server.wait_until_ready(None)?;
        let late = self.late_imports();
        self.reset()?;
        if let Some(modules) = late.filter(|_| !std::mem::replace(&mut self.has_run, true)) {
            self.server.import(&modules)?;
            self.save_the_copies()?;
        }
        let limits = probe.write_settings(&self.stage, plan)?;
        let environment = BTreeMap::from(probe.memory_variables(plan));
        let job = json!({ "words": probe.whole_command(), "environment": environment });
        let watch = probe.watch(&self.stage);
        let progress = self.stage.guard.progress(&watch);
        let (ending, output) = self.server.run(&job, None, &progress, limits)?;
        probe.read(&self.stage, plan, ending, output)
    }

    /// Those of the last run, if there has been one.
    fn late_imports(&self) -> Option<Vec<String>> {
        let processes = files::entries(&self.stage.kit.folder.join(PROCESSES)).ok()?;
        let json = processes.iter().find_map(|folder| std::fs::read(folder.join(IMPORTS)).ok())?;
        serde_json::from_slice(&json).ok()
    }

    /// Each of the private copies, and where it is saved.
    fn copies(&self) -> Vec<(PathBuf, PathBuf)> {
        let both = |(index, folder): (usize, &Path)| {
            (folder.join(COPY), self.saved.path().join(index.to_string()))
        };
        self.stage.guard.scratch_folders().enumerate().map(both).collect()
    }

    fn save_the_copies(&self) -> Result<()> {
        self.copies().iter().try_for_each(|(copy, saved)| replace(saved, Some(copy)))
    }

    /// So that nothing that one run has written, such as a checkpoint to resume from, reaches the next.
    fn reset(&self) -> Result<()> {
        for path in self.stage.scratch_entries()?.iter().filter(|it| !self.entries.contains(it)) {
            replace(path, None)?;
        }
        self.copies().iter().try_for_each(|(copy, saved)| replace(copy, Some(saved)))?;
        // The server has it open.
        std::fs::write(self.stage.kit.folder.join(STACKS_FILE), "")?;
        self.stage.guard.forget_the_last_run();
        Ok(())
    }
}

impl Stage {
    fn scratch_entries(&self) -> Result<Vec<PathBuf>> {
        let each = self.guard.scratch_folders().map(files::entries);
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }
}

/// Removes a path, and puts an exact copy of another there, if that exists. Placeholders are known by their modes.
fn replace(path: &Path, with: Option<&Path>) -> Result<()> {
    if let Ok(metadata) = path.symlink_metadata() {
        if metadata.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }?;
    }
    if let Some(source) = with.filter(|source| source.exists()) {
        let output = Command::new("cp").arg("-a").args([source, path]).output()?;
        ensure!(output.status.success(), "{} cannot be copied", source.display());
    }
    Ok(())
}
