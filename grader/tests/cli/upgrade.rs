//! `upgrade`, and `update` across releases, on workbooks that the earlier releases really wrote.

use crate::released::{stored_with, workbook_of};
use crate::stock;
use crate::workbook::{MAIN, Output, SOLUTION, Workbook, files_in};
use files::Tree;
use std::fs;
use std::process::Command;

const BACKUP: &str = ".leaklings/backups/upgrade/001";
const TOOLING: [&str; 4] = ["crates/", "grader/", "python/", "pytorch/"];

/// The files whose names start in one of these ways. Builds and locks are nobody's data.
fn contents(workbook: &Workbook, starts: &[&str]) -> Tree {
    let mut tree = Tree::new();
    files::walk(&workbook.root, files::Links::Keep, |entry| {
        if entry.name == "target"
            || entry.relative.starts_with(".leaklings/") && entry.name.ends_with("lock")
        {
            return Ok(files::Step::Skip);
        }
        if !entry.is_folder && starts.iter().any(|start| entry.relative.starts_with(start)) {
            tree.insert(entry.relative, fs::read(entry.path)?);
        }
        Ok(files::Step::Enter)
    })
    .unwrap();
    tree
}

#[track_caller]
fn assert_same(a: &Tree, b: &Tree) {
    let differing =
        Vec::from_iter(a.keys().chain(b.keys()).filter(|name| a.get(*name) != b.get(*name)));
    assert!(differing.is_empty(), "{differing:#?}");
}

/// Cargo can read every package, and the lock file lists just those.
#[track_caller]
fn assert_cargo_accepts(workbook: &Workbook, folder: &str, package: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--locked", "--offline", "-p", package]);
    Output::of(cargo.current_dir(workbook.root.join(folder))).expect(0, &["kindling"]);
}

fn has_the_stock_exercises() -> bool {
    [1, 2, 3, 4, 25].into_iter().chain(35..=42).all(stock::has)
}

#[test]
fn a_workbook_of_release_0_2_gets_this_releases_tools_and_keeps_all_that_was_stored() {
    if !has_the_stock_exercises() {
        return;
    }
    let workbook = workbook_of("0.2");
    for command in ["", "check 1", "list", "why 1", "bless", "doctor", "grade class/s1 --exam exam"]
    {
        let refusal = workbook.run(command).expect(2, &["is of release 0.2", " upgrade`"]);
        assert!(refusal.stdout.is_empty() && !refusal.stderr.contains("cargo run"));
    }
    let own = [
        "exercises/",
        "solutions/",
        "cases/",
        "exam/",
        "handout/",
        ".leaklings/backups/lost",
        ".leaklings/progress",
    ];
    let before = contents(&workbook, &own);
    workbook.write("crates/fileguard/.DS_Store", "in a crate that is gone");
    let old_tools = contents(&workbook, &TOOLING);

    workbook.run("upgrade").expect(0, &["From release 0.2 to", BACKUP, "is up to date"]);
    // The new exercises come after the owner's, the stock one gains its costs, and nothing else changes.
    let mut after = contents(&workbook, &own);
    for number in 35..=42 {
        let slug = &stock::folder_of(number)[3..];
        assert!(after.contains_key(&format!("exercises/{}_{slug}/exercise.toml", number + 2)));
        after.retain(|name, _| !name.contains(&format!("/{}_{slug}/", number + 2)));
    }
    for folder in ["reference", "reference/pytorch"] {
        assert!(after.remove(&format!("exercises/01_lost_detach/{folder}/costs.toml")).is_some());
    }
    assert_same(&after, &before);
    let tools = contents(&workbook, &TOOLING);
    assert_same(&tools, &contents(&Workbook::whole(), &TOOLING));
    for (name, old) in old_tools.iter().filter(|(name, old)| tools.get(*name) != Some(old)) {
        assert!(fs::read(workbook.root.join(BACKUP).join(name)).unwrap() == *old, "{name}");
    }
    assert_cargo_accepts(&workbook, ".", "mystery_7");

    let everything = contents(&workbook, &[""]);
    workbook.run("upgrade").expect(0, &["nothing to do"]);
    assert_same(&contents(&workbook, &[""]), &everything);

    workbook.run("list").expect(0, &["✓ 01 lost_detach fixed", "✗ 35 kept_masks grows"]);
    workbook.run("list --track pytorch").expect(0, &["✓ 01 lost_detach fixed"]);
    workbook.run("hint kept_masks").expect(0, &["Hint 2 of 3"]);
    workbook.run("verify mystery_7 --no-attempts").expect(0, &["1 of 1 sound"]);
    let marks = workbook.run("grade class/s1 class/s2 --exam exam --seed 5").expect(0, &[]);
    assert_eq!(marks.stdout, workbook.read("marks.csv"));
}

