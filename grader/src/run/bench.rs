//! A folder in which one program at a time is built and run.

use super::engine::{Engine, rust_flags};
use super::process::{self, Ending, Limits};
use super::{Outcome, Sandbox};
use crate::files::{self, shown};
use crate::scratch::Scratch;
use crate::source::Source;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

pub struct Bench<'a> {
    pub folder: PathBuf,
    sandbox: Option<&'a Sandbox>,
    _lock: Option<File>,
    _scratch: Option<Scratch>,
}

impl<'a> Bench<'a> {
    /// A lasting folder, so that the next build of this exercise can reuse this one.
    pub fn lasting(parent: &Path, name: &str) -> Result<Self> {
        for number in 0.. {
            let folder = parent.join(format!("{name}-{number}"));
            let lock = files::open_lock(&folder.join("lock"))?;
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(Self { folder, sandbox: None, _lock: Some(lock), _scratch: None });
            }
        }
        unreachable!("the numbers never end")
    }

    /// An empty folder for somebody else's code, removed afterwards.
    pub fn scratch(sandbox: &'a Sandbox) -> Result<Self> {
        let scratch =
            Scratch::folder(sandbox.folder.path(), "").context("no scratch folder can be made")?;
        Ok(Self {
            folder: scratch.path().to_owned(),
            sandbox: Some(sandbox),
            _lock: None,
            _scratch: Some(scratch),
        })
    }

    pub fn program(&self) -> PathBuf {
        self.folder.join(format!("exercise{}", std::env::consts::EXE_SUFFIX))
    }

    /// A command that starts in `folder`, and keeps its temporary files there.
    pub fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command =
            self.sandbox.map_or_else(|| Command::new(program), |sandbox| sandbox.command(program));
        command.current_dir(folder).env("RUST_BACKTRACE", "0");
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, folder)));
        command
    }

    /// Builds [`program`](Self::program), or returns the outcome of a source that does not build.
    pub fn compile(
        &self,
        engine: &Engine,
        source: &Source,
        limits: Limits<'_>,
    ) -> Result<Option<Outcome>> {
        let (stamp, key) =
            (self.folder.join("built-from"), format!("{} {}", engine.key, source.digest()));
        if self.program().exists() && fs::read_to_string(&stamp).is_ok_and(|built| built == key) {
            return Ok(None);
        }
        let _ = fs::remove_file(&stamp);
        if !source.files.contains_key("main.rs") {
            return Ok(Some(Outcome::CompileError("error: src/main.rs is missing".to_owned())));
        }
        let failure = self.rustc(engine, source, limits)?;
        match &failure {
            None => fs::write(&stamp, key)
                .with_context(|| format!("{} cannot be written", shown(&stamp)))?,
            // Without a line of the source in it, the error may be the machine's. An empty program tells.
            Some(Outcome::CompileError(message)) if !message.contains("--> src") => {
                let empty = Source::empty_program();
                if blames_the_machine(message) || self.rustc(engine, &empty, limits)?.is_some() {
                    let doctor = crate::ui::command("doctor");
                    bail!(
                        "the compiler fails, and not because of the source:\n{message}\nCheck that the disk is not full, or try `{doctor}`."
                    );
                }
            }
            Some(_) => {}
        }
        Ok(failure)
    }

    fn rustc(
        &self,
        engine: &Engine,
        source: &Source,
        limits: Limits<'_>,
    ) -> Result<Option<Outcome>> {
        let copy = self.folder.join("src");
        source
            .write_scratch_copy(&copy)
            .with_context(|| format!("{} cannot be written", shown(&copy)))?;
        let joined = |start: &str, path: &Path, end: &str| {
            OsString::from_iter([start.as_ref(), path.as_os_str(), end.as_ref()])
        };
        let mut command = self.command(&engine.rustc, &self.folder);
        command.args([
            "src/main.rs",
            "--crate-name=exercise",
            "--edition=2024",
            "--emit=link,dep-info",
        ]);
        command.args(["--color=never", "--cap-lints=allow", "--diagnostic-width=100"]);
        // Unoptimised and with line tables, so that `why` can read backtraces. A hand-in is built
        // once and never explained, and is a good deal quicker without.
        command.arg("-Cembed-bitcode=no").args(match self.sandbox {
            None => ["-Cdebuginfo=line-tables-only", "-Cincremental=incremental"],
            Some(_) => ["-Cstrip=symbols", "-Ccodegen-units=1"],
        });
        command.arg(joined("--remap-path-prefix=", &self.folder, "="));
        command.arg("-L").arg(joined("dependency=", &engine.folder, ""));
        for (name, file) in &engine.libraries {
            command.arg("--extern").arg(joined(&format!("{name}="), &engine.folder.join(file), ""));
        }
        command.args(rust_flags().split_whitespace());
        let outside = |file| {
            let rule = "only files inside src/ are graded, but the program reads";
            Outcome::CompileError(format!("error: {rule}\n --> src/main.rs: {file}"))
        };
        let stopped = format!("the compiler was stopped after {} s", limits.time.as_secs());
        Ok(match process::run(command, limits)? {
            (Ending::Exited(status), _) if status.success() => {
                self.file_from_elsewhere().map(outside)
            }
            (Ending::Exited(_), message) => Some(Outcome::CompileError(message)),
            (Ending::OutOfTime, _) => Some(Outcome::Timeout(stopped)),
            (Ending::OutOfMemory, _) => Some(Outcome::OutOfHostMemory(limits.memory)),
        })
    }

    /// A file outside the copy could change without changing the source's digest.
    fn file_from_elsewhere(&self) -> Option<String> {
        let listing = fs::read_to_string(self.folder.join("exercise.d")).unwrap_or_default();
        let mut read = listing
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.strip_suffix(':'));
        let leaves_src = |file: &&str| {
            let mut depth = 0;
            !file.starts_with("src")
                || Path::new(file).components().any(|part| {
                    depth += if part == Component::ParentDir { -1 } else { 1 };
                    depth < 1
                })
        };
        read.find(leaves_src).map(String::from)
    }
}

/// Whether a failed build is not the source's fault, even if a smaller program would have built.
fn blames_the_machine(message: &str) -> bool {
    let linker_died = message.contains("linking with")
        && !message.to_lowercase().contains("symbol:")
        && !message.contains("undefined");
    // A compiler that was killed says nothing at all.
    linker_died || message.contains("No space left on device") || message.trim().is_empty()
}
