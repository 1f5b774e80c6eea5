//! Faults of the machine. Each mends itself, or is the grader's failure; none is a verdict.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook, eventually, files_in, stand_in};
use needs::needs;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

fn solved() -> Option<Workbook> {
    let workbook = Workbook::with(&[1])?;
    workbook.write(MAIN, workbook.read(SOLUTION));
    workbook.write("class/a/lost_detach/main.rs", workbook.read(SOLUTION));
    Some(workbook)
}

#[track_caller]
fn files_named(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let mut files = files_in(folder);
    files.retain(|path| path.to_str().unwrap().ends_with(ending));
    assert!(!files.is_empty(), "no {ending} in {folder:?}");
    files
}

fn truncate(path: &Path) {
    fs::File::options().write(true).open(path).unwrap().set_len(1000).unwrap();
}

/// Damages a file as a disk would: its size and its time stay.
fn corrupt(path: &Path) {
    let before = fs::metadata(path).unwrap();
    fs::write(path, vec![b'x'; before.len() as usize]).unwrap();
    fs::File::open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
}

#[test]
fn a_damaged_program_or_object_is_built_again() {
    let Some(workbook) = solved() else { return };
    let builds = workbook.root.join("target/leaklings/builds");
    workbook.run("check 1").expect(0, &[]);
    for damage in [truncate, corrupt] {
        damage(&files_named(&builds, "/exercise")[0]);
        workbook.run("check 1").expect(0, &["✓ fixed"]);

        files_named(&builds, ".o").iter().for_each(|object| damage(object));
        workbook.write(MAIN, workbook.read(MAIN) + "// saved again\n");
        workbook.run("check 1").expect(0, &["✓ fixed"]);
    }
}

#[test]
fn a_record_of_another_release_is_no_verdict() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    for (format, advice) in [(2, "run `grader upgrade`"), (999, "update the grader")] {
        let start = format!(r#"{{"Start":{{"format":{format}}}}}"#);
        let program =
            format!("fn main() {{ std::fs::write(\"record.jsonl\", {start:?}).unwrap(); }}");
        workbook.write(MAIN, program);
        workbook.run("check 1").expect(2, &[advice]);
    }
}

/// These damage the built engine, so they have one of their own, and take turns.
#[test]
fn the_engine_is_always_whole_and_that_of_its_source() {
    let Some(workbook) = solved() else { return };
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults");
    let engines = target.join("leaklings/engines");
    let _ = fs::remove_dir_all(&engines);
    let check = || {
        let mut command = workbook.command(&["check", "1"]);
        // As newer nightlies build by default, with the metadata in files of its own.
        command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_NO_EMBED_METADATA", "true");
        command.env("CARGO_TARGET_DIR", &target);
        command
    };
    Output::of(&mut check()).expect(0, &["✓ fixed"]);

    let remove: fn(&Path) = |path| fs::remove_file(path).unwrap();
    for (damage, ending) in [(remove, ".rlib"), (truncate, ".rmeta"), (corrupt, ".rlib")] {
        files_named(&engines, ending).iter().for_each(|library| damage(library));
        workbook.write(MAIN, workbook.read(MAIN) + "// saved again\n");
        Output::of(&mut check()).expect(0, &["✓ fixed"]);
    }

    // As after `mv` or unzip: new contents, with an old time.
    let lab = "crates/lab/src/lib.rs";
    workbook.edit(
        lab,
        "    match session::start()",
        "    println!(\"a newer lab\");\n    match session::start()",
    );
    let long_ago = UNIX_EPOCH + Duration::from_secs(1 << 29);
    fs::File::open(workbook.root.join(lab)).unwrap().set_modified(long_ago).unwrap();
    Output::of(&mut check()).expect(0, &["a newer lab"]);
    assert!(!Output::of(&mut check()).stderr.contains("Building"));

    // A compiler of another version is not given what this one has built.
    workbook.write(
        "rustc",
        "#!/bin/sh\n[ \"$1\" != -vV ] || { rustc -vV; echo other: 1; exit; }\nexit 1",
    );
    fs::set_permissions(workbook.root.join("rustc"), fs::Permissions::from_mode(0o755)).unwrap();
    Output::of(check().env("RUSTC", workbook.root.join("rustc")))
        .expect(2, &["Building the engine"]);

    // Nor is another version of a dependency taken for the one that was built.
    workbook.edit(
        "Cargo.lock",
        "name = \"rawpointer\"\nversion = \"",
        "name = \"rawpointer\"\nversion = \"x",
    );
    Output::of(&mut check()).expect(2, &["Building the engine", "could not build"]);
}

