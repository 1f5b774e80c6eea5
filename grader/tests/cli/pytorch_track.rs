//! The course in Python, on the simulated GPU.

use crate::jobs::{holders_add_up, says};
use crate::workbook::{self, Output, Workbook, files_in};
use needs::needs;
use serde_json::Value;
use std::fs;

pub const MAIN: &str = "exercises/01_lost_detach/pytorch/main.py";
pub const SOLUTION: &str = "solutions/01_lost_detach/pytorch/main.py";

pub fn run(workbook: &Workbook, arguments: &str) -> Output {
    workbook.run(&format!("{arguments} --track pytorch"))
}

/// Marks each program as one student's, which needs only one import of PyTorch for them all.
pub fn marks(workbook: &Workbook, programs: &[String], flags: &str) -> Vec<Value> {
    let mut arguments = format!("grade --format json {flags}");
    for (number, program) in programs.iter().enumerate() {
        workbook.write(&format!("class/{number}/main.py"), program);
        arguments += &format!(" class/{number}");
    }
    let students = run(workbook, &arguments).expect(0, &[]).json()["students"].take();
    students.as_array().unwrap().iter().map(|student| student["exercises"][0].clone()).collect()
}

#[needs(pytorch)]
#[test]
fn a_student_goes_from_the_symptom_to_the_fix() {
    let Some(workbook) = Workbook::with(&[1, 5]) else { return };
    run(&workbook, "check 1")
        .expect(1, &["grows 321 KiB a step", MAIN, "why lost_detach --track pytorch"]);
    run(&workbook, "hint 1").expect(0, &["Hint 1 of 3"]);
    run(&workbook, "hint 1").expect(0, &["Hint 2 of 3"]);
    run(&workbook, "hint 1").expect(0, &["torch.no_grad()"]);
    workbook.run("hint 1").expect(0, &["Hint 1 of 3", "Ask again"]);
    run(&workbook, "solution 1").expect(0, &["pytorch/main.py", "wear).detach()", "grad_fn"]);
    run(&workbook, "report 1 --out page.html").expect(0, &[]);
    assert!(workbook.read("page.html").contains("worn_total (in train)"));
    run(&workbook, "export 1 --out one.pickle").expect(0, &[]);
    workbook.run("why one.pickle").expect(0, &["321 KiB a step", "worn_error() at main.py:"]);

    // As an editor on Windows saves it.
    workbook.write(MAIN, format!("\u{feff}{}", workbook.read(SOLUTION).replace('\n', "\r\n")));
    workbook.run(&format!("check {MAIN}")).expect(0, &["check loss_list --track pytorch"]);
    assert_eq!(run(&workbook, "list --json").json()["exercises"][0]["status"], "fixed");
    assert_eq!(workbook.run("list --json").json()["exercises"][0]["status"], "not_run");

    workbook.write(workbook::MAIN, "// mine");
    workbook.run(&format!("reset {MAIN}")).expect(0, &["backups/lost_detach/001/pytorch"]);
    assert_eq!(workbook.read(workbook::MAIN), "// mine");
    assert_eq!(run(&workbook, "list --json").json()["exercises"][0]["status"], "changed");
}

#[needs(pytorch)]
#[test]
fn starters_and_solutions_give_their_snapshots() {
    let numbers = Vec::from_iter(crate::stock::sample(crate::stock::numbers()));
    let Some(workbook) = Workbook::with(&numbers) else { return };
    run(&workbook, "verify --no-attempts --timeout 120").expect(0, &["sound"]);
}

#[needs(pytorch)]
#[test]
fn why_points_at_the_code_that_matters() {
    let workbook = Workbook::whole();
    let expected = [
        (2, "ctx.output = output"),
        (3, "LambdaLR(optimizer, self.factor)"),
        (12, "need gradients and belong to no optimizer"),
        (16, "torch/fx/graph"),
        (17, "guesses.append("),
        (20, "def note("),
        (22, "BINS, MARKS"),
        (26, "output_attentions=True"),
        (29, "autocast's cache of weights"),
        (30, "`Transformer.positions` needs a gradient"),
        (31, "the large pool has a free block of 11.9 MiB"),
        (33, "__traceback__"),
        (35, "DDP's buckets"),
        (41, "F.cross_entropy(model(sounds), words)"),
    ];
    for (number, words) in crate::stock::sample(expected).filter(|(it, _)| crate::stock::has(*it)) {
        let answer =
            run(&workbook, &format!("why {number} --json --timeout 120")).expect(0, &[]).json();
        says(&answer, &[words]);
        holders_add_up(&answer);
    }
}