#[test]
fn a_workbook_of_release_0_1_keeps_its_owners_changes_and_gets_new_references() {
    if !has_the_stock_exercises() {
        return;
    }
    let workbook = workbook_of("0.1");
    // `bless` would take this for the starter.
    let own_work = "exercises/25_kept_masks/src/main.rs";
    workbook.write(own_work, workbook.read("solutions/25_kept_masks/src/main.rs"));
    for parent in ["exercises", "solutions"] {
        workbook.rename(&format!("{parent}/04_model_churn"), &format!("{parent}/09_model_churn"));
        fs::remove_dir_all(workbook.root.join(parent).join("03_lingering_scheduler")).unwrap();
    }
    // This release gives the exercise another capacity, which the edit must not hold back.
    workbook.edit("exercises/09_model_churn/exercise.toml", "points = 1", "points = 7");
    workbook.edit("solutions/02_stored_output/src/main.rs", "fn main", "// ours\nfn main");
    workbook.edit("book/src/exercises/lost_detach.md", "A small network", "Our network");
    workbook.edit("book/src/SUMMARY.md", "# Reference\n", "# Reference\n\n- [Ours](ours.md)");
    workbook.edit("book/src/introduction.md", "\n", "\r\n");
    workbook.edit("crates/lab/src/lib.rs", "\nmod ", "\n// ours\nmod ");
    workbook.write("book/src/ours.md", "# Ours");
    let own = [
        MAIN,
        own_work,
        "exercises/25_kept_masks/reference/starter/",
        "solutions/02_stored_output/",
        "solutions/01_lost_detach/twin",
        "book/src/exercises/lost_detach.md",
        "book/src/ours.md",
        ".leaklings/backups/lost_detach/",
    ];
    let before = contents(&workbook, &own);
    let old_results = workbook.read("exercises/25_kept_masks/reference/results.toml");

    workbook.run("upgrade").expect(
        0,
        &[
            "02 stored_output (Rust): references renewed",
            "25 kept_masks (Rust): references renewed",
            "new: 26_large_vocabulary, 27_long_context",
            "kept as you changed it: book/src/exercises/lost_detach.md",
            "you had changed it: crates/lab/src/lib.rs",
        ],
    );
    assert_same(&contents(&workbook, &own), &before);
    assert!(workbook.read(&format!("{BACKUP}/crates/lab/src/lib.rs")).contains("// ours"));
    assert_eq!(
        workbook.read(&format!("{BACKUP}/exercises/25_kept_masks/reference/results.toml")),
        old_results
    );
    let today = Workbook::whole();
    let replaced =
        [&TOOLING[..], &["book/src/introduction.md", "book/book.toml", "book/leaklings.css"]]
            .concat();
    assert_same(&contents(&workbook, &replaced), &contents(&today, &replaced));
    assert_cargo_accepts(&workbook, ".", "kept_masks");

    let listed = workbook.run("list").expect(0, &["✓ 01 lost_detach fixed", "09 model_churn"]);
    let summary = workbook.read("book/src/SUMMARY.md");
    assert!(!listed.stdout.contains("lingering") && !summary.contains("lingering"));
    for line in
        ["[Ours](ours.md)", "(pytorch-track.md)", "# Making it fit\n\n- [", "[25 A slow creep]"]
    {
        assert!(summary.contains(line), "{summary}");
    }
    let manifest = workbook.read("exercises/09_model_churn/exercise.toml");
    for part in ["points = 7", "devices = [\"42 MiB\"]", "[pytorch]"] {
        assert!(manifest.contains(part), "{manifest}");
    }
    workbook.run("verify model_churn --no-attempts").expect(0, &["1 of 1 sound"]);
    workbook.run("check 25").expect(0, &["kept_masks", "✓ fixed"]);
}