/// Code that has the system stop the program, as a stalled machine would, for this many seconds.
#[cfg(target_os = "linux")]
fn stall(seconds: u32) -> String {
    format!(
        "let id = std::process::id();
         let script = format!(\"kill -s STOP {{id}}; sleep {seconds}; kill -s CONT {{id}}\");
         std::process::Command::new(\"sh\").args([\"-c\", &script]).status()?;"
    )
}

#[cfg(target_os = "linux")]
#[test]
fn time_that_the_machine_takes_is_not_the_programs() {
    let Some(workbook) = solved() else { return };
    workbook.write(MAIN, workbook.solution_with(&stall(3)));
    workbook.run("check 1 --timeout 2").expect(0, &["✓ fixed"]);

    workbook.write("class/b/lost_detach/main.rs", workbook.solution_with(&stall(600)));
    workbook
        .run("grade class/a class/b --timeout 1")
        .expect(2, &["a,1,1,1", "b,,,1", "the machine is stalled"]);
}

#[test]
fn a_timeout_is_tried_again_and_never_remembered() {
    let Some(workbook) = solved() else { return };
    let blocker = workbook.scratch.path().join("blocker");
    let wait =
        format!("while std::path::Path::new({blocker:?}).exists() {{ std::thread::park() }}");
    workbook.write(MAIN, workbook.solution_with(&format!("{} {wait}", workbook.count_run())));
    fs::write(&blocker, "").unwrap();
    workbook.run("--timeout 2").expect(0, &["timeout"]);
    assert_eq!(workbook.runs(), 2);
    fs::remove_file(&blocker).unwrap();
    workbook.run("why 1 --timeout 2").expect(0, &["Nothing is wrong"]);
}

#[test]
fn a_program_that_something_else_kills_has_no_verdict() {
    let Some(workbook) = solved() else { return };
    let kill =
        "std::process::Command::new(\"sh\").args([\"-c\", \"kill -s KILL $PPID\"]).status()?;";
    workbook.write(MAIN, workbook.solution_with(kill));
    workbook.run("check 1").expect(2, &["something else on the machine killed the program"]);
}

#[needs(standin)]
#[test]
fn a_gpu_that_is_full_or_fails_gives_no_verdict_and_marking_needs_none() {
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&[1, 6]) else { return };
    let with_fault = |fault: &str, command: &mut Command| {
        Output::of(command.env("LD_LIBRARY_PATH", libraries).env("STANDIN_FAULT", fault))
    };
    let on_the_gpu = |name| workbook.command(&["check", name, "--device", "cuda"]);
    with_fault("full", &mut on_the_gpu("6")).expect(2, &["the device failed", "--device cpu"]);
    with_fault("dies", &mut on_the_gpu("1")).expect(2, &["the device failed"]);
    // Whatever the program makes of the error.
    workbook.write(
        MAIN,
        workbook
            .read(SOLUTION)
            .replace("lab::run(train)", "lab::run(|lab| Ok(train(lab).unwrap()))"),
    );
    with_fault("dies", &mut on_the_gpu("1")).expect(2, &["the device failed"]);

    // The GPU fills up after the instructor's solution has run.
    let solution = workbook.read("solutions/06_kept_outputs/src/main.rs");
    workbook.write("class/a/kept_outputs/main.rs", solution + "// TROUBLE");
    workbook.write(
        "wrap.sh",
        "grep -qs TROUBLE ../src/main.rs && export STANDIN_FAULT=full; exec \"$@\"",
    );
    let wrap = format!("sh {:?}", workbook.root.join("wrap.sh"));
    let grade = ["grade", "class/a", "--only", "6", "--wrap", &wrap, "--timeout", "300"];
    let mut on_request = workbook.command(&[&grade[..], &["--device", "cuda"]].concat());
    with_fault("", &mut on_request).expect(2, &["a,,,1", "NOT MARKED"]);

    let mut by_default = Command::new(crate::workbook::GRADER);
    by_default.args(grade).args(["--format", "json"]).current_dir(&workbook.root);
    let marks =
        with_fault("", by_default.env("CARGO_TARGET_DIR", workbook.target())).expect(0, &[]).json();
    assert_eq!((&marks["device"], &marks["students"][0]["total"]), (&"cpu".into(), &1.0.into()));
}

#[test]
fn what_a_killed_command_leaves_goes_when_it_is_run_again() {
    let Some(workbook) = solved() else { return };
    let partial = ".partial-0123456789abcdef";
    let leftovers = [
        format!("exercises/01_lost_detach/src/{partial}"),
        ".leaklings/backups/lost_detach/.partial-abc123/src/main.rs".to_owned(),
        format!("out/{partial}"),
    ];
    leftovers.iter().for_each(|path| workbook.write(path, "half"));
    workbook.run("reset 1").expect(0, &[]);
    workbook.run("handout out").expect(0, &[]);
    assert!(!leftovers.iter().any(|path| workbook.root.join(path).exists()));

    let temporary = workbook.scratch.path().join("tmp");
    fs::create_dir(&temporary).unwrap();
    let folders = || fs::read_dir(&temporary).unwrap().count();
    workbook.write(
        "class/b/lost_detach/main.rs",
        workbook.solution_with(&format!("{} std::thread::park();", workbook.count_run())),
    );
    // Unconfined, so that the program can count its run.
    let grade = |student| {
        let mut command = workbook.command(&["grade", student, "--timeout", "600", "--no-sandbox"]);
        command.env("TMPDIR", &temporary);
        command
    };
    let mut running = grade("class/b").stderr(Stdio::null()).spawn().unwrap();
    eventually(|| "it never ran".into(), || workbook.runs() == 1);
    Output::of(&mut grade("class/a")).expect(0, &[]);
    assert_eq!(folders(), 1, "the folder of a marking that is under way stays");
    running.kill().and_then(|()| running.wait()).unwrap();
    Output::of(&mut grade("class/a")).expect(0, &[]);
    assert_eq!(folders(), 0);
}

#[test]
fn a_private_marks_file_stays_private() {
    let Some(workbook) = solved() else { return };
    let path = workbook.root.join("marks.csv");
    workbook.write("marks.csv", "last week");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    workbook.run("grade class/a --out marks.csv").expect(0, &[]);
    assert!(workbook.read("marks.csv").contains("a,1,1,1"));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}
