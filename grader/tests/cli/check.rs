//! `check` and the bare command: verdicts, names, and files as they really are.

use crate::workbook::{GRADER, MAIN, Output, SOLUTION, Workbook, files_in};
use std::fs;
use std::process::Command;

#[test]
fn a_newcomer_sees_a_leak_fixes_it_and_is_told_so() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let seen = [
        "0 of 2 fixed",
        "grows 321 KiB a step",
        "MiB yours fixed",
        "step 30",
        MAIN,
        "-- check lost_detach",
        "Budget: 11.3 MiB",
    ];
    assert!(!workbook.run("").expect(0, &seen).stdout.contains('\x1b'));
    workbook.edit(MAIN, "add(&worn_error)", "add(&worn_error.detach())");
    workbook.run("check 1").expect(0, &["✓ fixed", "check stored_output"]);
    workbook.run("check").expect(1, &["1 of 2 fixed"]);
    let json = workbook.run("check 2 1 --json").json();
    let summary = format!(
        "{} {} {} {}",
        json["format"],
        json["device"],
        json["exercises"][0]["name"],
        json["exercises"][1]["verdict"]
    );
    assert_eq!(summary, r#"1 "cpu" "stored_output" "fixed""#);
}

#[test]
fn the_bare_command_runs_only_what_has_changed() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(MAIN, workbook.solution_with(&workbook.count_run()));
    let runs = |arguments| {
        workbook.run(arguments).expect(0, &["fixed"]);
        workbook.runs()
    };
    // A pass takes two runs, one for each seed.
    assert_eq!([runs(""), runs(""), runs("check"), runs("")], [2, 2, 4, 4]);
    workbook.edit(MAIN, "3e-3", "0.003");
    assert_eq!(runs(""), 6);
}

#[test]
fn no_shortcut_passes_any_of_the_first_four() {
    let Some(workbook) = Workbook::with(&[1, 2, 3, 4]) else { return };
    workbook.write("empty_main/main.rs", "fn main() {}");
    workbook.write(
        "empty_train/main.rs",
        "fn main() -> std::process::ExitCode { lab::run(|_| Ok(())) }",
    );
    for (number, other) in [
        (1, "02_stored_output"),
        (2, "01_lost_detach"),
        (3, "04_model_churn"),
        (4, "03_lingering_scheduler"),
    ] {
        for source in ["empty_main", "empty_train", &format!("solutions/{other}")] {
            workbook
                .run(&format!("check {number} --source {source}"))
                .expect(1, &["wrong_results"]);
        }
    }
}

#[test]
fn hiding_from_the_counters_does_not_pass() {
    let Some(workbook) = Workbook::with(&[4, 15]) else { return };
    let churn = "exercises/04_model_churn/src/main.rs";
    workbook.edit(
        churn,
        "    let training =",
        "    lab.device().set_capacity(1 << 30);\n    let training =",
    );
    workbook.edit(churn, "drop(model);", "drop(model); lab.device().reset_peak();");
    workbook.run("check 4").expect(1, &["peak_too_high"]);
    workbook.edit(
        churn,
        "lab.rng(\"training\")",
        "lab.rng(\"training\").on(&kindling::Device::host())",
    );
    workbook.edit(
        churn,
        "lab.rng(\"validation\")",
        "lab.rng(\"validation\").on(&kindling::Device::host())",
    );
    workbook.edit(churn, "lab.rng(\"model\")", "lab.rng(\"model\").on(&kindling::Device::host())");
    workbook.run("check 4").expect(1, &["100% of the arithmetic runs off the exercise's devices"]);

    workbook.edit(
        "exercises/15_late_zero_grad/src/main.rs",
        "lab::run(train)",
        "lab::run(|lab| { lab.device().set_workspace_size(0); train(lab) })",
    );
    workbook.run("check 15").expect(1, &["peak_too_high"]);

    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.edit(
        MAIN,
        "for step in lab.steps(1..=STEPS)",
        "for _ in lab.steps(1..=STEPS) {} for step in 1..=STEPS",
    );
    workbook.run("check 1").expect(1, &["moved out of the `lab.steps` loop"]);
}

#[test]
fn the_verdict_is_of_the_source_as_it_now_is() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let (buggy, fixed) = (workbook.read(MAIN), workbook.read(SOLUTION));
    let as_windows_saves = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (text, code) in [
        (buggy.clone(), 1),
        (fixed.clone(), 0),
        (as_windows_saves(&buggy), 1),
        (as_windows_saves(&fixed), 0),
    ] {
        workbook.write(MAIN, text);
        let file = fs::File::options().write(true).open(workbook.root.join(MAIN)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 29)).unwrap();
        workbook.run("check 1").expect(code, &[]);
    }
    workbook.write(MAIN, "mod body; fn main() { body::go() }");
    workbook.write(
        "exercises/01_lost_detach/src/body.rs",
        "pub fn go() { panic!(\"from the module\") }",
    );
    workbook.run("check 1").expect(1, &["crashed", "from the module"]);
    workbook.write(
        MAIN,
        format!("#[path = {:?}] mod elsewhere; fn main() {{}}", workbook.root.join(SOLUTION)),
    );
    workbook.run("check 1").expect(1, &["only files inside src/ are graded"]);
    fs::remove_dir_all(workbook.root.join("exercises/01_lost_detach/src")).unwrap();
    workbook.run("check 1").expect(1, &["compile_error", "src/main.rs is missing"]);
}

