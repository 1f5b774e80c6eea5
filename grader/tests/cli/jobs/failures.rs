//! Scripts that fail, or need what is switched off. Each gets its cause and its line.

use super::{Project, says, text_of};
use crate::workbook::{GRADER, Output};
use needs::needs;
use std::process::Command;

#[needs(pytorch)]
#[test]
fn a_script_that_fails_is_told_where_and_why() {
    let project = Project::with_pytorch();
    for (line, cause) in [
        ("x @ torch.ones(3, 3).cuda()", "RuntimeError"),
        ("x = = 1", "SyntaxError"),
        ("import absent", "`--python` names"),
        ("x.to('cuda:1')", "`--gpus`"),
        ("import ctypes; ctypes.string_at(0)", "died of a fault"),
    ] {
        project.write("train.py", format!("import torch\nx = torch.ones(4).cuda()\n{line}\n"));
        let answer = project.run("why train.py --json").expect(1, &[]).json();
        says(&answer, &["✗ crashed", cause, &format!("train.py:3  {line}")]);
        assert!(!text_of(&answer).contains("is made up"), "no made-up value was read");
    }
}

#[needs(pytorch)]
#[test]
fn os_exit_with_no_error_ends_the_script_and_a_forked_child_only_itself() {
    let code = "
import os
def main():
    model, kept = torch.nn.Linear(256, 256).cuda(), []
    if (child := os.fork()) == 0:
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    breakpoint()
    for _ in range(8):
        kept.append(model(torch.ones(256, 256).cuda()).detach())
    os._exit(0)
main()
raise AssertionError";
    let answer = Project::with_pytorch().ask(code, "");
    says(&answer, &["✗ grows", "kept", "taken for the end", "train.py:11  os._exit(0)"]);
    says(&answer, &["`breakpoint()` was skipped", "train.py:8  breakpoint()"]);
    assert!(!text_of(&answer).contains("left behind"), "{}", text_of(&answer));
}

#[needs(pytorch)]
#[test]
fn a_script_that_quits_or_asks_at_the_keyboard_is_told_so() {
    let project = Project::with_pytorch();
    for (line, cause, advice) in [
        ("import os; os._exit(3)", "it called `os._exit(3)`", ""),
        ("input('Go on?')", "`input()` waits for an answer", "from an argument"),
        ("import getpass; getpass.getpass()", "`getpass()` waits", "from an argument"),
    ] {
        // These need no PyTorch, which is slow to import.
        project.write("train.py", format!("x = 1\n{line}\n"));
        let answer = project.run("why train.py --json").expect(1, &[]).json();
        says(&answer, &["✗ crashed", cause, advice, &format!("train.py:2  {line}")]);
    }
}

#[needs(pytorch)]
#[test]
fn a_loop_that_waits_for_a_made_up_value_is_named() {
    let project = Project::with_pytorch();
    let code = "
x = torch.ones(1024, 1024, device='cuda')
while x.sum().item() > 1:
    x = x / 2";
    says(&project.ask(code, ""), &["? unknown", "made up", "train.py:3  while x.sum()"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_script_that_hangs_is_told_where() {
    let project = Project::with_pytorch();
    let answer = project.ask("\nimport time\ntime.sleep(1000)", "--timeout 20");
    says(&answer, &["✗ timeout", "train.py:3  time.sleep(1000)"]);
}

#[needs(pytorch)]
#[test]
fn a_script_that_uses_no_gpu_gets_no_figures() {
    let project = Project::with_pytorch();
    project.write("train.py", "import torch\nprint(torch.ones(4).sum())");
    project.run("why train.py --json").expect(2, &["used no GPU"]);
}

#[test]
fn without_a_python_the_message_says_what_to_do() {
    let project = Project::new();
    project.write("train.py", "import torch");
    let mut command = Command::new(GRADER);
    command.args(["why", "train.py"]).current_dir(&project.root);
    command.env("PATH", &project.root).env("XDG_CACHE_HOME", &project.root);
    Output::of(&mut command).expect(2, &["no Python was found", "--python", "setup pytorch"]);
    project.run("why train.py --python train.py").expect(2, &["is no Python that runs"]);
    project.run("why absent.py").expect(2, &["absent.py cannot be read"]);
    project
        .run("report train.py other.py --out page.html")
        .expect(2, &["one script or snapshot at a time"]);
}
