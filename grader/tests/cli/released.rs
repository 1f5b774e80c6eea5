//! What users stored with each release. Nothing in `tests/released/` may ever be edited: if one of
//! these fails, the grader or the engine has broken a promise.

use crate::workbook::{Workbook, files_in};
use std::fs;
use std::path::Path;

/// Today's workbook, with only the files of this release as its course.
fn stored_with(release: &str) -> Workbook {
    let workbook = Workbook::with(&[u32::MAX]);
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(release);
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
