//! A user's folder, in which `leaklings` is run.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const LEAKLINGS: &str = env!("CARGO_BIN_EXE_leaklings");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The one that `TEST_PYTHON` names, or else that of `leaklings setup pytorch`.
pub fn python() -> PathBuf {
    let own = || nvidia::own_pytorch().unwrap().join("bin/python");
    std::env::var_os("TEST_PYTHON").map_or_else(own, PathBuf::from)
}

pub struct Project {
    pub root: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("Zoë's project");
        fs::create_dir(&root).unwrap();
        Self { root, _scratch: scratch }
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The arguments are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(LEAKLINGS);
        command.current_dir(&self.root).args(arguments.split_whitespace());
        command.env_remove("CLICOLOR_FORCE");
        command
    }

    /// For a command that runs a job, which is simulated.
    pub fn run(&self, arguments: &str) -> Output {
        let mut command = self.command("--device cpu --python");
        Output::of(command.arg(python()).args(arguments.split_whitespace()))
    }
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Checks the exit status, and that these words were printed, however the lines were broken.
    #[track_caller]
    pub fn expect(self, code: i32, words: &[&str]) -> Self {
        let printed = format!("{}\n{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{printed}");
        let flat = Vec::from_iter(printed.split_whitespace()).join(" ");
        words.iter().for_each(|word| assert!(flat.contains(word), "no {word:?} in:\n{printed}"));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}
