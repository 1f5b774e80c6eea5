//! `new`, `bless`, `verify`, `book` and `gradescope`.

use crate::workbook::{MAIN, SOLUTION, Workbook};
use std::fs;

#[test]
fn a_new_exercise_is_sound_as_it_is_and_in_the_book() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.run("new kept-masks").expect(0, &["02 kept_masks", "recorded"]);
    workbook.run("bless kept_masks").expect(0, &["unchanged"]);
    workbook.run("verify kept_masks").expect(0, &["3 attempts as stated"]);
    assert!(workbook.read("book/src/SUMMARY.md").contains("(exercises/kept_masks.md)"));
    for slug in ["kept_masks", "../up", "Big", "9lives", "fn", "serde", "total", "x_solution"] {
        workbook.run(&format!("new {slug}")).expect(2, &["slug"]);
    }

    workbook.run("book --check").expect(0, &[]);
    workbook.rename("exercises/02_kept_masks", "exercises/00_kept_masks");
    workbook.run("book --check").expect(1, &["stale: book/src/SUMMARY.md"]);
    workbook.run("book").expect(0, &[]);
    workbook.edit("book/src/generated/kept_masks.svg", "polyline", "polygon");
    workbook.run("book --check").expect(1, &["stale: book/src/generated/kept_masks.svg"]);
}

#[test]
fn bless_refuses_what_is_unfit_and_shows_what_changed() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let (starter, solution) = (workbook.read(MAIN), workbook.read(SOLUTION));
    let in_loop = |code: &str| solution.replace("if step == 1", &format!("{code} if step == 1"));
    let sized_by =
        |size: &str| in_loop(&format!("Tensor::zeros(&[1_000_000 + {size}], lab.device())?;"));
    let with_list = in_loop("kept.push(loss.detach());")
        .replace("    for step", "let mut kept = Vec::new(); for step");
    let unfit = [
        (solution.clone(), solution.clone(), "starter already passes"),
        (starter.clone(), with_list, "solution leaks: it grows 4 B a step"),
        (
            starter.clone(),
            workbook.solution_with("std::mem::forget(response);"),
            "solution leaks: it leaves 256 B",
        ),
        (
            starter.clone(),
            sized_by("std::process::id() as usize % 100_000"),
            "differs between repeats",
        ),
        (starter.clone(), sized_by("lab.rng(\"size\").below(1000)"), "depends on the seed"),
        (starter.replace("3e-3", "4e-3"), solution.clone(), "for its memory alone"),
        ("fn main( {}".to_owned(), solution.clone(), "unclosed delimiter"),
    ];
    let snapshot = workbook.read("exercises/01_lost_detach/reference/fixed.snap");
    for (starter, solution, reason) in unfit {
        workbook.write(MAIN, starter);
        workbook.write(SOLUTION, solution);
        workbook.run("bless 1").expect(1, &["refused", reason]);
        assert_eq!(workbook.read("exercises/01_lost_detach/reference/fixed.snap"), snapshot);
    }

    workbook.write(MAIN, starter.replace("256", "128"));
    workbook.write(SOLUTION, solution.replace("256", "128"));
    // An attempt whose text is only in the new starter is not held against the old one.
    let attempts = "solutions/01_lost_detach/attempts.toml";
    let for_the_new =
        "[[attempt]]\nname = 'a'\nverdict = 'grows'\nedit = [{ find = '128', replace = '2 * 64' }]";
    workbook.write(attempts, format!("format = 1\n{for_the_new}"));
    workbook
        .run("verify 1")
        .expect(1, &["no attempt was tried", "fixed.snap is not what", "results.toml is not what"]);
    workbook
        .run("bless 1")
        .expect(0, &["fixed.snap is changed", "results.toml is changed", "the old one is kept in"]);
    workbook.run("verify 1 --no-attempts").expect(0, &[]);
}

#[test]
fn verify_finds_wrong_attempts_and_missing_parts() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let attempts = "solutions/01_lost_detach/attempts.toml";
    let attempt = "format = 1\r\n[[attempt]]\r\nname = \"nothing\"\r\nverdict = \"fixed\"\r\nedit = [{ find = \"3e-3\", replace = \"0.003\" }]";
    workbook.write(attempts, attempt);
    fs::remove_file(workbook.root.join("book/src/exercises/lost_detach.md")).unwrap();
    workbook.edit("exercises/01_lost_detach/exercise.toml", "    \"Something made", "#");
    workbook.run("verify").expect(
        1,
        &["\"nothing\" should be fixed, but is grows", "lost_detach.md is missing", "three hints"],
    );
    for (from, to, words) in [
        ("3e-3", "absent", ["line 5", "0 times"]),
        ("fixed", "fine", ["line 4", "`grows`"]),
        ("verdict", "verdikt", ["line 4", "verdikt"]),
    ] {
        workbook.write(attempts, attempt.replace(from, to));
        workbook.run("verify").expect(2, &[attempts, words[0], words[1]]);
    }
}

#[test]
fn another_program_reads_the_gradescope_zip_whole() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.write("solutions/01_lost_detach/src/naïve.rs", "");
    workbook.run("gradescope 1").expect(0, &["autograder.zip, with 1 exercise"]);
    let file = fs::File::open(workbook.root.join("autograder.zip")).unwrap();
    let mut archive = zip::ZipArchive::new(file).unwrap();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).unwrap();
        // Reading to the end checks the checksum.
        let text = std::io::read_to_string(&mut entry).unwrap();
        let name = entry.name();
        let original =
            name.strip_prefix("workbook/").map_or(format!("grader/templates/{name}"), String::from);
        let is_script = name.ends_with("setup.sh") || name.ends_with("run_autograder");
        let mode = if is_script { 0o100755 } else { 0o100644 };
        // These two list the packages, and the zip has fewer.
        if !["Cargo.lock", "Cargo.toml"].contains(&original.as_str()) {
            let track = if name.starts_with("workbook/") { "@TRACK@" } else { "rust" };
            assert!(text == workbook.read(&original).replace("@TRACK@", track), "{original}");
        }
        assert_eq!(entry.unix_mode(), Some(mode), "{original}");
    }
    let has = |part: &str| archive.file_names().any(|name| name.contains(part));
    let parts = ["setup.sh", "run_autograder", "naïve.rs", "backend/Cargo.toml", "stored_output"];
    assert_eq!(parts.map(has), [true, true, true, true, false]);
}

#[test]
fn verify_finds_the_templates_prose_on_a_program_of_ones_own() {
    let workbook = Workbook::keeping(|_| false);
    workbook.run("new mine").expect(0, &[]);
    workbook.run("verify --no-attempts").expect(0, &["still the exercise that `new` wrote"]);
    for parent in ["exercises", "solutions"] {
        workbook.edit(&format!("{parent}/01_mine/src/main.rs"), "fn main", "// Mine.\nfn main");
    }
    workbook.run("bless").expect(0, &[]);
    workbook.run("verify --no-attempts").expect(1, &["still describe", "the explanation"]);
}

#[test]
fn the_book_follows_the_repositorys_address() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let mut manifest: toml_edit::DocumentMut = workbook.read("Cargo.toml").parse().unwrap();
    manifest["workspace"]["package"]["repository"] =
        toml_edit::value("https://example.org/a course");
    workbook.write("Cargo.toml", manifest.to_string());
    workbook.run("book").expect(0, &[]);
    let commands = workbook.read("book/src/generated/_repository.md");
    assert!(commands.contains("pip install 'git+https://example.org/a course'\n"), "{commands}");
    assert!(commands.contains("--git 'https://example.org/a course' grader\n"), "{commands}");
}
