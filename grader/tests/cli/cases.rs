//! `draw`, `exam` and `grade --exam`.

use crate::workbook::{Workbook, files_in, row, zipped};
use std::collections::HashSet;
use std::fs;

fn empty() -> Workbook {
    Workbook::keeping(|_| false)
}

/// Each has its own references, and an attempt for each half fix. `scripts/check_draws.py` tries more seeds.
#[test]
fn drawn_exercises_are_sound_and_blind_and_the_same_for_one_seed() {
    let (workbook, other) = (empty(), empty());
    for seed in 1..=4 {
        let output = workbook.run(&format!("draw --seed {seed}"));
        output.expect(0, &[&format!("0{seed} mystery_{seed}"), "for one reason or for two"]);
    }
    workbook.run("verify").expect(0, &["2 attempts as stated", "4 of 4 sound"]);
    workbook.run("book --check").expect(0, &[]);
    workbook.run("check").expect(1, &["0 of 4 fixed"]);
    workbook.run("draw --seed 1").expect(2, &["has been drawn"]);

    other.run("draw --seed 1").expect(0, &[]);
    for path in files_in(&workbook.root.join("exercises/01_mystery_1/src")) {
        let name = path.strip_prefix(&workbook.root).unwrap().to_str().unwrap();
        assert_eq!(workbook.read(name), other.read(name));
    }
}

#[test]
fn a_private_case_is_drawn_from_and_its_mistakes_are_named() {
    let workbook = empty();
    workbook.rename("cases/rivers", "cases/ours");
    workbook.run("draw --cases ours").expect(0, &["The river forecasts"]);
    workbook.run("draw --cases rivers").expect(2, &["no case \"rivers\"", "ours"]);

    let (path, original) = ("cases/ours/case.toml", workbook.read("cases/ours/case.toml"));
    for (from, to, words) in [
        ("find = 'loss.detach().scale('", "find = 'absent'", "0 times"),
        ("GAUGES = {", "GAGES = {", "must set GAGES"),
        ("from = 320", "from = 999", "no higher than"),
        ("format = 1", "format = 2", "newer"),
    ] {
        workbook.edit(path, from, to);
        workbook.run("draw --cases ours").expect(2, &[words]);
        workbook.write(path, &original);
    }
    workbook.edit(path, "replace = 'loss.scale('", "replace = 'loss.detach().scale( '");
    workbook.run("verify --cases ours").expect(1, &["a smoothed loss", "already passes"]);
}

/// The changed files of a student's key, as Canvas would name them.
fn upload(workbook: &Workbook, sender: &str, paper: &str) -> Vec<(String, Vec<u8>)> {
    let given = workbook.root.join(format!("exam/handouts/{paper}/exercises/01_mystery/src"));
    let mut files = Vec::new();
    for path in files_in(&workbook.root.join(format!("exam/key/{paper}/src"))) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let fixed = fs::read(&path).unwrap();
        if fixed != fs::read(given.join(name)).unwrap() {
            files.push((format!("{sender}_{}_{name}", 100 + files.len()), fixed));
        }
    }
    files
}

/// Writes a paper's Rust program into `folder`, with only the fault of this index left in it.
pub fn hand_in_half(workbook: &Workbook, paper: &str, fault: usize, folder: &str) {
    for path in files_in(&workbook.root.join(format!("exam/key/{paper}/src"))) {
        let name = path.file_name().unwrap().display();
        workbook.write(&format!("{folder}/src/{name}"), fs::read(&path).unwrap());
    }
    let attempts = workbook.read(&format!("exam/key/{paper}/attempts.toml"));
    let attempts: toml::Table = attempts.parse().unwrap();
    for edit in attempts["attempt"][fault]["edit"].as_array().unwrap() {
        let text = |key| edit.get(key).and_then(toml::Value::as_str);
        let path = format!("{folder}/src/{}", text("file").unwrap_or("main.rs"));
        workbook.edit(&path, text("find").unwrap(), text("replace").unwrap());
    }
}

