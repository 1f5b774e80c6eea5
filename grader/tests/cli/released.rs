//! What users stored with each release. Nothing in `tests/released/` may ever be edited: if one of
//! these fails, the grader or the engine has broken a promise.

use crate::workbook::{Output, Workbook, files_in};
use needs::needs;
use std::fs;
use std::path::{Path, PathBuf};

fn folder_of(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(release)
}

/// Today's workbook, with only the files of this release as its course.
fn stored_with(release: &str) -> Workbook {
    let workbook = Workbook::keeping(|_| false);
    let stored = folder_of(release);
    for path in files_in(&stored) {
        // Hidden files are stored without their dot, or copies of the workbook would leave them out.
        let name = path.strip_prefix(&stored).unwrap().to_str().unwrap().replace("dot-", ".");
        workbook.write(&name, fs::read(&path).unwrap());
    }
    workbook
}

#[test]
fn an_exercise_of_release_0_1_is_still_sound() {
    stored_with("0.1").run("verify").expect(0, &["3 attempts as stated", "1 of 1 sound"]);
}

#[test]
fn references_of_release_0_1_are_called_stale_where_a_peak_would_fail_a_fix() {
    let workbook = stored_with("0.1");
    let solution = workbook.read("solutions/25_kept_losses/src/main.rs");
    let with_a_peak = solution.replacen(
        "-> Result<()> {",
        "-> Result<()> { drop(kindling::Tensor::zeros(&[4 << 20], lab.device())?);",
        1,
    );
    workbook.write("class/a/kept_losses/src/main.rs", &with_a_peak);
    let check = "check 25 --source class/a/kept_losses";
    let stale = ["references of kept_losses are stale", "bless kept_losses"];
    workbook.run(check).expect(2, &stale);
    workbook.run("grade class/a").expect(2, &stale).expect(2, &["NOT MARKED"]);
    workbook.run("handout later").expect(0, &["from an earlier release", "bless kept_losses"]);
    // A leak is one by any accounting, and a pass is a pass.
    workbook.run("check 25").expect(1, &["grows"]);
    workbook.run("check 25 --solutions").expect(0, &[]);

    workbook.run("reset 25").expect(0, &[]);
    workbook.run("bless 25").expect(0, &[]);
    workbook.run(check).expect(1, &["peak_too_high"]);
}

#[test]
fn progress_and_backups_of_release_0_1_are_whole() {
    let workbook = stored_with("0.1");
    workbook.run("list").expect(0, &["✗ 25 kept_losses grows"]);
    workbook.run("hint 25").expect(0, &["Hint 3 of 3"]);
    assert!(workbook.read(".leaklings/progress.toml").contains("[exercises.lost_detach]"));

    workbook.write("exercises/25_kept_losses/src/main.rs", "// later");
    workbook.run("reset 25").expect(0, &["backups/kept_losses/002/src"]);
    assert_eq!(workbook.read(".leaklings/backups/kept_losses/001/src/main.rs"), "// earlier\n");
}

#[test]
fn a_handout_of_release_0_1_knows_its_own_files_and_its_settings() {
    let workbook = stored_with("0.1");
    workbook.write("rustfmt.toml", "# newer");
    workbook.write("handout/README.md", "my notes");
    workbook.run("handout handout").expect(0, &["kept as edited: README.md"]);
    assert_eq!(workbook.read("handout/rustfmt.toml"), "# newer");
    workbook.run("hint 25 --workbook handout").expect(0, &["Hint 1 of 2"]);
}

#[test]
fn a_twin_of_release_0_1_is_still_in_the_book() {
    let workbook = stored_with("0.1");
    workbook.run("book").expect(0, &[]);
    let page = workbook.read("book/src/generated/kept_losses.answer.md");
    for row in [
        "| growth a step | 4 B | 4 B | 0 B | 0 B |",
        "| peak | 30.2 KiB | 30 KiB | 30.1 KiB | 29.9 KiB |",
    ] {
        assert!(page.contains(row), "{page}");
    }
}

#[cfg(unix)]
#[test]
fn a_marking_that_release_0_1_began_is_finished() {
    let workbook = stored_with("0.1");
    let starter = workbook.read("exercises/25_kept_losses/reference/starter/main.rs");
    let solution = workbook.read("solutions/25_kept_losses/src/main.rs");
    let unmarked = format!("{solution}// TROUBLE");
    for (student, source) in [("a", starter), ("b", solution), ("c", unmarked)] {
        workbook.write(&format!("class/{student}/kept_losses/src/main.rs"), source);
    }
    let wrap = format!("sh {:?}", workbook.root.join("wrap.sh"));
    let grade = || {
        let arguments = ["grade", "class/a", "class/b", "class/c", "--wrap", &wrap];
        Output::of(&mut workbook.command(&arguments))
    };

    // A journal's name depends on the machine, so a marking that fails here has to supply it.
    workbook.write("wrap.sh", "grep -qs TROUBLE src/main.rs || exec \"$@\"; exit 1");
    grade().expect(2, &["NOT MARKED"]);
    let journal = files_in(&workbook.root.join(".leaklings/marking")).remove(0);
    fs::write(journal, workbook.read("marking/journal.jsonl")).unwrap();

    workbook.write("wrap.sh", "exec \"$@\"");
    let rows = ["a,0,0,1,kept_losses: grows: Memory grows 4 B a step", "b,1,1,1", "c,1,1,1"];
    grade().expect(0, &["seed 177757681", "Resuming: 2 of 3"]).expect(0, &rows);
}

