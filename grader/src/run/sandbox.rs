//! How other people's code is started.

use crate::files::ScratchFolder;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;

/// What a compiler and a GPU need. Nothing else of the instructor's environment is passed on.
const KEPT_VARIABLES: [&str; 10] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "SystemRoot",
    "SystemDrive",
    "ProgramFiles(x86)",
    "LIB",
    "SDKROOT",
    "DEVELOPER_DIR",
];

pub struct Sandbox {
    /// The instructor's own command, which goes before each compiler and each program.
    wrap: Vec<String>,
    /// Holds the scratch folders.
    pub folder: ScratchFolder,
}

impl Sandbox {
    pub fn new(wrap: Option<&str>) -> Result<Self> {
        let mut wrap = shlex::split(wrap.unwrap_or_default())
            .context("the `--wrap` command has an unclosed quote")?;
        // Commands start in the scratch folder, where a relative path would mean something else.
        if let Some(program) = wrap.first_mut().filter(|program| program.contains(['/', '\\'])) {
            *program = std::path::absolute(&program)?.to_string_lossy().into_owned();
        }
        let folder = ScratchFolder::new(&std::env::temp_dir(), "leaklings-grade-");
        Ok(Self { wrap, folder: folder.context("no temporary folder can be made; set TMPDIR")? })
    }

    pub fn is_wrapped(&self) -> bool {
        !self.wrap.is_empty()
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut words = self.wrap.iter().map(Path::new).chain([program]);
        let mut command = Command::new(words.next().expect("the program is a word"));
        let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(words).env_clear().envs(kept);
        // With no home folder, the driver would compile the kernels again for every run.
        let ptx_cache = std::env::var_os("CUDA_CACHE_PATH");
        command.env(
            "CUDA_CACHE_PATH",
            ptx_cache.unwrap_or_else(|| self.folder.path().join("ptx-cache").into()),
        );
        command
    }
}