#[test]
fn an_exam_goes_from_a_roster_to_a_gradebook() {
    let workbook = empty();
    let roster = "Student,ID,SIS User ID,Section,Exam (9)\n    Points Possible,,,,10\n\
        \"Aa, A\",11,,S,@\n\"Bb, B\",12,,S,#\n\"Cc, C\",13,,S,#\n\"Dd, D\",14,,S,\n";
    let late = "\"Ee, E\",15,,S,@\n";
    workbook.write("class.csv", roster.replace(['@', '#'], ""));
    workbook.run("exam class.csv --out exam").expect(0, &["4 students; 4 written"]);
    let first_key = workbook.read("exam/key/11/src/main.rs");
    workbook.write("class.csv", format!("{roster}{late}").replace(['@', '#'], ""));
    workbook.run("exam class.csv --out exam").expect(0, &["5 students; 1 written"]);
    assert_eq!(workbook.read("exam/key/11/src/main.rs"), first_key);
    let programs = (11..=15).map(|id| workbook.read(&format!("exam/key/{id}/src/main.rs")));
    assert_eq!(HashSet::<String>::from_iter(programs).len(), 5);

    // The first four have the four cases, and the fifth shares no fault with the first.
    let of_paper =
        |id, file| workbook.read(&format!("exam/key/{id}/{file}")).parse::<toml::Table>().unwrap();
    let titles =
        Vec::from_iter((11..=15).map(|id| of_paper(id, "exercise.toml")["title"].to_string()));
    assert_eq!((HashSet::<&String>::from_iter(&titles[..4]).len(), &titles[0]), (4, &titles[4]));
    let faults =
        [11, 15].map(|id| of_paper(id, "faults.toml")["fault"].as_array().unwrap().clone());
    let names = faults.iter().flatten().map(|fault| fault["name"].as_str());
    assert_eq!(HashSet::<Option<&str>>::from_iter(names).len(), 4);

    hand_in_half(&workbook, "11", 0, "halves/11");
    hand_in_half(&workbook, "12", 1, "halves/12");
    let halves =
        workbook.run("grade halves --exam exam --format json").expect(0, &["1 of 2 faults"]).json();
    assert_eq!([&row(&halves, "Aa, A")["total"], &row(&halves, "Bb, B")["total"]], [5.0; 2]);

    let exam: toml::Table = workbook.read("exam/exam.toml").parse().unwrap();
    let explanation = workbook.read("exam/key/11/explanation.md");
    for path in files_in(&workbook.root.join("exam/handouts/11")) {
        let text = fs::read_to_string(&path).unwrap();
        let secrets = [exam["secret"].as_str().unwrap(), &explanation[..40]];
        assert!(!secrets.iter().any(|it| text.contains(it)), "{path:?}");
        assert!(
            !["case.toml", "faults.toml", "01_mystery/attempts.toml"]
                .iter()
                .any(|it| path.ends_with(it)),
            "{path:?}"
        );
    }
    let paper = "--workbook exam/handouts/11";
    workbook.run(&format!("check {paper}")).expect(1, &["mystery"]);
    workbook.run(&format!("why 1 {paper}")).expect(0, &["src/"]);
    workbook.run(&format!("hint 1 {paper}")).expect(0, &["no hints"]);
    workbook.run(&format!("draw {paper}")).expect(2, &["no case"]);

    // A sends the files that the fix changes; B sends A's whole program; C sends the starter.
    let folder = |path: &str| {
        let paths = files_in(&workbook.root.join(path));
        let name = |path: &std::path::Path| format!("src/{}", path.file_name().unwrap().display());
        let files = Vec::from_iter(paths.iter().map(|it| (name(it), fs::read(it).unwrap())));
        zipped(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes))))
    };
    for (name, bytes) in upload(&workbook, "aaa_11", "11") {
        workbook.write(&format!("download/{name}"), bytes);
    }
    workbook.write("download/bbb_12_7_exam.zip", folder("exam/key/11/src"));
    workbook
        .write("download/ccc_13_8_exam.zip", folder("exam/handouts/13/exercises/01_mystery/src"));
    workbook.write("download/eee_LATE_15_9_exam.zip", folder("exam/key/15/src"));
    let grade = "grade download --exam exam --gradebook class.csv --column Exam --format json";
    let marks = workbook.run(grade).expect(0, &["no submission from Dd, D"]).json();
    assert_eq!(row(&marks, "Ee, E")["late"], true);
    let filled = format!("{roster}{late}").replace('@', "10").replace('#', "0");
    assert_eq!(workbook.read("class.csv"), filled);
}

#[cfg(target_os = "linux")]
#[needs::needs(pytorch)]
#[test]
fn a_case_in_pytorch_alone_is_examined_and_its_paper_starts_on_that_track() {
    let workbook = empty();
    workbook.rename("cases/welds", "cases/ours");
    fs::remove_dir_all(workbook.root.join("cases/ours/src")).unwrap();
    workbook.write("roster.csv", "id\ns1");
    workbook.run("exam roster.csv --out exam --cases ours").expect(0, &["1 written"]);
    assert!(workbook.read("exam/handouts/s1/README.md").contains("The program is in Python"));
    let listed = workbook.run("list --workbook exam/handouts/s1").expect(0, &["-- check mystery"]);
    assert!(!listed.stdout.contains("--track"));

    for path in files_in(&workbook.root.join("exam/key/s1/pytorch")) {
        let name = path.file_name().unwrap().display();
        workbook.write(&format!("class/s1/{name}"), fs::read(&path).unwrap());
    }
    workbook.run("grade class/s1 --exam exam").expect(0, &["s1,10,10,10"]);
}

#[test]
fn a_roster_that_cannot_be_used_says_why_and_writes_nothing() {
    let workbook = empty();
    for (roster, words) in [
        ("name\nA", "needs a column `id`"),
        ("id,name\n", "no students"),
        ("id,name\n007,A\n7,B", "the same id"),
        ("id,name\n../up,A", "cannot name a folder"),
        ("id,name\n,A", "has no id"),
        ("id;name\n1,23457E+11;A", "rounded an id"),
    ] {
        workbook.write("roster.csv", roster);
        workbook.run("exam roster.csv --out exam").expect(2, &[words]);
        assert!(!workbook.root.join("exam").exists(), "{roster}");
    }
    workbook.write("roster.csv", "id\na");
    workbook.run("exam roster.csv --out cases").expect(2, &["left as it is"]);
}
