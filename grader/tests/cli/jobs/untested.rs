//! A PyTorch that we have not tested gets a self-test first.

use super::{Project, says};
use crate::workbook::{Output, Workbook};
use needs::needs;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const NIGHTLY: &str = "2.99.0.dev20310101+cu150";
const SELF_TEST: &str = "a short self-test comes first";
const LEAK: &str = "import torch\nopen('has_run', 'w')\n\
    kept = []\nfor _ in range(9): kept.append(torch.ones(1 << 18, device='cuda'))";

/// These change private parts of PyTorch, and raise no error.
const WRONG_BYTES: &str = "
def _stats(device, real=_C._cuda_memoryStats):
    stats = real(device)
    return stats | {'requested_bytes': stats['allocated_bytes']}
_C._cuda_memoryStats = _stats";
const WRONG_LINES: &str = "_C._autograd._get_sequence_nr = lambda: 1";

/// A folder for `PYTHONPATH`. Its PyTorch claims to be a nightly, and has `change` at its end.
fn nightly(project: &Project, name: &str, change: &str) -> PathBuf {
    let question = "import importlib.util as u; print(u.find_spec('torch').origin)";
    let mut python = Command::new(project.python.as_ref().unwrap());
    let origin = Output::of(python.args(["-c", question])).stdout;
    let real = Path::new(origin.trim()).parent().unwrap();

    let packages = project.root.join(name).join("site-packages");
    fs::create_dir_all(packages.join("torch")).unwrap();
    for entry in fs::read_dir(real).unwrap().map(Result::unwrap) {
        let copy = packages.join("torch").join(entry.file_name());
        let append = |line: &str| fs::write(&copy, fs::read_to_string(entry.path())? + line);
        match entry.file_name().to_str() {
            Some("version.py") => append(&format!("\n__version__ = '{NIGHTLY}'\n")),
            Some("__init__.py") => append(&format!("\n{change}\n")),
            _ => std::os::unix::fs::symlink(entry.path(), &copy),
        }
        .unwrap();
    }
    packages
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_script_runs_only_after_the_right_answer() {
    let project = Project::with_pytorch();
    project.write("train.py", LEAK);
    let why = |name: &str, change: &str| {
        let mut command = project.command("why train.py --json --allow-writes");
        Output::of(command.env("PYTHONPATH", nightly(&project, name, change)))
    };
    for (name, change, words) in [
        ("bytes", WRONG_BYTES, "the bytes after step 1 came out as"),
        ("lines", WRONG_LINES, "the bytes that `kept[*] (in train)` holds from line"),
    ] {
        why(name, change).expect(2, &["the self-test failed", NIGHTLY, "is ours", words]);
        assert!(!project.root.join("has_run").exists());
    }
    let answer = why("sound", "").expect(0, &[SELF_TEST]).json();
    says(&answer, &["✗ grows", "kept[*]", NIGHTLY, "has passed a short self-test"]);
}

#[needs(pytorch)]
#[test]
fn an_exercise_is_judged_only_after_the_right_answer() {
    let project = Project::with_pytorch();
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let python = project.python.as_ref().unwrap().to_str().unwrap();
    let check = |name: &str, change: &str| {
        let mut command = workbook.command(&["check", "1", "--track", "pytorch"]);
        command.args(["--python", python]).env("PYTHONPATH", nightly(&project, name, change));
        Output::of(&mut command)
    };
    check("bytes", WRONG_BYTES).expect(2, &["the self-test failed", "the bytes after step 1"]);
    check("sound", "").expect(1, &[SELF_TEST, "grows 321 KiB a step"]);
}
