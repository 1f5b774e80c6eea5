//! `handout`, `update` and `init`.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook, files_in, zipped};
use std::fs;

#[test]
fn a_handout_has_no_answers_and_grades_alone() {
    let Some(workbook) = Workbook::with(&[1, 2, 3]) else { return };
    workbook.write(MAIN, workbook.read(SOLUTION));
    workbook.edit("Cargo.toml", ", \"solutions/*\"]", ",\n    'solutions/*', # ours\n]");
    workbook
        .run("handout out 1 2 --no-explicit-hints")
        .expect(0, &["2 exercises", "is not the starter that students get"]);
    workbook.run("handout out 1,2").expect(0, &["0 files written"]);
    workbook.run("handout 1 2").expect(2, &["The folder comes first"]);
    for path in files_in(&workbook.root.join("out")) {
        let (name, text) = (
            path.strip_prefix(&workbook.root).unwrap().to_str().unwrap(),
            fs::read_to_string(&path).unwrap(),
        );
        let answers = [
            "worn_error.detach()",
            "holds the graph of every",
            "The arithmetic",
            "--fixed",
            "lingering_scheduler",
        ];
        assert!(
            !answers.iter().any(|answer| text.contains(answer)) || name.contains("templates"),
            "{name}"
        );
        assert!(
            !["solutions", "twin.py", "answer", "instructors"]
                .iter()
                .any(|word| name.contains(word)),
            "{name}"
        );
    }
    workbook.run("check --workbook out").expect(1, &["0 of 2 fixed"]);
    workbook.run("hint 1 --workbook out").expect(0, &["Hint 1 of 2"]);
    workbook.run("solution 1 --workbook out").expect(2, &["no solution"]);
    let mut metadata = std::process::Command::new(env!("CARGO"));
    Output::of(
        metadata
            .args(["tree", "--locked", "--offline", "-p", "lost_detach"])
            .current_dir(workbook.root.join("out")),
    )
    .expect(0, &["kindling"]);
    workbook.run("handout exercises").expect(2, &["left as it is"]);
    workbook.run("init exercises").expect(2, &["left as it is"]);
}

#[test]
fn a_second_handout_adds_and_updates_and_keeps_the_students_edits() {
    let Some(workbook) = Workbook::with(&[1, 2, 3]) else { return };
    workbook.run("handout out 1 2").expect(0, &[]);
    workbook.write(&format!("out/{MAIN}"), workbook.read(SOLUTION));
    workbook.write("out/README.md", "my notes");
    workbook.run("check 1 --workbook out").expect(0, &[]);

    for folder in ["01_lost_detach", "02_stored_output"] {
        workbook.edit(
            &format!("exercises/{folder}/reference/starter/main.rs"),
            "fn main",
            "// clearer\nfn main",
        );
    }
    workbook.edit("exercises/01_lost_detach/exercise.toml", "A little more", "A bit more");
    workbook.rename("exercises/01_lost_detach", "exercises/07_lost_detach");
    workbook.run("handout out 3").expect(
        0,
        &[
            "3 exercises",
            "kept as edited: exercises/07_lost_detach/src/",
            "kept as edited: README.md",
        ],
    );
    assert_eq!(workbook.read("out/exercises/07_lost_detach/src/main.rs"), workbook.read(SOLUTION));
    assert_eq!(workbook.read("out/README.md"), "my notes");
    assert!(workbook.read("out/exercises/02_stored_output/src/main.rs").contains("// clearer"));
    workbook
        .run("list --workbook out")
        .expect(0, &["✓ 07 lost_detach fixed A bit more", "03 lingering_scheduler"]);
}

#[test]
fn no_stray_file_and_no_other_page_gives_an_answer_away() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    for stray in [
        "book/src/exercises/lost_detach.md.orig",
        "book/src/exercises/lost_detach.bak",
        "book/src/exercises/lost_detach copy.md",
        "book/src/draft.md",
        "exercises/01_lost_detach/notes.txt",
        "exercises/01_lost_detach/exercise.toml~",
        "exercises/01_lost_detach/reference/fix.diff",
        "grader/notes.md",
        "answers.txt",
    ] {
        workbook.write(stray, "A-SECRET");
    }
    let manifest = "exercises/01_lost_detach/exercise.toml";
    let mut table: toml::Table = workbook.read(manifest).parse().unwrap();
    table["hints"] = vec!["A-SECRET"].into();
    workbook.write(manifest, table.to_string());

    workbook.run("handout out 1 --no-explicit-hints").expect(0, &[]);
    for path in files_in(&workbook.root.join("out")) {
        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains("A-SECRET"), "{path:?}");
        if path.starts_with(workbook.root.join("out/book/src")) {
            let promises = ["likely causes", "folded answer", "Unfold the answer"];
            assert!(!promises.iter().any(|words| text.contains(words)), "{path:?}");
        }
    }
    workbook.run("hint 1 --workbook out").expect(0, &["no hints"]);
}

