//! How students' code is started in a marking.

use anyhow::{Context, Result, anyhow};
use files::ScratchFolder;
use profiler::process::Janitor;
use sandbox::Confinement;
use std::path::{Path, PathBuf};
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

/// The system's programs and libraries, and what they read as they start. It is not all of `/usr`,
/// since a container often has its project there.
const SYSTEM: &str = "/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /nix/store /gnu/store \
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/libexec /etc/ld.so.cache /etc/localtime \
    /dev/urandom /dev/zero /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu /sys/fs/cgroup";

/// What the instructor has asked for.
#[derive(Clone, Copy, Debug)]
pub enum Isolation<'a> {
    BuiltIn,
    /// Their own command, which goes before each compiler and each program.
    Wrap(&'a str),
    None,
}

pub struct Sandbox {
    wrap: Vec<String>,
    /// What every build and every run may reach, if they are confined.
    shared: Option<Confinement>,
    /// No folder that holds one of these is ever readable.
    private: Vec<PathBuf>,
    _janitor: Janitor,
    /// Holds the scratch folders.
    pub folder: ScratchFolder,
}

impl Sandbox {
    /// Fails, with the reason, where students' code cannot be confined.
    pub fn check() -> std::io::Result<()> {
        Confinement::check()
    }

    /// `private` has the workbook, the submissions, and whatever else students must not see.
    pub fn new(isolation: Isolation<'_>, private: &[&Path]) -> Result<Self> {
        let (mut wrap, mut shared) = (Vec::new(), None);
        match isolation {
            Isolation::BuiltIn => {
                Self::check().map_err(|why| anyhow!(
                    "nobody was marked, because students' code cannot be confined here: {why}.\n\
                     Put a sandbox of your own around it with `--wrap COMMAND`, or let it run with your rights with `--no-sandbox`."
                ))?;
                shared = Some(Confinement::default());
            }
            Isolation::Wrap(command) => wrap = words_of(command)?,
            Isolation::None => {}
        }
        let folder = ScratchFolder::new(&std::env::temp_dir(), "leaklings-grade-")
            .context("no temporary folder can be made; set TMPDIR")?;
        let private = private.iter().copied().chain([folder.path(), Path::new(".")]);
        let mut sandbox = Self {
            wrap,
            shared,
            private: private.filter_map(|path| path.canonicalize().ok()).collect(),
            _janitor: Janitor::of(&[folder.path()])?,
            folder,
        };
        sandbox.let_read(SYSTEM.split_whitespace().map(PathBuf::from));
        sandbox.let_read(libraries_on_the_path());
        sandbox.let_write(["/dev/null".into()]);
        Ok(sandbox)
    }

    pub fn let_read(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let real = paths.into_iter().filter_map(|path| path.canonicalize().ok());
        let safe = real.filter(|path| !self.private.iter().any(|it| it.starts_with(path)));
        if let Some(shared) = &mut self.shared {
            shared.readable.extend(safe);
        }
    }

    fn let_write(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        if let Some(shared) = &mut self.shared {
            shared.writable.extend(paths);
        }
    }

    /// NVIDIA's driver needs its devices, much of what the kernel says of the machine, and its cache.
    pub fn let_use_the_gpu(&mut self, cublas: &Path) -> Result<()> {
        let mut devices = files::entries(Path::new("/dev")).unwrap_or_default();
        devices
            .retain(|it| ["nvidia", "dxg"].iter().any(|name| files::name_of(it).starts_with(name)));
        files::create_folder(&self.ptx_cache())?;
        self.let_write(devices.into_iter().chain([self.ptx_cache()]));
        self.let_read(["/proc".into(), "/sys".into(), cublas.with_file_name("")]);
        Ok(())
    }

    /// With no home folder, the driver would compile the kernels again for every run.
    fn ptx_cache(&self) -> PathBuf {
        self.folder.path().join("ptx-cache")
    }

    pub fn is_wrapped(&self) -> bool {
        !self.wrap.is_empty()
    }

    /// For a process that reads the folder of its source, and writes to `folder`.
    pub fn confinement(&self, source: &Path, folder: &Path) -> Option<Confinement> {
        let mut confinement = self.shared.clone()?;
        confinement.readable.push(source.to_owned());
        confinement.writable.push(folder.to_owned());
        Some(confinement)
    }

    /// It is not confined yet.
    pub fn command(&self, program: &Path) -> Command {
        let mut words = self.wrap.iter().map(Path::new).chain([program]);
        let mut command = Command::new(words.next().expect("the program is a word"));
        let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(words).env_clear().envs(kept);
        command.env("CUDA_CACHE_PATH", self.ptx_cache());
        // `cc` may be ccache, which would want to write to the home folder.
        command.env("CCACHE_DISABLE", "1");
        command
    }
}

fn words_of(wrap: &str) -> Result<Vec<String>> {
    let mut words = shlex::split(wrap).context("the `--wrap` command has an unclosed quote")?;
    // An unset variable in `--wrap "$SANDBOX"` must not leave students' code unconfined.
    let program = words.first_mut().context("`--wrap` needs a command, and got an empty one")?;
    // Commands start in the scratch folder, where a relative path would mean something else.
    if program.contains(['/', '\\']) {
        *program = std::path::absolute(&program)?.to_string_lossy().into_owned();
    }
    Ok(words)
}

/// Only the libraries, and not their folders: `cargo run` puts `target/debug` there, where the
/// grader has a copy of the solutions.
fn libraries_on_the_path() -> Vec<PathBuf> {
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let all =
        std::env::split_paths(&folders).flat_map(|it| files::entries(&it).unwrap_or_default());
    let is_a_library = |name: &str| name.ends_with(".so") || name.contains(".so.");
    all.filter(|path| is_a_library(&files::name_of(path)) && path.is_file()).collect()
}
