//! `leaklings.why()`, `leaklings.watch()` and `%why`.

use crate::project::{LEAKLINGS, Output, Project, python, repository};
use needs::needs;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn script(name: &str) -> PathBuf {
    repository().join("pytorch/test_scripts/live").join(name)
}

/// As after `pip install`, but that the command is on the `PATH`.
pub fn with_the_package(mut command: Command) -> Command {
    let own = Path::new(LEAKLINGS).parent().unwrap().to_owned();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([own].into_iter().chain(std::env::split_paths(&path)));
    command.env("PATH", path.unwrap()).env("PYTHONPATH", repository().join("python"));
    command.env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONUTF8", "1").env("COLUMNS", "80");
    command
}

/// To the package, this is a Python with a GPU: nothing of ours is attached to it.
pub fn python_on_the_null_runtime(project: &Project) -> Command {
    let mut command = project.command("live --");
    command.arg(python());
    with_the_package(command)
}

#[needs(pytorch)]
#[test]
fn a_process_is_asked_in_many_ways_and_left_as_it_was() {
    let project = Project::new();
    project.write("questions.py", std::fs::read(script("questions.py")).unwrap());
    let output = Output::of(python_on_the_null_runtime(&project).arg("questions.py"));
    output.expect(0, &["check_that_asking_frees_nothing", "check_watching_what_no_op_allocates"]);
}

#[needs(pytorch)]
#[test]
fn a_missing_command_is_named() {
    let mut command = with_the_package(Command::new(python()));
    command.env("LEAKLINGS_PROGRAM", "/nowhere").args(["-c", "import leaklings; leaklings.why()"]);
    Output::of(&mut command).expect(1, &["/nowhere did not start", "Install leaklings again"]);
}

#[needs(pytorch)]
#[test]
fn a_script_under_the_probe_is_answered_too() {
    let project = Project::new();
    project.write(
        "ask.py",
        "import leaklings, torch
early = torch.ones(2 << 20, device='cuda')
leaklings.why()
with leaklings.watch():
    late = early[: 1 << 20] * 2
print('peak', torch.cuda.max_memory_allocated())
",
    );
    let output = project.run("why ask.py --json").expect(
        0,
        &[
            "The script asked, and got this answer (1 of 2):",
            "│ 8 MiB early, from ones at ask.py:2",
            "│ The watched code ran 1 op on the GPU.",
            "│ 4 MiB late, from mul at ask.py:5",
        ],
    );
    let answer = output.json();
    assert_eq!(answer["verdict"], "steady");
    assert_eq!(answer["summary"]["peak_requested"], 12 << 20);
}

#[needs(ipykernel)]
#[test]
fn a_kernel_is_told_how_to_let_go() {
    let cells = [
        "import leaklings\n%why",
        "import gc, torch
def ones(mebibytes): return torch.ones(mebibytes << 18, device='cuda')
def report(): print(torch.cuda.memory_allocated() >> 20)
batch = [ones(8)]
batch",
        "del batch\n{'logits': ones(4)}",
        "def fail():\n    hidden = ones(16)\n    return ones(1 << 20)\nfail()",
        "%load_ext leaklings\n%why",
        "report()\n%xdel _2\n%reset -f out",
        "leaklings.why()",
        "del get_ipython().user_ns_hidden['_']\n1/0",
        "gc.collect()\nreport()",
        "with leaklings.watch() as watch:\n    x = ones(2)  # <script>$a$ & $b$",
        "watch.answer",
    ];
    let project = Project::new();
    let mut command = python_on_the_null_runtime(&project);
    command.arg(script("kernel.py")).arg(json!(cells).to_string());
    let outputs = Output::of(&mut command).expect(0, &[]).json();
    let shown = |cell: usize, kind: &str| {
        let displays = outputs[cell].as_array().unwrap().iter().filter(|it| it["data"].is_object());
        let [only] = Vec::from_iter(displays)[..] else { panic!("{}", outputs[cell]) };
        Vec::from_iter(only["data"][kind].as_str().unwrap().split_whitespace()).join(" ")
    };
    let expect = |cell, kind, phrases: &[&str]| {
        let text = shown(cell, kind);
        phrases.iter().for_each(|it| assert!(text.contains(it), "no {it:?} in:\n{text}"));
    };
    let printed = |cell: usize| outputs[cell][0]["text"].as_str().and_then(|it| it.lines().next());

    expect(0, "text/html", &["has not imported PyTorch"]);
    expect(
        4,
        "text/plain",
        &[
            "16 MiB sys.last_traceback → hidden (in fail)",
            "8 MiB Out[2][*]",
            "4 MiB Out[3]['logits']",
            "28 MiB requested in all",
            "In[4]:3 return ones(1 << 20)",
            "To let go, run `%xdel _2` and `%xdel _3`.",
            "raise another, as with `1/0`, and then run `gc.collect()`",
        ],
    );
    expect(4, "text/html", &["Out[3][&#39;logits&#39;]"]);
    assert_eq!(printed(5), Some("28"));
    expect(6, "text/plain", &["20 MiB requested", "`del get_ipython().user_ns_hidden['_']`"]);
    assert_eq!(printed(8), Some("0"), "all the advice has been followed");

    for cell in [9, 10] {
        expect(
            cell,
            "text/html",
            &["<svg", "x, from ones at In[2]:2", "&#60;script&#62;$a$ &#38;"],
        );
    }
    assert!(!outputs.as_array().into_iter().flatten().any(is_a_warning), "{outputs}");
}

fn is_a_warning(outputs: &Value) -> bool {
    outputs.as_array().into_iter().flatten().any(|output| output["name"] == "stderr")
}
