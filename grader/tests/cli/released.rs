//! What users stored with each release. Nothing in `tests/released/` may ever be edited: if one of
//! these fails, the grader or the engine has broken a promise.

use crate::workbook::{Workbook, files_in};
#[cfg(target_os = "linux")]
use needs::needs;
use std::fs;
use std::path::{Path, PathBuf};

fn folder_of(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(release)
}

/// Today's workbook, with only the files of this release as its course, as after a `git pull`.
pub fn stored_with(release: &str) -> Workbook {
    let workbook = Workbook::keeping(|_| false);
    let stored = folder_of(release);
    for path in files_in(&stored).into_iter().filter(|path| !path.ends_with("workbook.zip")) {
        // Hidden files are stored without their dot, or copies of the workbook would leave them out.
        let name = path.strip_prefix(&stored).unwrap().to_str().unwrap().replace("dot-", ".");
        workbook.write(&name, fs::read(&path).unwrap());
    }
    workbook
}

/// A workbook that was used with this release's own grader, cut down to a few files of each kind.
///
/// It has the instructor's `kept_masks`, a solved `lost_detach` with a backup, progress, and a
/// `handout/`. That of 0.2 has both tracks, a case, a drawn exercise, and an exam with its marks.
pub fn workbook_of(release: &str) -> Workbook {
    let archive = fs::File::open(folder_of(release).join("workbook.zip")).unwrap();
    Workbook::made_by(|root| zip::ZipArchive::new(archive).unwrap().extract(root).unwrap())
}

#[test]
fn an_exercise_of_release_0_1_gets_no_verdict_until_it_is_renewed_with_its_twin_and_its_progress() {
    let workbook = stored_with("0.1");
    for command in ["check 25", "list", "verify", "handout later"] {
        workbook
            .run(command)
            .expect(2, &["references of kept_losses are from an earlier", "-- upgrade`"]);
    }
    workbook.run("upgrade").expect(0, &["25 kept_losses (Rust): references renewed"]);
    workbook.run("verify").expect(0, &["3 attempts as stated", "1 of 1 sound"]);

    let page = workbook.read("book/src/generated/kept_losses.answer.md");
    for part in ["25_kept_losses/twin.py}}", "| growth a step | 4 B | 4 B | 0 B | 0 B |"] {
        assert!(page.contains(part), "{page}");
    }
    workbook.run("list").expect(0, &["✗ 25 kept_losses grows"]);
    workbook.run("hint 25").expect(0, &["Hint 3 of 3"]);
    assert!(workbook.read(".leaklings/progress.toml").contains("[exercises.lost_detach]"));

    workbook.write("exercises/25_kept_losses/src/main.rs", "// later");
    workbook.run("reset 25").expect(0, &["backups/kept_losses/002/src"]);
    assert_eq!(workbook.read(".leaklings/backups/kept_losses/001/src/main.rs"), "// earlier\n");

    workbook.write("rustfmt.toml", "# newer");
    workbook.write("handout/README.md", "my notes");
    workbook.run("handout handout").expect(0, &["kept as edited: README.md"]);
    assert_eq!(workbook.read("handout/rustfmt.toml"), "# newer");
    workbook.run("hint 25 --workbook handout").expect(0, &["Hint 1 of 2"]);
}

#[test]
fn an_exercise_of_release_0_2_is_still_sound_and_in_the_book() {
    let workbook = stored_with("0.2");
    workbook.run("verify").expect(0, &["3 attempts as stated", "no costs.toml", "1 of 1 sound"]);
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
    // Its papers have no points for one fault of the two.
    crate::cases::hand_in_half(&workbook, "s1", 0, "half/s1");
    workbook.run("grade half/s1 --exam exam").expect(0, &["s1,0,0,10"]);

    fs::remove_dir_all(workbook.root.join("exam/key")).unwrap();
    workbook.write("roster.csv", "id\ns1");
    workbook.run("exam roster.csv --out exam").expect(0, &["1 written"]);
    assert!(key() == stored);
}

#[test]
fn exercises_and_progress_of_release_0_3_keep_their_costs_and_their_ranks() {
    let workbook = stored_with("0.3");
    workbook.run("list").expect(0, &["✗ 01 kept_losses grows"]);
    workbook.run("hint 1").expect(0, &["Hint 2 of 3"]);
    let verified = workbook.run("verify").expect(0, &["3 attempts as stated", "2 of 2 sound"]);
    assert!(!verified.stdout.contains("no costs.toml"));
}

#[cfg(target_os = "linux")]
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_pytorch_ranks_of_release_0_3_are_still_sound() {
    let workbook = stored_with("0.3");
    workbook.run("verify --track pytorch --timeout 120").expect(0, &["1 of 1 sound"]);
}

#[test]
fn an_exam_of_release_0_3_has_points_for_each_fault_and_is_dealt_the_same_paper() {
    let workbook = stored_with("0.3");
    crate::cases::hand_in_half(&workbook, "s1", 0, "half/s1");
    workbook.run("grade half/s1 --exam exam").expect(0, &["s1,5,5,10"]);

    let paths = files_in(&workbook.root.join("exam/key/s1/reference/starter"));
    let paper = || Vec::from_iter(paths.iter().map(|path| fs::read(path).unwrap()));
    let stored = paper();
    fs::remove_dir_all(workbook.root.join("exam/key")).unwrap();
    workbook.write("roster.csv", "id\ns1");
    workbook.run("exam roster.csv --out exam").expect(0, &["1 written"]);
    assert!(paper() == stored);
}