#[cfg(unix)]
#[test]
fn a_handout_that_was_cut_short_is_finished_by_the_next() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.run("handout whole").expect(0, &[]);
    let whole = files_in(&workbook.root.join("whole")).len();
    for (index, sign) in
        ["", "book", "exercises", "exercises/01_lost_detach/src"].iter().enumerate()
    {
        let folder = format!("cut{index}");
        let mut first = workbook.command(&["handout", &folder]).spawn().unwrap();
        while !workbook.root.join(&folder).join(sign).exists() {
            std::thread::yield_now();
        }
        first.kill().unwrap();
        first.wait().unwrap();
        let again = workbook.run(&format!("handout {folder}")).expect(0, &[]);
        assert!(!again.stdout.contains("kept as edited"), "{}", again.stdout);
        assert_eq!(workbook.read(&format!("{folder}/{MAIN}")), workbook.read(MAIN));
        assert_eq!(files_in(&workbook.root.join(folder)).len(), whole);
    }
}

#[test]
fn update_brings_in_a_later_week_from_a_folder_or_a_zip_and_keeps_the_work() {
    let Some(workbook) = Workbook::with(&[1, 2, 3]) else { return };
    workbook.run("handout mine 1 2").expect(0, &[]);
    workbook.write(&format!("mine/{MAIN}"), workbook.read(SOLUTION));
    workbook.run("check 1 --workbook mine").expect(0, &[]);
    for folder in ["01_lost_detach", "02_stored_output"] {
        let starter = format!("exercises/{folder}/reference/starter/main.rs");
        workbook.edit(&starter, "fn main", "// clearer\nfn main");
    }

    workbook.run("handout week2 1 2").expect(0, &[]);
    workbook.run("update week2 --workbook mine").expect(0, &["kept as yours: exercises/01"]);
    assert_eq!(workbook.read(&format!("mine/{MAIN}")), workbook.read(SOLUTION));
    assert!(workbook.read("mine/exercises/02_stored_output/src/main.rs").contains("// clearer"));

    // This one does not repeat the earlier weeks.
    workbook.run("handout week3 3").expect(0, &[]);
    let paths = files_in(&workbook.root.join("week3"));
    let files = Vec::from_iter(paths.iter().map(|path| {
        (path.strip_prefix(&workbook.root).unwrap().to_str().unwrap(), fs::read(path).unwrap())
    }));
    workbook.write("week3.zip", zipped(&files));
    workbook.run("update week3.zip --workbook mine").expect(0, &["new: 03", "3 exercises"]);
    workbook.run("list --workbook mine").expect(0, &["01 lost_detach", "03 lingering_scheduler"]);
    workbook.run("check 1 --workbook mine").expect(0, &[]);
    let contents = workbook.read("mine/book/src/SUMMARY.md");
    assert!(contents.contains("lost_detach.md") && contents.contains("lingering_scheduler.md"));

    workbook.write("notes.zip", zipped(&[("notes.txt", "")]));
    workbook.run("update notes.zip --workbook mine").expect(2, &["holds no handout"]);
    workbook.run("update mine --workbook mine").expect(2, &["this very handout"]);
    workbook.run("update week2").expect(2, &["a whole workbook"]);
}

#[test]
fn a_handout_starts_on_the_track_that_it_was_written_for() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.run("handout out 1 --track pytorch").expect(0, &[]);
    workbook.run("handout out 2").expect(0, &[]);
    assert!(workbook.read("out/README.md").contains("The exercises are in Python"));
    workbook.run("hint 1 --workbook out").expect(0, &[]);
    assert!(workbook.root.join("out/.leaklings/progress.pytorch.toml").exists());
    workbook.run("list --workbook out --track rust").expect(0, &["check lost_detach --track rust"]);

    workbook.run("handout out --track rust").expect(0, &[]);
    assert!(!workbook.read("out/Cargo.toml").contains("metadata.leaklings"));
    assert!(workbook.read("out/README.md").contains("To do the exercises in Python"));
}
