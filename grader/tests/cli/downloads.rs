//! `grade`, on what Canvas and Moodle hand to an instructor.

use crate::stock;
use crate::workbook::{MAIN, Output, SOLUTION, Workbook, files_in, row, zipped};
use serde_json::Value;
use std::fs;

const SECOND: &str = "solutions/02_stored_output/src/main.rs";

fn points(marks: &Value, name: &str) -> Vec<Option<f64>> {
    let exercises = row(marks, name)["exercises"].as_array().unwrap();
    exercises.iter().map(|mark| mark["points"].as_f64()).collect()
}

#[test]
fn a_download_from_canvas_gives_one_row_a_student_packed_or_not() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let [first, second, buggy] = [SOLUTION, SECOND, MAIN].map(|it| workbook.read(it).into_bytes());
    let own = [&first[..], b"// mine"].concat();
    let files = [
        ("loose_11_100_main.rs", first.clone()),
        ("loose_11_101_main-1.rs", second.clone()),
        ("loose_11_102_report.pdf", b"%PDF".to_vec()),
        ("packed_LATE_12_103_week_1.zip", zipped(&[(&format!("work/{MAIN}"), &first)])),
        ("resent_13_99_01_lost_detach.rs", [&buggy[..], b"// a try"].concat()),
        ("resent_13_104_01_lost_detach-1.rs", own),
        ("misnamed_14_105_01_lost_detach.rs", [&second[..], b"// two"].concat()),
        ("idle_15_106_main.rs", buggy.clone()),
        ("idler_16_107_main.rs", buggy),
        ("astray_17_108_main.rs", b"fn main() { println!(\"another course\"); }".to_vec()),
        ("typed_18_text.html", b"<p>I was ill".to_vec()),
    ];
    workbook.write("submissions.zip", zipped(&files));
    files.iter().for_each(|(name, bytes)| workbook.write(&format!("unpacked/{name}"), bytes));

    for path in ["submissions.zip", "unpacked"] {
        let output = workbook.run(&format!("grade {path} --format json")).expect(
            0,
            &["identical programs for lost_detach: loose (11); packed (12)", "like none of"],
        );
        let marks = output.json();
        assert_eq!(marks["students"].as_array().unwrap().len(), 8);
        assert_eq!(marks["identical"].as_array().unwrap().len(), 1, "starters are no copies");
        for (name, expected) in [
            ("loose", [Some(1.0), Some(1.0)]),
            ("packed", [Some(1.0), Some(0.0)]),
            ("resent", [Some(1.0), Some(0.0)]),
            ("misnamed", [Some(0.0), Some(1.0)]),
            ("idle", [Some(0.0), Some(0.0)]),
            ("astray", [None, None]),
            ("typed", [Some(0.0), Some(0.0)]),
        ] {
            assert_eq!(points(&marks, name), expected, "{name}");
            assert_eq!(row(&marks, name)["late"], name == "packed");
        }
        assert!(row(&marks, "resent")["remarks"][0].as_str().unwrap().contains("was sent after"));
    }
}

#[test]
fn a_download_from_moodle_is_read_with_its_folders_or_without() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let [fixed, buggy] = [SOLUTION, MAIN].map(|it| workbook.read(it).into_bytes());
    let files = [
        ("Zoë O'Neil_71_assignsubmission_file/main.rs", fixed.clone()),
        ("Zoë O'Neil_71_assignsubmission_onlinetext/onlinetext.html", Vec::new()),
        ("Flat One_72_assignsubmission_file_all.zip", zipped(&[("src/main.rs", &fixed)])),
        ("Two Tries_73_assignsubmission_file/main.rs", [&buggy[..], b"// a try"].concat()),
        ("Two Tries_73_assignsubmission_file/main (1).rs", fixed),
    ];
    workbook.write("course-lab.zip", zipped(&files));
    let output = workbook.run("grade course-lab.zip").expect(
        0,
        &["Zoë O'Neil,1,1,1,,71", "Flat One,1,1,1,,72", "Two Tries,,,1,", "two different copies"],
    );
    assert_eq!(output.stdout.lines().count(), 4);
}

#[test]
fn of_two_loose_files_the_one_of_the_exercise_is_marked() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    workbook.write("class/a/main.rs", workbook.read(MAIN));
    workbook.write("class/a/main-1.rs", workbook.read(SECOND));
    workbook.run("grade class/a --only 2").expect(0, &["a,1,1,1"]);
}