#[needs(pytorch)]
#[test]
fn failures_and_shortcuts_get_the_verdicts_that_they_do_in_rust() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solution = workbook.read(SOLUTION);
    let with =
        |code: &str| solution.replace("    lab.report(", &format!("    {code}\n    lab.report("));
    let cases = [
        (solution.replace("def train() -> None:", "def train()"), "compile_error", "expected ':'"),
        (
            solution.replace("    optimizer = ", "\toptimizer = "),
            "compile_error",
            "pytorch/main.py:",
        ),
        (with("1 / 0"), "crashed", "ZeroDivisionError: division by zero (at pytorch/main.py:"),
        (with("import nowhere"), "crashed", "No module named 'nowhere'"),
        (with("f = lambda: f(); f()"), "crashed", "RecursionError"),
        (with("import os; os._exit(0)"), "crashed", "before `train` had returned"),
        (with("import ctypes; ctypes.string_at(0)"), "crashed", "SIGSEGV"),
        (with("input()"), "crashed", "EOFError"),
        (with("while True: pass"), "timeout", "stopped after 8 s"),
        (
            with("hoard = [b'x' * 2**24 + bytes(i) for i in range(500)]"),
            "out_of_memory",
            "host memory",
        ),
        (with("torch.empty(2**29, device='cuda')"), "out_of_memory", "capacity"),
        (String::new(), "wrong_results", "0 steps"),
        (solution.replace("STEPS = 30", "STEPS = 15"), "wrong_results", "15 steps"),
        (solution.replace("        optimizer.step()\n", ""), "wrong_results", "no updates"),
        (solution.replace("BATCH = 256", "BATCH = 64"), "wrong_results", "must draw"),
        (
            solution.replace(
                "model(worn)",
                "__import__('copy').deepcopy(model).cpu()(worn.cpu()).cuda()",
            ),
            "wrong_results",
            "off the exercise's devices",
        ),
        // What one run does to PyTorch does not reach the next.
        (with("torch.optim.Adam.step = None"), "fixed", ""),
        (solution.clone(), "fixed", ""),
    ];
    let programs = Vec::from_iter(cases.iter().map(|(program, ..)| program.clone()));
    let flags = "--only 1 --timeout 8 --memory-limit 300MiB";
    for ((_, verdict, words), mark) in cases.iter().zip(marks(&workbook, &programs, flags)) {
        assert_eq!(mark["verdict"], *verdict, "{words}: {mark}");
        assert!(mark["reason"].as_str().unwrap().contains(words), "{words}: {mark}");
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn python_has_more_time_than_rust() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    // On half a core, the capstone's solution needs more than Rust's 20 seconds.
    let slow = format!("import time; time.sleep(22); {}", workbook.read(MAIN));
    assert_eq!(marks(&workbook, &[slow], "--only 1")[0]["verdict"], "grows");
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_collector_never_changes_a_verdict() {
    let Some(workbook) = Workbook::with(&[3, 20]) else { return };
    for (number, folder) in [(3, "03_lingering_scheduler"), (20, "20_hook_cycle")] {
        // Each has made another number of objects, which is what the collector goes by.
        let starter = workbook.read(&format!("exercises/{folder}/pytorch/main.py"));
        let program = |run| {
            format!("import gc; gc.enable(); junk = [[] for _ in range({run} * 777)]; {starter}")
        };
        let marks =
            marks(&workbook, &Vec::from_iter((0..20).map(program)), &format!("--only {number}"));
        assert_eq!(marks[0]["verdict"], "grows");
        assert!(marks.iter().all(|mark| *mark == marks[0]), "{marks:?}");
    }
}

#[needs(pytorch)]
#[test]
fn marking_takes_a_fix_on_either_track() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let [rust, python] = [workbook::MAIN, MAIN].map(|path| workbook.read(path));
    let [fixed_rust, fixed_python] = [workbook::SOLUTION, SOLUTION].map(|path| workbook.read(path));
    for (student, rust, python) in [
        ("in_rust", fixed_rust.as_str(), python.as_str()),
        ("in_python", &rust, &fixed_python),
        ("gave_up_on_rust", "fn main(", &fixed_python),
        ("idle", &rust, &python),
    ] {
        workbook.write(&format!("{student}/{}", workbook::MAIN), rust);
        workbook.write(&format!("{student}/{MAIN}"), python);
    }
    let all = "grade --format json in_rust in_python gave_up_on_rust idle";
    let summary = |output: Output| {
        let students = output.json()["students"].take();
        let of = |student: &Value| {
            format!("{} {}", student["exercises"][0]["track"], student["exercises"][0]["points"])
        };
        Vec::from_iter(students.as_array().unwrap().iter().map(of)).join(", ").replace('"', "")
    };
    let expected = "rust 1.0, pytorch 1.0, pytorch 1.0, rust 0.0";
    assert_eq!(summary(workbook.run(all).expect(0, &[])), expected);
    // Through a sandbox, each run has an interpreter of its own.
    assert_eq!(summary(workbook.run("grade --format json in_python --wrap env")), "pytorch 1.0");

    // A machine with no PyTorch is no student's fault, and is no obstacle to marking Rust.
    workbook.run("grade in_rust idle --python nowhere").expect(0, &[]);
    let output = workbook.run(&format!("{all} --python nowhere")).expect(2, &["left empty"]);
    assert_eq!(summary(output), "rust 1.0, pytorch null, pytorch null, rust 0.0");
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn an_instructor_adds_an_exercise_on_one_track_and_then_on_the_other() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.run("new in_rust").expect(0, &[]);
    run(&workbook, "check in_rust")
        .expect(2, &["has no PyTorch version", "new in_rust --track pytorch"]);
    run(&workbook, "new in_python").expect(0, &["pytorch/main.py", "recorded"]);
    assert_eq!(workbook.run("list --json").json()["exercises"].as_array().unwrap().len(), 2);
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version", "1"]).current_dir(&workbook.root);
    Output::of(&mut cargo).expect(0, &["in_python_solution"]);

    run(&workbook, "new in_rust").expect(0, &["exercise.toml"]);
    workbook.run("new in_python").expect(0, &["src/main.rs"]);
    run(&workbook, "new in_python").expect(2, &["has that slug already"]);
    workbook.run("verify in_rust in_python").expect(0, &["2 of 2 sound"]);
    run(&workbook, "verify in_rust in_python").expect(0, &["2 of 2 sound"]);
    let manifest = workbook.read("exercises/03_in_python/exercise.toml");
    let (rust, python) = manifest.split_once("[pytorch]").unwrap();
    assert!(rust.contains("item()?") && !python.contains("item()?"), "{manifest}");
}

