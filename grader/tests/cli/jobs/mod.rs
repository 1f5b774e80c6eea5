//! `why`, `report` and `export` for a user's own job, in a folder that is no workbook.

#[cfg(target_os = "linux")]
mod cases;
#[cfg(target_os = "linux")]
mod compiled;
#[cfg(target_os = "linux")]
mod cudnn;
#[cfg(target_os = "linux")]
mod expandable;
#[cfg(target_os = "linux")]
mod explanations;
#[cfg(target_os = "linux")]
mod failures;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod fit;
#[cfg(target_os = "linux")]
mod hubs;
#[cfg(target_os = "linux")]
mod launches;
#[cfg(target_os = "linux")]
mod leftovers;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod notebooks;
#[cfg(target_os = "linux")]
mod our_faults;
#[cfg(target_os = "linux")]
mod pretrained;
#[cfg(target_os = "linux")]
mod ranks;
#[cfg(target_os = "linux")]
mod scripts;
mod snapshots;
#[cfg(target_os = "linux")]
mod untested;
#[cfg(target_os = "linux")]
mod whole_jobs;

use crate::workbook::{GRADER, Output};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Project {
    pub root: PathBuf,
    _scratch: tempfile::TempDir,
    python: Option<PathBuf>,
}

pub fn case(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../pytorch/test_scripts").join(path)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Checks that these words are in an answer's `text`.
#[track_caller]
pub fn says(answer: &Value, words: &[&str]) {
    let text = text_of(answer);
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

pub fn text_of(answer: &Value) -> String {
    let lines = answer["text"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
    Vec::from_iter(lines).join("\n")
}

#[track_caller]
pub fn holders_add_up(answer: &Value) {
    let explanation = &answer["explanation"];
    let holders = explanation["holders"].as_array().unwrap();
    let held: u64 = holders.iter().map(|holder| holder["bytes"].as_u64().unwrap()).sum();
    let workspace = explanation["counters"]["workspace"].as_u64().unwrap();
    assert_eq!(held + workspace, explanation["counters"]["requested"], "{}", text_of(answer));
}

/// But for the one that every run has with a PyTorch that is new to us.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn has_no_caveats(answer: &Value) {
    let caveats = answer["caveats"].as_array().unwrap();
    let is_about_the_release = |it: &Value| it.to_string().contains("We have not tested PyTorch");
    assert!(caveats.iter().all(is_about_the_release), "{}", text_of(answer));
}

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("Zoë's project");
        fs::create_dir(&root).unwrap();
        Self { root, _scratch: scratch, python: None }
    }

    /// With the Python that `TEST_PYTHON` names, or else that of `grader setup pytorch`.
    #[cfg(target_os = "linux")]
    pub fn with_pytorch() -> Self {
        let other = std::env::var_os("TEST_PYTHON").map(PathBuf::from);
        let pinned = Self::with_the_pinned_pytorch();
        Self { python: other.or(pinned.python), ..pinned }
    }

    #[cfg(target_os = "linux")]
    pub fn with_the_pinned_pytorch() -> Self {
        Self { python: Some(nvidia::own_pytorch().unwrap().join("bin/python")), ..Self::new() }
    }

    /// The null runtime, to be preloaded with no grader.
    #[cfg(target_os = "linux")]
    pub fn null_runtime(&self) -> PathBuf {
        let library = self.root.with_file_name("libcuda.so.1");
        fs::write(&library, &profiler::kit::contents()[profiler::kit::NULLCUDA]).unwrap();
        library
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn copy(&self, from: &Path, to: &str) {
        self.write(to, fs::read(from).unwrap());
    }

    /// The arguments are separated by spaces. A script is simulated, with the workspaces off.
    pub fn command(&self, arguments: &str) -> Command {
        let arguments = Vec::from_iter(arguments.split_whitespace());
        let is_a_command = arguments[1].starts_with("--");
        let (start, rest) = arguments.split_at(if is_a_command { 1 } else { 2 });
        let is_run = is_a_command || start[1].ends_with(".py") || start[1].ends_with(".ipynb");
        let mut command = Command::new(GRADER);
        command.current_dir(&self.root).args(start);
        if let Some(python) = self.python.as_ref().filter(|_| is_run) {
            command.arg("--python").arg(python);
            command.args(if rest.contains(&"--device") { &[][..] } else { &["--device", "cpu"] });
        }
        command.args(rest).env_remove("CLICOLOR_FORCE");
        command.env("CUBLAS_WORKSPACE_CONFIG", ":0:0").env("CUBLASLT_WORKSPACE_SIZE", "0");
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// The answer for this code as `train.py`. Its first line is an import of PyTorch.
    #[cfg(target_os = "linux")]
    pub fn ask(&self, code: &str, flags: &str) -> Value {
        self.write("train.py", format!("import torch{code}"));
        self.run(&format!("why train.py --json {flags}")).json()
    }
}