/// A program that does not compile costs no run, and shows where it was put.
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn each_program_of_the_course_is_known_by_its_contents_after_heavy_editing() {
    let workbook = Workbook::whole();
    let numbers = Vec::from_iter(stock::numbers().filter(|&number| stock::has(number)));
    for &number in &numbers {
        let starter = workbook.starter(number);
        let edited = starter.lines().enumerate().filter(|(index, line)| {
            index % 4 != 0 && !line.trim_start().starts_with("//") || line.contains("fn main")
        });
        let edited = String::from_iter(edited.map(|(_, line)| format!("{line}\n")));
        workbook
            .write(&format!("class/a/main-{number}.rs"), format!("fn f(was_{number}_] {edited}"));
    }
    let marks = workbook.run("grade class/a --format json").expect(0, &[]).json();
    for number in numbers {
        let mut exercises = marks["students"][0]["exercises"].as_array().unwrap().iter();
        let mark = exercises.find(|it| it["name"] == stock::folder_of(number)[3..]).unwrap();
        assert!(mark["reason"].as_str().unwrap().contains(&format!("was_{number}_")), "{mark}");
    }
}

#[test]
fn archives_have_limits_and_stay_in_the_scratch_folder() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let fixed = workbook.read(SOLUTION).into_bytes();
    let nested = |depth| {
        (1..depth).fold(zipped(&[("main.rs", &fixed)]), |inner, _| zipped(&[("in.zip", inner)]))
    };
    workbook.write("three.zip", nested(3));
    workbook.write("four.zip", nested(4));
    let outside = workbook.scratch.path().join("escaped.txt");
    let climbing = format!("{}{}", "../".repeat(30), outside.display());
    let names = [&climbing, outside.to_str().unwrap(), "../../../main.rs"];
    workbook.write("climber.zip", zipped(&names.map(|name| (name, &fixed))));
    let names = Vec::from_iter((0..20_001).map(|index| index.to_string()));
    workbook.write("many.zip", zipped(&Vec::from_iter(names.iter().map(|it| (it.as_str(), "")))));
    // The index of this one says that its file has 2 GiB.
    let mut huge = zipped(&[("main.rs", &fixed)]);
    let index = huge.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    huge[index + 27] = 0x80;
    workbook.write("huge.zip", huge);
    workbook.write("other.rar", "Rar!");
    workbook.write(&format!("tarred/{MAIN}"), &fixed);
    let mut tar = std::process::Command::new("tar");
    Output::of(tar.args(["-czf", "tarred.tar.gz", "tarred"]).current_dir(&workbook.root))
        .expect(0, &[]);

    let paths = "three.zip four.zip climber.zip many.zip huge.zip other.rar tarred.tar.gz";
    let marks = workbook.run(&format!("grade {paths} --format json")).expect(0, &[]).json();
    for name in ["three", "climber", "tarred"] {
        assert_eq!(points(&marks, name), [Some(1.0)], "{name}");
    }
    for (name, cause) in [
        ("four", "only 3 deep"),
        ("many", "limit of 20000 files"),
        ("huge", "256 MiB"),
        ("other", "unpack it yourself"),
    ] {
        assert_eq!(points(&marks, name), [None], "{name}");
        assert!(row(&marks, name)["problem"].as_str().unwrap().contains(cause), "{marks}");
    }
    assert!(!outside.exists());
    let builds = fs::read_dir(workbook.target().join("leaklings")).unwrap();
    let mut names = builds.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert!(
        cfg!(windows) || !names.any(|name| name.starts_with("submissions") || name == "main.rs")
    );
}

#[test]
fn feedback_has_the_curves_and_why_and_keeps_names_as_text() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let files = [
        ("A & B_1_assignsubmission_file/main.rs", workbook.read(MAIN)),
        ("C_2_assignsubmission_file/main.rs", workbook.read(SOLUTION)),
    ];
    workbook.write("class.zip", zipped(&files));
    workbook.run("grade class.zip --feedback pages").expect(0, &["2 pages"]);
    assert_eq!(files_in(&workbook.root.join("pages")).len(), 2);
    let [lost, won] = ["A_B_1", "C_2"].map(|name| workbook.read(&format!("pages/{name}.html")));
    for words in ["A &#38; B", "0 of 2 points", "<svg", "worn_total.add(", "not handed in"] {
        assert!(lost.contains(words), "{words}");
    }
    assert!(won.contains("1 of 2 points") && won.contains("<svg"));
    assert!(!lost.contains("worn_error.detach()"), "the fix is not given away");

    // Marked again without A, whose page is then stale. What else is in the folder is not ours.
    workbook.write("pages/index.html", "<h1>Feedback for all</h1>");
    workbook.write("class.zip", zipped(&files[1..]));
    workbook.run("grade class.zip --feedback pages").expect(0, &["Moved 1 page"]);
    assert_eq!(files_in(&workbook.root.join("pages")).len(), 2);
    assert_eq!(workbook.read(".leaklings/backups/feedback/001/A_B_1.html"), lost);
}