#[test]
fn insta_variables_change_no_verdict_and_no_reference() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let references = || {
        files_in(&workbook.root.join("exercises"))
            .into_iter()
            .map(|path| fs::read(path).unwrap())
            .collect::<Vec<_>>()
    };
    let before = references();
    Output::of(
        workbook.command(&["check"]).env("INSTA_UPDATE", "always").env("INSTA_FORCE_PASS", "1"),
    )
    .expect(1, &["grows"]);
    assert!(references() == before);
}

#[test]
fn an_exercise_answers_to_all_its_names() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let absolute = workbook.root.join("exercises/02_stored_output");
    for name in [
        "2",
        "02",
        "stored_output",
        "Stored-Output",
        "02_STORED_OUTPUT",
        "exercises/02_stored_output/",
        "exercises/02_stored_output/src/main.rs",
        absolute.to_str().unwrap(),
    ] {
        Output::of(&mut workbook.command(&["solution", name])).expect(0, &["02 stored_output"]);
    }
    Output::of(workbook.command(&["solution", "."]).current_dir(absolute.join("src")))
        .expect(0, &["02 stored_output"]);
    workbook.run("check stored_ouptut").expect(2, &["Did you mean stored_output", "list"]);
    workbook.run("check 99").expect(2, &["no exercise \"99\""]);
    workbook.run("check --source exercises").expect(2, &["one exercise"]);
    workbook.run("check 1 --source nowhere").expect(2, &["nowhere is not a folder"]);
}

#[test]
fn a_bad_file_is_named_with_its_cause_and_the_next_step() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let student_wrote = workbook.read(MAIN);
    let cases: [(&str, &str, &str, &[&str]); 11] = [
        (
            "exercise.toml",
            "format = 1",
            "format = 2\nnovelty = 1",
            &["line 1", "newer", "update the grader"],
        ),
        ("exercise.toml", "format = 1", "", &["expected `format = 1`"]),
        ("exercise.toml", "minutes", "minuets", &["line 13", "minuets", "expected one of"]),
        ("exercise.toml", "points = 1", "points = -1", &["line 12", "expected points"]),
        ("exercise.toml", "1 GiB", "1 gallon", &["line 14", "\"64 MiB\""]),
        ("exercise.toml", "\"Four curves\"", "“Four curves”", &["line 3", "straight quotes"]),
        ("reference/fixed.snap", "format = 1", "format = 2", &["newer"]),
        ("reference/fixed.snap", "  12      0", "  12      x", &["line 19"]),
        ("reference/buggy.snap", " end ", "  31 ", &["cut short"]),
        ("reference/buggy.snap", "---", "", &["header"]),
        ("reference/results.toml", "steps = 30", "steps = \"many\"", &["line"]),
    ];
    for (file, from, to, words) in cases {
        let path = format!("exercises/01_lost_detach/{file}");
        let whole = workbook.read(&path);
        workbook.edit(&path, from, to);
        workbook.run("check 1").expect(2, &[words, &[&path, "from git"]].concat());
        fs::remove_file(workbook.root.join(&path)).unwrap();
        workbook.run("").expect(2, &[&path, "cannot be read", "from git"]);
        workbook.write(&path, whole);
    }
    workbook.write("exercises/01_lost_detach/src/data.bin", vec![0; 2 << 20]);
    workbook.run("check 1").expect(2, &["data.bin", "limit of 1 MiB"]);
    assert_eq!(workbook.read(MAIN), student_wrote);
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let Some(workbook) = Workbook::with(&[4]) else { return };
    let (path, expected) =
        ("exercises/04_model_churn/exercise.toml", workbook.run("check 4").stdout);
    let text = format!(
        "\u{feff}{}",
        workbook.read(path).replace("\"40 MiB\"", "'40mib'").replace('\n', "\r\n")
    );
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        workbook.write(path, bytes);
        assert_eq!(workbook.run("check 4").stdout, expected);
    }
}

#[test]
fn without_cargo_or_a_workbook_it_says_what_to_do() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    Output::of(workbook.command(&["check"]).env("PATH", "").env_remove("CARGO"))
        .expect(2, &["cargo was not found", "rustup.rs"]);
    Output::of(Command::new(GRADER).current_dir(workbook.scratch.path()))
        .expect(2, &["not in a Leaklings workbook", "--workbook"]);
    let mut from_outside = Command::new(GRADER);
    Output::of(
        from_outside
            .arg("list")
            .arg("--workbook")
            .arg(&workbook.root)
            .current_dir(workbook.scratch.path()),
    )
    .expect(0, &["lost_detach"]);
}

#[cfg(unix)]
#[test]
fn a_broken_toolchain_is_the_graders_failure_and_no_verdict() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let output = Output::of(
        workbook.command(&["check"]).env("PATH", "/nowhere").env("CARGO", env!("CARGO")),
    );
    assert!(
        !output
            .expect(2, &["not because of the source", "linker"])
            .stdout
            .contains("compile_error")
    );
}
