//! A folder in which one program at a time is built and run.

use super::Sandbox;
use super::track::Toolchain;
use anyhow::{Context, Result};
use files::shown;
use sandbox::Confinement;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const LOCK: &str = "lock";

pub struct BuildDir<'a> {
    pub folder: PathBuf,
    /// Of the exercise that it is for.
    pub slug: String,
    sandbox: Option<&'a Sandbox>,
    _lock: Option<File>,
    _scratch: Option<TempDir>,
}

impl<'a> BuildDir<'a> {
    /// A lasting folder, so that the next build of this exercise can reuse this one.
    pub fn lasting(parent: &Path, slug: &str) -> Result<Self> {
        for number in 0.. {
            let folder = parent.join(format!("{slug}-{number}"));
            let lock = files::open_lock(&folder.join(LOCK))?;
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                let slug = slug.to_owned();
                return Ok(Self { folder, slug, sandbox: None, _lock: Some(lock), _scratch: None });
            }
        }
        unreachable!("the numbers never end")
    }

    /// An empty folder for somebody else's code, removed afterwards.
    pub fn scratch(sandbox: &'a Sandbox, slug: &str) -> Result<Self> {
        let scratch = TempDir::with_prefix_in("", sandbox.folder.path())
            .context("no scratch folder can be made")?;
        Ok(Self {
            folder: scratch.path().to_owned(),
            slug: slug.to_owned(),
            sandbox: Some(sandbox),
            _lock: None,
            _scratch: Some(scratch),
        })
    }

    /// Removes all that earlier builds have left.
    pub fn clear(&self) -> Result<()> {
        for path in files::entries(&self.folder)?.iter().filter(|path| !path.ends_with(LOCK)) {
            let removed = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            removed.with_context(|| format!("{} cannot be removed", shown(path)))?;
        }
        Ok(())
    }

    /// Whether nothing that is built here will be used again.
    pub fn is_scratch(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Whether each process has to be started through the instructor's own command.
    pub fn is_wrapped(&self) -> bool {
        self.sandbox.is_some_and(Sandbox::is_wrapped)
    }

    /// What a process that writes to `folder` may reach, if it is to be confined.
    pub fn confinement(&self, folder: &Path) -> Option<Confinement> {
        self.sandbox?.confinement(&self.folder, folder)
    }

    /// A compiler, which works in this folder.
    pub fn compiler(&self, toolchain: &Toolchain) -> Result<Command> {
        let confinement = self.confinement(&self.folder);
        let confinement = confinement.map(|it| Confinement { may_set_permissions: true, ..it });
        let program = if confinement.is_some() { &toolchain.binary } else { &toolchain.program };
        self.command(program, &self.folder, confinement)
    }

    /// A program that was built here, and runs in `folder`.
    pub fn program(&self, program: &Path, folder: &Path) -> Result<Command> {
        self.command(program, folder, self.confinement(folder))
    }

    /// A command that starts in `folder`, and keeps its temporary files there.
    fn command(
        &self,
        program: &Path,
        folder: &Path,
        confinement: Option<Confinement>,
    ) -> Result<Command> {
        let mut command =
            self.sandbox.map_or_else(|| Command::new(program), |sandbox| sandbox.command(program));
        command.current_dir(folder);
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, folder)));
        if let Some(confinement) = confinement {
            confinement.apply_to(&mut command).context("the sandbox cannot be made")?;
        }
        Ok(command)
    }
}