#[test]
fn the_owners_packages_still_build_beside_the_new_crates() {
    let workbook = workbook_of("0.2");
    workbook.edit("Cargo.toml", "\"grader\",", "\"grader\", \"ours\",");
    workbook.edit(
        "Cargo.toml",
        "[workspace.dependencies]",
        "[workspace.dependencies]\nours.path = 'ours'",
    );
    workbook.write("ours/Cargo.toml", "[package]\nname = 'ours'\nedition = '2024'");
    workbook.write("ours/src/lib.rs", "");
    let address = "repository = 'https://example.org/ours'";
    workbook.edit("Cargo.toml", "publish = false", &format!("publish = false\n{address}"));
    for parent in ["exercises", "solutions"] {
        let manifest = format!("{parent}/35_kept_masks/Cargo.toml");
        workbook.edit(&manifest, "kept_masks", "analysis");
        workbook.edit(&manifest, "[dependencies]", "[dependencies]\nours.workspace = true");
        workbook.rename(&format!("{parent}/35_kept_masks"), &format!("{parent}/35_analysis"));
    }
    workbook.run("upgrade").expect(0, &["the package of analysis is now analysis_exercise"]);
    assert_cargo_accepts(&workbook, ".", "analysis_exercise");
    assert!(workbook.read("Cargo.toml").contains(address));
}