#[test]
fn a_handout_has_both_tracks_and_keeps_the_work_on_each() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.run("handout out --no-explicit-hints").expect(0, &[]);
    assert_eq!(workbook.read(&format!("out/{MAIN}")), workbook.read(MAIN));
    assert!(workbook.root.join("out/pytorch/lab.py").exists());
    run(&workbook, "hint 1 --workbook out").expect(0, &["Hint 1 of 2"]);
    for path in files_in(&workbook.root.join("out/exercises")) {
        assert!(!fs::read_to_string(&path).unwrap().contains("detach()"), "{}", path.display());
    }
    workbook.write(&format!("out/{MAIN}"), "# mine");
    workbook.run("handout out").expect(0, &["kept as edited: exercises/01_lost_detach/pytorch/"]);
    assert_eq!(workbook.read(&format!("out/{MAIN}")), "# mine");
}

#[test]
fn a_newcomer_with_no_pytorch_is_told_how_to_get_it() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let mut command = workbook.command(&["check", "1", "--track", "PyTorch"]);
    command.env("HOME", workbook.scratch.path()).env_remove("XDG_CACHE_HOME").env("PATH", "");
    Output::of(&mut command).expect(2, &["-- setup pytorch`", "--python PATH"]);
    run(&workbook, "check 1 --device cuda").expect(2, &["always simulates"]);
    run(&workbook, "list").expect(0, &["lost_detach"]);
}

#[test]
fn a_wider_tolerance_must_still_stop_something() {
    let Some(workbook) = Workbook::with(&[29]) else { return };
    let manifest = "exercises/29_half_precision/exercise.toml";
    workbook.edit("solutions/29_half_precision/attempts.toml", "\"wrong_results\"", "\"fixed\"");
    workbook.run("verify --no-attempts").expect(1, &["its own `[tolerance]` needs an attempt"]);
    // In f32, it is the solution's within 2%, and not within the usual 0.1%.
    workbook.edit("exercises/29_half_precision/src/main.rs", "let _mixed = autocast();", "");
    workbook.run("check").expect(0, &[]);
    workbook.edit(manifest, "results = 0.02", "");
    workbook.run("check").expect(1, &["wrong_results", "within 0.1%"]);
    workbook.edit(manifest, "[tolerance]", "[tolerance]\nresults = 2");
    workbook.run("check").expect(2, &["as in 0.02 for 2%"]);
}
