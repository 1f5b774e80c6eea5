//! The probe and its two libraries, which the grader carries inside itself.

use crate::files::{self, ScratchFolder, archive};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `build.rs` makes it. It has the libraries only on Linux.
const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kit.zip"));
const START: &str = "import sys; sys.path[0] = sys.argv[1]; from leaklings_probe.launch import main; main(sys.argv[2])";

/// Unpacks the kit below `parent`, where it lasts, or mends it there. Returns its folder.
pub fn install(parent: &Path) -> Result<PathBuf> {
    let folder = parent.join(format!("kit-{}", &files::digest([PACKED])[..16]));
    for (name, contents) in archive::unzip(PACKED, |_| true)? {
        files::update(&folder.join(name), &contents)?;
    }
    Ok(folder)
}

/// The kit, unpacked for one run, in a folder that also takes all that the run writes.
pub struct Kit {
    _scratch: ScratchFolder,
    pub folder: PathBuf,
    command: Command,
    preloaded: Vec<&'static str>,
}

impl Kit {
    pub fn unpack(python: &Path) -> Result<Self> {
        let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-why-")
            .context("no temporary folder can be made; set TMPDIR")?;
        let folder =
            if cfg!(unix) { scratch.path().canonicalize()? } else { scratch.path().to_owned() };
        for (name, contents) in archive::unzip(PACKED, |_| true)? {
            files::write_new(&folder.join(name), &contents)?;
        }
        let mut command = Command::new(python);
        command.args(["-B", "-u", "-c", START]).arg(&folder).arg(folder.join("settings.json"));
        // So that sets of strings are in the same order in both runs.
        command.env("PYTHONHASHSEED", std::env::var_os("PYTHONHASHSEED").unwrap_or("0".into()));
        command.env("TORCHDYNAMO_DISABLE", "1").env("PYTHONIOENCODING", "utf-8:replace");
        Ok(Self { _scratch: scratch, folder, command, preloaded: Vec::new() })
    }

    pub fn simulate(&mut self, gpus: usize, capacity: u64) {
        self.preloaded.push("nullcuda/libcuda.so.1");
        let visible = Vec::from_iter((0..gpus).map(|index| index.to_string())).join(",");
        self.command.env("NULLCUDA_DEVICES", gpus.to_string()).env("CUDA_VISIBLE_DEVICES", visible);
        self.command.env("NULLCUDA_BYTES", capacity.to_string());
    }

    /// Sends the run's writes to a copy. Downloads are kept, since they may be many gigabytes.
    pub fn guard_files(&mut self, download_folders: &[PathBuf]) -> Result<()> {
        self.preloaded.push("fileguard/libfileguard.so");
        let kept = download_folders.iter().filter(|folder| std::fs::create_dir_all(folder).is_ok());
        let writable = std::env::join_paths(kept.chain([&self.folder]))?;
        self.command
            .env("FILEGUARD_WRITABLE", writable)
            .env("FILEGUARD_COPY", self.folder.join("copy"));
        // Sockets and freshly compiled libraries need real files.
        let temporary = self.folder.join("tmp");
        files::create_folder(&temporary)?;
        self.command.env("TMPDIR", &temporary).env("TRITON_CACHE_DIR", &temporary);
        self.command.env("TORCH_EXTENSIONS_DIR", &temporary);
        Ok(())
    }

    /// What starts the run. The kit must outlast that.
    pub fn take_command(&mut self) -> Result<Command> {
        // `LD_PRELOAD` cannot have a space in a path, so it has the names alone.
        let libraries =
            Vec::from_iter(self.preloaded.iter().map(|library| self.folder.join(library)));
        let names = libraries.iter().filter_map(|path| path.file_name().map(PathBuf::from));
        let folders = libraries.iter().filter_map(|path| path.parent().map(PathBuf::from));
        if !libraries.is_empty() {
            self.command.env("LD_PRELOAD", in_front_of("LD_PRELOAD", names)?);
            self.command.env("LD_LIBRARY_PATH", in_front_of("LD_LIBRARY_PATH", folders)?);
        }
        Ok(std::mem::replace(&mut self.command, Command::new("")))
    }
}

fn in_front_of(variable: &str, ours: impl Iterator<Item = PathBuf>) -> Result<OsString> {
    let theirs = std::env::var_os(variable).filter(|value| !value.is_empty());
    let all = ours.chain(theirs.iter().flat_map(std::env::split_paths));
    std::env::join_paths(all)
        .context("the temporary folder has a colon in its path; set TMPDIR to another")
}