#[test]
fn an_upgrade_that_is_killed_again_and_again_ends_as_one_that_is_not() {
    let whole = workbook_of("0.1");
    whole.run("upgrade").expect(0, &[]);

    let workbook = workbook_of("0.1");
    // An upgrade needs this lock for its last steps, so it cannot end before it is killed.
    let lock = files::lock(&workbook.root.join(".leaklings/lock")).unwrap();
    for sign in [
        ".leaklings/upgrade/journal.toml",
        &format!("{BACKUP}/grader"),
        "crates/kindling",
        "grader/src/upgrade",
        &format!("{BACKUP}/Cargo.toml"),
        &format!("{BACKUP}/exercises/25_kept_masks/reference/buggy.snap"),
    ] {
        let mut upgrade = workbook.command(&["upgrade"]);
        let mut upgrade = upgrade.stderr(std::process::Stdio::null()).spawn().unwrap();
        while !workbook.root.join(sign).exists() {
            assert!(upgrade.try_wait().unwrap().is_none(), "it ended before {sign}");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        upgrade.kill().unwrap();
        upgrade.wait().unwrap();
        workbook.run("check 1").expect(2, &["is not finished", " upgrade`"]);
    }
    drop(lock);
    workbook.run("upgrade").expect(0, &["was interrupted", "From release 0.1", "is up to date"]);
    workbook.run("list").expect(0, &["✓ 01 lost_detach fixed", "✗ 25 kept_masks grows"]);

    // The host heap in these references depends on the run, and the progress has a digest of them.
    let [whole, killed] = [whole, workbook].map(|workbook| {
        let mut tree = contents(&workbook, &[""]);
        tree.remove("exercises/25_kept_masks/reference/results.toml");
        tree.remove(".leaklings/progress.toml");
        tree.retain(|name, _| !name.contains(files::PARTIAL));
        tree
    });
    assert_same(&killed, &whole);
}

#[test]
fn an_exercise_that_cannot_be_renewed_keeps_its_references_until_it_is_mended() {
    let workbook = stored_with("0.1");
    let folder = "exercises/25_kept_losses";
    let [manifest, solution] =
        [&format!("{folder}/exercise.toml"), "solutions/25_kept_losses/src/main.rs"];
    let references = || contents(&workbook, &[&format!("{folder}/reference/")]);
    let before = references();

    let fitting = workbook.read(manifest);
    workbook.write(manifest, format!("budget = '1 KiB'\n{fitting}"));
    workbook.run("upgrade").expect(1, &["kept_losses (Rust): not renewed", "raise `budget`"]);
    workbook.write(manifest, fitting);
    workbook.edit(solution, "    lab.report(", "    lab.device().self_test()?;\n    lab.report(");
    workbook.run("upgrade").expect(1, &["does not compile", "self_test"]);
    assert_same(&references(), &before);
    workbook.run("check 25").expect(2, &["from an earlier release"]);

    // Release 0.1 let an exercise report what no seed changes.
    workbook.edit(solution, "lab.device().self_test()?;", "lab.report(\"count\", 3.0);");
    let starter = format!("{folder}/reference/starter/main.rs");
    workbook.edit(&starter, "    lab.report(", "    lab.report(\"count\", 3.0);\n    lab.report(");
    workbook
        .run("upgrade")
        .expect(0, &["references renewed", "`count` barely depends on the seed"]);
    workbook.run("check 25 --solutions").expect(0, &["✓ fixed"]);
}

#[test]
fn without_pytorch_only_that_track_waits() {
    let workbook = stored_with("0.2");
    fs::remove_file(workbook.root.join("exercises/01_kept_losses/reference/pytorch/evidence.toml"))
        .unwrap();
    workbook.run("upgrade --python nowhere").expect(1, &["kept_losses (PyTorch): not renewed"]);
    workbook.run("list --track pytorch").expect(2, &["from an earlier release"]);
    workbook.run("list").expect(0, &["01 kept_losses"]);
}

#[test]
fn a_workbook_of_a_newer_release_is_left_as_it_is() {
    let workbook = workbook_of("0.2");
    workbook.edit("Cargo.toml", "version = \"0.2.0\"", "version = \"99.0.0\"");
    let before = contents(&workbook, &[""]);
    for command in ["upgrade", "check 1"] {
        workbook.run(command).expect(2, &["release 99.0, which is newer than this grader"]);
    }
    assert_same(&contents(&workbook, &[""]), &before);
}

#[test]
fn an_earlier_releases_handout_is_brought_up_by_update_and_never_gets_solutions() {
    let Some(instructors) = Workbook::with(&[1, 2]) else { return };
    instructors.run("handout new").expect(0, &[]);
    let new = instructors.root.join("new");
    let new_tools = contents(&instructors, &["new/crates/", "new/grader/", "new/pytorch/"]);

    for (release, has_its_ledger) in [("0.1", true), ("0.2", true), ("0.1", false)] {
        let workbook = workbook_of(release);
        workbook.rename("handout", "new");
        workbook.write(&format!("new/{MAIN}"), workbook.read(SOLUTION));
        workbook.edit("new/Cargo.toml", "[workspace]", "# mine\n[workspace]");
        if !has_its_ledger {
            fs::remove_file(workbook.root.join("new/.handout.toml")).unwrap();
        }
        let before = contents(&workbook, &["new/"]);
        for command in ["upgrade", "check 1"] {
            let words = ["students' copy", "update NEW_HANDOUT --workbook"];
            workbook.run(&format!("{command} --workbook new")).expect(2, &words);
        }
        assert_same(&contents(&workbook, &["new/"]), &before);

        let mut update = workbook.command(&["update", new.to_str().unwrap(), "--workbook", "new"]);
        let updated =
            Output::of(&mut update).expect(0, &["kept as yours: exercises/01_lost_detach/src/"]);
        // The handout of 0.1 has an exercise that the new one does not repeat.
        assert_eq!(updated.stderr.contains("references of model_churn"), release == "0.1");
        assert!(workbook.read("new/.leaklings/backups/update/001/Cargo.toml").contains("# mine"));
        assert_same(
            &contents(&workbook, &["new/crates/", "new/grader/", "new/pytorch/"]),
            &new_tools,
        );
        workbook.run("check 1 --workbook new").expect(0, &["✓ fixed"]);
    }

    let earlier = workbook_of("0.2");
    let handout = earlier.root.join("handout");
    let mut back = instructors.command(&["update", handout.to_str().unwrap(), "--workbook", "new"]);
    Output::of(&mut back).expect(2, &["is of a newer release"]);
}

/// A student has that grader, so what it leaves behind never reaches them.
#[test]
fn a_handout_builds_from_what_the_update_of_release_0_2_copies() {
    const COPIED: &str = "Cargo.toml Cargo.lock README.md LICENSE-APACHE LICENSE-MIT rustfmt.toml rust-analyzer.toml \
        pyproject.toml .gitignore .gitattributes .vscode .devcontainer .ci .github crates grader exercises solutions cases book pytorch scripts";
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.run("handout new").expect(0, &[]);
    for path in files::entries(&workbook.root.join("new")).unwrap() {
        let name = files::name_of(&path);
        let is_copied = COPIED.split_whitespace().any(|top| top == name);
        assert!(is_copied || name.ends_with(".md") || name == ".handout.toml", "{name}");
    }

    // It leaves the folders of the files that it removes.
    fs::create_dir_all(workbook.root.join("new/crates/fileguard/src")).unwrap();
    assert_cargo_accepts(&workbook, "new", "lost_detach");

    let mut included = 0;
    for path in files_in(&workbook.root.join("new"))
        .iter()
        .filter(|it| it.extension() == Some("rs".as_ref()))
    {
        let package = path.ancestors().find(|folder| folder.join("Cargo.toml").exists()).unwrap();
        let source = fs::read_to_string(path).unwrap();
        for name in
            source.split('"').filter(|text| text.contains("../") && text.contains("/python/"))
        {
            let name = name.replace("$CARGO_MANIFEST_DIR", package.to_str().unwrap());
            assert!(path.with_file_name("").join(&name).exists(), "{path:?} includes {name}");
            included += 1;
        }
    }
    assert!(included > 0);
}