#[test]
fn run_records_of_release_0_1_are_judged_and_explained() {
    let explained = |workbook: &Workbook, slug: &str| {
        // This program does nothing but leave the stored record behind.
        let record = folder_of("0.1").join(format!("records/{slug}.jsonl"));
        let program =
            format!("fn main() {{ std::fs::copy({record:?}, \"record.jsonl\").unwrap(); }}");
        workbook.write("stored/main.rs", program);
        workbook.run(&format!("why {slug} --source stored"))
    };
    explained(&stored_with("0.1"), "kept_losses").expect(
        0,
        &["grows 4 B a step", "24 tensors from mse_loss at src/main.rs:30", "kept in Vec → Tensor"],
    );
    let Some(workbook) = Workbook::with(&[4]) else { return };
    explained(&workbook, "model_churn").expect(
        0,
        &["ran out of memory in relu: 12.00 MiB requested", "12 MiB more was wanted by relu"],
    );
}

/// As when a grader that was installed later meets a workbook that is in use.
#[test]
fn the_grader_works_in_a_workbook_of_release_0_1() {
    let scratch = tempfile::tempdir().unwrap();
    let workbook = Workbook { root: scratch.path().join("workbook"), scratch };
    let archive = fs::File::open(folder_of("0.1").join("workbook.zip")).unwrap();
    zip::ZipArchive::new(archive).unwrap().extract(&workbook.root).unwrap();
    let run = |arguments: &str| {
        // That release's engine is built here once, and not for every run of the tests.
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release-0.1");
        let mut command = workbook.command(&Vec::from_iter(arguments.split(' ')));
        Output::of(command.env("CARGO_TARGET_DIR", target))
    };

    let verdicts = ["peak_too_high", "out_of_memory", "The host heap grows", "0 of 4 fixed"];
    run("check").expect(1, &verdicts);
    run("check --solutions").expect(0, &["4 of 4 fixed"]);
    run("why 2").expect(0, &["self.output = Some(output.clone());", "A cycle"]);
    run("why 4").expect(0, &["The device ran out of memory in", "model.forward(&data.readings)"]);
    run("why 16").expect(0, &["sources.insert("]);
    run("why 18").expect(0, &["Abundance → Sequential → Hooks → a closure → Rc"]);
    run("export 2 --out s.pickle").expect(0, &["s.pickle"]);

    let solution = workbook.read("solutions/02_stored_output/src/main.rs");
    workbook.write("class/a/stored_output/src/main.rs", solution);
    workbook.write(
        "class/a/model_churn/src/main.rs",
        workbook.read("exercises/04_model_churn/src/main.rs"),
    );
    run("grade class/a --only 2,4").expect(0, &["a,1,0,1,"]);
}

#[test]
fn an_exercise_of_release_0_2_is_still_sound_and_in_the_book() {
    let workbook = stored_with("0.2");
    workbook.run("verify").expect(0, &["3 attempts as stated", "1 of 1 sound"]);
    workbook.run("book").expect(0, &[]);
    let [question, steps] = ["md", "steps.answer.md"]
        .map(|ending| workbook.read(&format!("book/src/generated/kept_losses.{ending}")));
    assert!(question.contains("data-buggy-growth=\"512\"") && steps.contains("Step 2 is over"));
}

#[cfg(target_os = "linux")]
#[needs(pytorch)]
#[test]
fn the_pytorch_track_of_release_0_2_is_still_sound() {
    let workbook = stored_with("0.2");
    workbook.run("verify --track pytorch --timeout 120").expect(0, &["1 of 1 sound"]);
}

#[test]
fn progress_and_a_handout_of_release_0_2_are_whole() {
    let workbook = stored_with("0.2");
    workbook.run("list --track pytorch").expect(0, &["✗ 01 kept_losses grows"]);
    workbook.run("hint 1 --track pytorch").expect(0, &["Hint 2 of 3"]);
    // This handout was interrupted after it had written its rustfmt.toml.
    workbook.write("rustfmt.toml", "# newer");
    workbook.write("handout/README.md", "my notes");
    workbook.run("handout handout").expect(0, &["kept as edited: README.md"]);
    assert_eq!(workbook.read("handout/rustfmt.toml"), "# newer");
}

#[test]
fn an_exam_of_release_0_2_is_marked_and_its_case_draws_the_same_paper() {
    let workbook = stored_with("0.2");
    let paths = files_in(&workbook.root.join("exam/key/s1/src"));
    let key = || Vec::from_iter(paths.iter().map(|path| fs::read(path).unwrap()));
    let stored = key();
    for (path, bytes) in paths.iter().zip(&stored) {
        workbook.write(&format!("class/s1/src/{}", path.file_name().unwrap().display()), bytes);
    }
    workbook.run("grade class/s1 --exam exam").expect(0, &["s1,10,10,10"]);

    fs::remove_dir_all(workbook.root.join("exam/key")).unwrap();
    workbook.write("roster.csv", "id\ns1");
    workbook.run("exam roster.csv --out exam").expect(0, &["1 written"]);
    assert!(key() == stored);
}

#[test]
fn a_run_record_of_release_0_2_is_judged_and_explained() {
    let workbook = stored_with("0.2");
    let record = folder_of("0.2").join("records/kept_losses.jsonl");
    let program = format!("fn main() {{ std::fs::copy({record:?}, \"record.jsonl\").unwrap(); }}");
    workbook.write("stored/main.rs", program);
    let words = ["grows 4 B a step", "24 tensors from mse_loss", "kept in Vec → Tensor"];
    workbook.run("why kept_losses --source stored").expect(0, &words);
}
