//! Nothing of a run stays behind, however it ends.

use super::{Project, says};
use crate::workbook::{GRADER, eventually};
use needs::needs;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Whether a process has this word in its command line.
fn is_running(word: &str) -> bool {
    let has_it = |process: &PathBuf| {
        let command = fs::read(process.join("cmdline")).unwrap_or_default();
        command.split(|byte| *byte == 0).any(|it| it == word.as_bytes())
    };
    entries(Path::new("/proc")).iter().any(has_it)
}

/// A number of seconds to sleep for, by which this test knows its process.
fn marked_sleep() -> String {
    format!("1000.{}", fastrand::u32(..))
}

fn stop(mut grader: Child, signal: &str, temporary: &Path, sleep: &str) {
    eventually(|| "it never started".to_owned(), || is_running(sleep));
    assert!(!entries(temporary).is_empty());
    for scratch in entries(temporary) {
        assert_eq!(scratch.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    Command::new("kill").args(["-s", signal, &grader.id().to_string()]).status().unwrap();
    grader.wait().unwrap();
    let is_clean = || entries(temporary).is_empty() && !is_running(sleep);
    eventually(|| format!("{:?} or a process stays", entries(temporary)), is_clean);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn shared_memory_does_not_outlast_the_stop() {
    let project = Project::with_pytorch();
    let script = "
import multiprocessing, sys
from multiprocessing.shared_memory import SharedMemory
memory = SharedMemory(sys.argv[1], create=True, size=1024)
lock = multiprocessing.get_context('spawn').Lock()
kept = []
try:
    for _ in range(1000):
        with lock:
            kept.append(torch.ones(1 << 20, device='cuda'))
finally:
    memory.unlink()";
    let name = format!("leaklings-test-{}", fastrand::u64(..));
    for flags in ["", "--allow-writes"] {
        says(&project.ask(script, &format!("{flags} -- {name}")), &["✗ grows", "kept[*]"]);
        assert!(!Path::new("/dev/shm").join(&name).exists());
    }
}

#[needs(pytorch)]
#[test]
fn an_interrupted_run_leaves_no_file_and_no_process() {
    let project = Project::with_pytorch();
    let temporary = project.root.with_file_name("tmp");
    fs::create_dir(&temporary).unwrap();
    let script = "import subprocess
open('checkpoint.pt', 'w').write('weights')
subprocess.run(['sleep', 'SECONDS'], start_new_session=True, env={'PATH': '/bin:/usr/bin'})";
    for signal in ["INT", "KILL"] {
        let sleep = marked_sleep();
        let mut command = project.command("why train.py");
        project.write("train.py", script.replace("SECONDS", &sleep));
        let grader = command.env("TMPDIR", &temporary).stderr(Stdio::null()).spawn().unwrap();
        stop(grader, signal, &temporary, &sleep);
    }
}

#[needs(pytorch)]
#[test]
fn once_there_are_steps_an_interrupt_gets_an_answer() {
    let project = Project::with_pytorch();
    let sleep = marked_sleep();
    let script = "import subprocess, time, torch
for step in range(1, 10**9):
    torch.ones(1 << 20, device='cuda')
    if step == 20:
        time.sleep(3)
        subprocess.Popen(['sleep', 'SECONDS'])
    if step % 10**8 == 0:
        torch.ones(1 << 30, device='cuda')";
    project.write("train.py", script.replace("SECONDS", &sleep));
    let mut command = project.command("why train.py --json --timeout 600");
    let grader = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| "it never started".to_owned(), || is_running(&sleep));
    Command::new("kill").args(["-s", "INT", &grader.id().to_string()]).status().unwrap();
    let answer = serde_json::from_slice(&grader.wait_with_output().unwrap().stdout).unwrap();
    says(&answer, &["Then it was interrupted.", "? unknown", "train.py:8  torch.ones(1 << 30"]);
}

#[test]
fn pip_does_not_outlive_the_setup() {
    let project = Project::new();
    let sleep = marked_sleep();
    // A Python whose environments are copies of itself, and whose pip never finishes.
    let python = format!(
        r#"#!/bin/sh
case $2 in
  venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
  pip) echo half > "$TMPDIR/torch.whl"; sleep {sleep} ;;
  *) echo '{{"version": [3, 11], "has_cuda_build": false, "has_gpu": false, "executable": "", "folders": []}}' ;;
esac"#
    );
    project.write("python", python);
    fs::set_permissions(project.root.join("python"), fs::Permissions::from_mode(0o755)).unwrap();
    let temporary = project.root.with_file_name("tmp");
    fs::create_dir(&temporary).unwrap();
    let mut command = Command::new(GRADER);
    command.args(["setup", "pytorch", "--python", "./python"]).current_dir(&project.root);
    command.env("XDG_CACHE_HOME", &project.root).env("TMPDIR", &temporary).stderr(Stdio::null());
    stop(command.spawn().unwrap(), "KILL", &temporary, &sleep);
}
