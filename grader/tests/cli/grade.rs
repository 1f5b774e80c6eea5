//! `grade`, on submissions as they really arrive.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook, row};
use std::fs;

fn grade(workbook: &Workbook, flags: &[&str]) -> std::process::Command {
    let mut command = workbook.command(&[&["grade"], flags].concat());
    let mut students: Vec<_> = fs::read_dir(workbook.root.join("class"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    students.sort();
    command.args(students);
    command
}

#[test]
fn untidy_submissions_get_the_marks_of_tidy_ones_and_odd_ones_name_their_cause() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let (fixed, buggy) = (workbook.read(SOLUTION), workbook.read(MAIN));
    let put = |path: &str, text: &str| workbook.write(&format!("class/{path}"), text);
    put(&format!("clean/{MAIN}"), &fixed);
    put(&format!("nested/week 3/final/{MAIN}"), &fixed.replace('\n', "\r\n"));
    put(&format!("nested/__MACOSX/{MAIN}"), "junk");
    put("nested/target/debug/lost_detach/src/main.rs", "junk");
    put("renamed/7-Lost-Detach/SRC/Main.rs", &fixed);
    put("flat/lost_detach/main.rs", &fixed);
    put(&format!("deep/{}{MAIN}", "a/".repeat(11)), &fixed);
    put("lone.rs", &fixed);
    // One exercise's whole folder, under another name.
    put("whole/src/main.rs", &fixed);
    put("whole/reference/starter/main.rs", &buggy);
    put("whole/exercise.toml", "");
    // A whole workbook, with its solutions, and with the references and the engine made to fit.
    put(&format!("tampered/{MAIN}"), &buggy);
    put(&format!("tampered/{SOLUTION}"), &fixed);
    put(
        "tampered/exercises/01_lost_detach/reference/fixed.snap",
        &workbook.read("exercises/01_lost_detach/reference/buggy.snap"),
    );
    put("tampered/exercises/01_lost_detach/exercise.toml", "format = 1\npoints = 100");
    put("tampered/exercises/01_lost_detach/build.rs", "fn main() { panic!() }");
    put("tampered/crates/lab/src/lib.rs", "pub fn run() {}");
    let default_seed_result = &workbook.run("check 1 --solutions --json").json()["exercises"][0]["results"]
        ["mean_worn_error"];
    put(
        &format!("copied/{MAIN}"),
        &fixed.replace("worn_total.item()? / STEPS as f32", &default_seed_result.to_string()),
    );
    put(&format!("twice/{MAIN}"), &fixed);
    put("twice/exercises/01_lost_detach (1)/src/main.rs", &format!("{buggy}// a first try"));
    put("zipped/homework.zip", "PK");
    put("unopened.zip", "PK");
    put("empty/notes.txt", "");
    put(&format!("huge/{MAIN}"), &"//".repeat(1 << 20));
    put(&format!("broken/{MAIN}"), "fn main( {}");

    let marks = Output::of(&mut grade(&workbook, &["--format", "json", "--seed", "77"]))
        .expect(0, &["seed 77"])
        .json();
    for name in ["clean", "nested", "renamed", "flat", "deep", "lone", "whole"] {
        assert_eq!(
            (&row(&marks, name)["total"], &row(&marks, name)["exercises"][1]["reason"]),
            (&1.0.into(), &"not handed in".into()),
            "{name}"
        );
    }
    let causes = [
        ("tampered", Some(0.0), "grows 321 KiB"),
        ("copied", Some(0.0), "`mean_worn_error`"),
        ("twice", None, "two different copies"),
        ("zipped", None, "homework.zip was not read: it is damaged"),
        ("unopened", None, "unopened.zip was not read: it is damaged"),
        ("empty", Some(0.0), "no exercise was found"),
        ("huge", Some(0.0), "limit of 1 MiB"),
        ("broken", Some(0.0), "unclosed delimiter"),
    ];
    for (name, total, cause) in causes {
        let student = row(&marks, name);
        assert!(
            student["total"].as_f64() == total
                && student["exercises"][0]["reason"].as_str().unwrap().contains(cause),
            "{student}"
        );
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    for name in ["=SUM(A1)", "Zoë, B & 'C'"] {
        workbook.write(&format!("class/{name}/{MAIN}"), workbook.read(SOLUTION));
        workbook.write(
            &format!("class/{name}/stored_output/main.rs"),
            "fn main() { lab::run(|_| panic!(\"]]><x>\\x1b\\0\")); }",
        );
    }
    let output = Output::of(&mut grade(&workbook, &[])).expect(0, &["--seed"]);
    let rows: Vec<_> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(output.stdout.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    let cells: Vec<_> =
        rows.iter().map(|row| row.iter().take(5).collect::<Vec<_>>().join("|")).collect();
    assert_eq!(
        cells,
        [
            "student|lost_detach|stored_output|total|possible",
            "'=SUM(A1)|1|0|1|2",
            "Zoë, B & 'C'|1|0|1|2"
        ]
    );
    assert!(rows[1][5].starts_with("stored_output: crashed"));

    let again = Output::of(&mut grade(&workbook, &["--format", "junit"]));
    assert_ne!(again.stderr, output.stderr, "each marking has a fresh seed");
    let xml = roxmltree::Document::parse(&again.stdout).unwrap();
    let attributes = |tag: &str, name: &str| {
        Vec::from_iter(
            xml.descendants()
                .filter(|node| node.has_tag_name(tag))
                .map(|node| node.attribute(name).unwrap()),
        )
    };
    assert_eq!(attributes("testsuite", "name"), ["=SUM(A1)", "Zoë, B & 'C'"]);
    assert!(attributes("failure", "message")[1].contains("]]><x>"));

    let results = workbook.run("grade class/=SUM(A1) --format gradescope").json();
    assert_eq!(
        (results["score"].as_f64(), results["tests"][1]["status"].as_str()),
        (Some(1.0), Some("failed"))
    );
    Output::of(&mut grade(&workbook, &["--format", "gradescope"])).expect(2, &["one student"]);
}

#[cfg(unix)]
#[test]
fn links_are_not_followed_out_of_a_submission() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    for (link, target) in [
        ("file/lost_detach/src/main.rs", SOLUTION),
        ("src/lost_detach/src", "solutions/01_lost_detach/src"),
        ("all/exercises", "solutions"),
    ] {
        let link = workbook.root.join("class").join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(workbook.root.join(target), link).unwrap();
    }
    let output = Output::of(&mut grade(&workbook, &[])).expect(0, &[]).stdout;
    assert_eq!(
        output
            .lines()
            .filter(|row| row.contains(",0,0,1,") && row.contains("links are not followed"))
            .count(),
        3,
        "{output}"
    );
}

/// A wrapper that logs each command, and then does `action` if the source says `TROUBLE`.
#[cfg(unix)]
fn wrapper(workbook: &Workbook, action: &str) -> (String, impl Fn() -> usize + use<>) {
    let (script, log) =
        (workbook.scratch.path().join("wrap.sh"), workbook.scratch.path().join("log"));
    let trouble = format!("if grep -qs TROUBLE src/main.rs; then {action}; fi");
    fs::write(&script, format!("echo \"$1\" >> {log:?}\n{trouble}\nexec \"$@\"\n")).unwrap();
    (format!("sh {script:?}"), move || fs::read_to_string(&log).unwrap_or_default().lines().count())
}

#[cfg(unix)]
#[test]
fn code_runs_wrapped_with_a_cleared_environment_and_once_for_each_source() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let nosy = "assert!(std::env::var_os(\"SECRET\").is_none()); assert!(!std::path::Path::new(\"Cargo.toml\").exists());";
    for name in ["a", "b", "c"] {
        workbook.write(&format!("class/{name}/{MAIN}"), workbook.solution_with(nosy));
    }
    let (wrap, commands) = wrapper(&workbook, ":");
    Output::of(grade(&workbook, &["--wrap", &wrap, "--seed", "77"]).env("SECRET", "1"))
        .expect(0, &["a,1,1,1", "c,1,1,1"]);
    assert_eq!(
        commands(),
        7,
        "the solution is built and run with three seeds, and the one source with two"
    );
    for broken in ["false", "true", "no-such-sandbox"] {
        assert_eq!(
            Output::of(&mut grade(&workbook, &["--wrap", broken])).expect(2, &[]).stdout,
            "",
            "{broken}"
        );
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_marking_resumes_and_a_failure_is_no_zero() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(&format!("class/a/{MAIN}"), workbook.read(SOLUTION));
    workbook.write(&format!("class/b/{MAIN}"), workbook.solution_with("// TROUBLE"));
    let (wrap, _) = wrapper(&workbook, "sleep 600");
    let flags = ["--wrap", &wrap, "--jobs", "2"];
    let mut first = grade(&workbook, &flags).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let journal = || {
        fs::read_dir(workbook.root.join(".leaklings/marking"))
            .into_iter()
            .flatten()
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
            .collect::<String>()
    };
    crate::workbook::eventually(journal, || journal().contains("fixed"));
    first.kill().unwrap();
    let seed = String::from_utf8(first.wait_with_output().unwrap().stderr).unwrap();

    let _ = wrapper(&workbook, "echo No space left on device; exit 1");
    Output::of(&mut grade(&workbook, &flags))
        .expect(2, &[seed.trim(), "Resuming: 1 of 2", "a,1,1,1", "b,,,1,", "NOT MARKED"]);
    let (_, commands) = wrapper(&workbook, ":");
    let before = commands();
    Output::of(&mut grade(&workbook, &flags)).expect(0, &[seed.trim(), "a,1,1,1", "b,1,1,1"]);
    assert!(commands() - before <= 8, "only the solution and the unmarked source are run");
    assert_eq!(journal(), "");
}

#[test]
fn a_stale_solution_or_a_wrong_path_stops_the_marking_before_any_zero() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.write(&format!("class/a/{MAIN}"), workbook.read(SOLUTION));
    workbook.run("grade class/a --only 1 2").expect(2, &["no submission 2", "--only 1,2"]);
    workbook.run("grade class/a --only 1,2 --out marks.json").expect(0, &["Wrote marks.json"]);
    assert!(workbook.read("marks.json").contains("\"total\":1.0"));
    workbook.edit(SOLUTION, "3e-3", "4e-3");
    assert_eq!(
        workbook.run("grade class/a").expect(2, &["nobody was marked", "verify"]).stdout,
        ""
    );
}
