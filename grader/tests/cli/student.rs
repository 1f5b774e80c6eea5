//! `list`, `hint`, `solution`, `reset`, and the progress behind them.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook};
use std::fs;

const PROGRESS: &str = ".leaklings/progress.toml";

fn statuses(workbook: &Workbook) -> String {
    let list = workbook.run("list --json").json();
    list["exercises"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["status"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn progress_follows_the_slug_and_never_claims_a_changed_source() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.run("check 1 --solutions").expect(0, &[]);
    assert_eq!(statuses(&workbook), "not_run not_run");
    workbook.write(MAIN, workbook.read(SOLUTION));
    workbook.run("check");
    assert_eq!(statuses(&workbook), "fixed grows");

    workbook.edit(MAIN, ".detach()", "");
    assert_eq!(statuses(&workbook), "changed grows");
    workbook.write(MAIN, workbook.read(SOLUTION));
    workbook.write("exercises/01_lost_detach/src/.main.rs.swp", "an editor's");
    workbook.rename("exercises/01_lost_detach", "exercises/30_lost_detach");
    assert_eq!(statuses(&workbook), "grows fixed");
    workbook
        .run("list")
        .expect(0, &["Four curves", "✓ 30 lost_detach", "1 of 2 fixed", "check stored_output"]);
}

#[test]
fn each_call_gives_one_more_hint_also_from_many_graders_at_once() {
    let Some(workbook) = Workbook::with(&[1, 2, 3]) else { return };
    assert!(!workbook.run("hint 1").expect(0, &["Hint 1 of 3"]).stdout.contains("Hint 2"));
    std::thread::scope(|scope| {
        for arguments in ["hint 2", "hint 3", "check 1", "check 1", "check 2"] {
            scope.spawn(|| assert!(workbook.run(arguments).code < 2));
        }
    });
    assert_eq!(statuses(&workbook), "grows grows not_run");
    for number in 1..=3 {
        assert!(
            !workbook
                .run(&format!("hint {number}"))
                .expect(0, &["Hint 2 of 3"])
                .stdout
                .contains("Hint 3")
        );
    }
    workbook.run("hint 1");
    workbook.run("hint 1").expect(0, &["Hint 3 of 3", "solution lost_detach"]);
}

#[test]
fn the_solution_is_a_coloured_diff_with_its_reason() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook
        .run("solution 1")
        .expect(0, &["- worn_total = worn_total.add(&worn_error)?;", "Why it works"]);
    Output::of(workbook.command(&["solution", "1"]).env("CLICOLOR_FORCE", "1"))
        .expect(0, &["\x1b[32m+ worn_total"]);
    workbook.run("completions zsh").expect(0, &["#compdef grader", "handout"]);
}

#[test]
fn reset_keeps_every_earlier_version() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let starter = workbook.read(MAIN);
    for version in ["001", "002"] {
        workbook.write(MAIN, format!("// version {version}\r\n"));
        workbook.write("exercises/01_lost_detach/src/more/notes.rs", version);
        workbook
            .run("reset 1")
            .expect(0, &[&format!(".leaklings/backups/lost_detach/{version}/src")]);
        assert!(
            workbook.read(MAIN) == starter
                && !workbook.root.join("exercises/01_lost_detach/src/more").exists()
        );
    }
    workbook.run("reset 1").expect(0, &["the starter already"]);
    assert_eq!(
        workbook.read(".leaklings/backups/lost_detach/001/src/main.rs"),
        "// version 001\r\n"
    );
    assert_eq!(workbook.read(".leaklings/backups/lost_detach/002/src/more/notes.rs"), "002");
    assert!(workbook.read(".gitignore").contains(".leaklings"));
}

#[test]
fn where_nothing_can_be_saved_no_work_is_lost() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(MAIN, workbook.read(SOLUTION));
    // A file in the folder's place stops even root from writing there.
    workbook.write(".leaklings", "");
    workbook.run("reset 1").expect(2, &["could not be backed up, so it was left as it is"]);
    workbook.run("check 1").expect(0, &["✓ fixed", "progress was not saved"]);
}

#[test]
fn damaged_progress_is_put_aside_and_newer_progress_left_alone() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(PROGRESS, b"format = 1\n[exercises\0\xff");
    workbook.run("check 1").expect(1, &["damaged", "grows"]);
    assert_eq!(statuses(&workbook), "grows");
    assert!(
        fs::read(workbook.root.join(".leaklings/progress.damaged-1.toml"))
            .unwrap()
            .ends_with(b"\xff")
    );

    workbook.write(PROGRESS, "format = 2\n");
    workbook.run("hint 1").expect(2, &["progress.toml", "newer"]);
    assert_eq!(workbook.read(PROGRESS), "format = 2\n");
}
