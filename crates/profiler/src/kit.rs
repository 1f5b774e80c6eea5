//! The probe and its two libraries, which the profiler carries inside itself.
//!
//! So the probe always fits the program that reads its record, and a job's Python needs nothing installed.

use crate::process::Janitor;
use anyhow::{Context, Result, ensure};
use files::{ScratchFolder, Tree};
use include_dir::{Dir, include_dir};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The kit's folder of Python packages. In a snapshot, the probe's frames are known by this name.
pub const PACKAGES: &str = "leaklings_probe";
pub const NULLCUDA: &str = "nullcuda/libcuda.so.1";
pub const SANDBOX: &str = "sandbox/libsandbox.so";

static PROBE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../python/leaklings");
#[cfg(target_os = "linux")]
const LIBRARIES: &[(&str, &[u8])] = &[
    (NULLCUDA, include_bytes!(concat!(env!("PRELOADED_LIBRARIES"), "/libnullcuda.so"))),
    (SANDBOX, include_bytes!(concat!(env!("PRELOADED_LIBRARIES"), "/libsandbox_preload.so"))),
];
#[cfg(not(target_os = "linux"))]
const LIBRARIES: &[(&str, &[u8])] = &[];

const START: &str = "import sys; sys.path[0] = sys.argv[1] + '/leaklings_probe'; from leaklings.job import main; main(sys.argv[1], sys.argv[2:])";

/// All the kit's files.
pub fn contents() -> Tree {
    let libraries = LIBRARIES.iter().map(|(name, bytes)| (name.to_string(), bytes.to_vec()));
    let mut kit = Tree::from_iter(libraries);
    if let Some(runtime) = kit.get(NULLCUDA).cloned() {
        // The null runtime stands in for NVML too, which PyTorch opens by this name.
        kit.insert("nullcuda/libnvidia-ml.so.1".to_owned(), runtime);
    }
    add_package(&mut kit, "leaklings", &PROBE);
    kit
}

/// Adds a Python package's source, and leaves out what Python has cached beside it.
pub fn add_package(kit: &mut Tree, name: &str, package: &Dir<'_>) {
    for file in package.files().filter(|file| file.path().extension().is_some_and(|it| it == "py"))
    {
        kit.insert(
            format!("{PACKAGES}/{name}/{}", file.path().display()),
            file.contents().to_vec(),
        );
    }
    for folder in package.dirs() {
        add_package(kit, name, folder);
    }
}

/// The kit, unpacked for one run, in a folder that also takes all that the run writes.
pub struct Kit {
    janitor: Janitor,
    _scratch: ScratchFolder,
    pub folder: PathBuf,
    pub python: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    preloaded: Vec<PathBuf>,
}

impl Kit {
    pub fn unpack(python: &Path) -> Result<Self> {
        let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-why-")
            .context("no temporary folder can be made; set TMPDIR")?;
        let janitor = Janitor::of(&[scratch.path()])?;
        let folder =
            if cfg!(unix) { scratch.path().canonicalize()? } else { scratch.path().to_owned() };
        files::write_new_tree(&folder, &contents())?;
        // Triton 3.4, of PyTorch 2.8, links with the driver by this name.
        #[cfg(target_os = "linux")]
        std::os::unix::fs::symlink(folder.join(NULLCUDA), folder.join("nullcuda/libcuda.so"))?;
        let (variables, preloaded) = (Vec::new(), Vec::new());
        Ok(Self {
            janitor,
            _scratch: scratch,
            folder,
            python: python.to_owned(),
            variables,
            preloaded,
        })
    }

    pub fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.variables.push((variable, value.into()));
    }

    /// Has the run load one of the kit's libraries before all others. Returns its path.
    pub fn preload(&mut self, library: &str) -> PathBuf {
        self.preloaded.push(self.folder.join(library));
        self.folder.join(library)
    }

    pub fn simulate(&mut self, gpus: usize) {
        let driver = self.preload(NULLCUDA);
        // Triton links its launchers with the driver, and would look for the machine's own.
        self.set("TRITON_LIBCUDA_PATH", driver.parent().expect("a file is in a folder"));
        let visible = Vec::from_iter((0..gpus).map(|index| index.to_string())).join(",");
        self.set("CUDA_VISIBLE_DEVICES", visible);
        self.set("NULLCUDA_DEVICES", gpus.to_string());
    }

    /// What runs a script under the probe. The kit must outlast that.
    pub fn for_a_script(&self, script: &Path, arguments: &[String]) -> Result<Command> {
        let mut command = Command::new(&self.python);
        command.args(["-B", "-u", "-c", START]).arg(&self.folder).arg(script).args(arguments);
        self.prepared(command)
    }

    /// The same for any command, which is looked up first beside the interpreter.
    pub fn for_a_command(&self, interpreter: &Path, words: &[String]) -> Result<Command> {
        let (program, arguments) = words.split_first().context("no command was given")?;
        let path = path_beside(interpreter)?;
        let is_found = if program.contains('/') {
            Path::new(program).is_file()
        } else {
            std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
        };
        ensure!(
            is_found,
            "there is no command `{program}`, beside {} or on the PATH.\n\
             A Python script goes before `--`, and a shell script after `-- bash`.",
            files::shown(interpreter)
        );
        let mut command = Command::new(program);
        command.args(arguments).env("PATH", path);
        self.prepared(command)
    }

    fn prepared(&self, mut command: Command) -> Result<Command> {
        // Each Python that it starts then puts itself under the probe. That takes `exec`, which Windows lacks.
        if cfg!(unix) {
            let follow = self.folder.join(PACKAGES).join("leaklings/follow");
            command.env("PYTHONPATH", in_front_of("PYTHONPATH", [follow].into_iter())?);
            command.env("LEAKLINGS_START", START).env("LEAKLINGS_KIT", &self.folder);
        }
        // So that sets of strings are in the same order in both runs.
        command.env("PYTHONHASHSEED", std::env::var_os("PYTHONHASHSEED").unwrap_or("0".into()));
        command.env("PYTHONIOENCODING", "utf-8:replace");
        // `leaklings.why()` calls it. The job's Python may have no command of ours, or another release's.
        command.envs(std::env::current_exe().map(|program| ("LEAKLINGS_PROGRAM", program)));
        self.with_libraries(command)
    }

    /// The command with the kit's libraries and variables, and without the probe.
    pub fn with_libraries(&self, mut command: Command) -> Result<Command> {
        command.envs(self.variables.iter().cloned());
        self.janitor.mark(&mut command);

        // `LD_PRELOAD` cannot have a space in a path, so it has the names alone.
        let names = self.preloaded.iter().filter_map(|path| path.file_name().map(PathBuf::from));
        let folders = self.preloaded.iter().filter_map(|path| path.parent().map(PathBuf::from));
        if !self.preloaded.is_empty() {
            command.env("LD_PRELOAD", in_front_of("LD_PRELOAD", names)?);
            command.env("LD_LIBRARY_PATH", in_front_of("LD_LIBRARY_PATH", folders)?);
        }
        Ok(command)
    }
}

/// A `PATH` that has the interpreter's folder first.
pub fn path_beside(interpreter: &Path) -> Result<OsString> {
    in_front_of("PATH", interpreter.parent().map(PathBuf::from).into_iter())
}

fn in_front_of(variable: &str, ours: impl Iterator<Item = PathBuf>) -> Result<OsString> {
    let theirs = std::env::var_os(variable).filter(|value| !value.is_empty());
    let all = ours.chain(theirs.iter().flat_map(std::env::split_paths));
    std::env::join_paths(all)
        .context("the temporary folder has a colon in its path; set TMPDIR to another")
}
