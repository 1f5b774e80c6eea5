//! `grade`: whose each file is, and whose each mark.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook, files_in, row, zipped};
use serde_json::Value;
use std::fs;

/// Each row as `student id: total`, with `-` for no mark.
fn totals(marks: &Value) -> Vec<String> {
    let line = |student: &Value| {
        let id = student["id"].as_str().map(|id| format!(" {id}")).unwrap_or_default();
        let total = student["total"].as_f64().map_or("-".to_owned(), |total| total.to_string());
        format!("{}{id}: {total}", student["student"].as_str().unwrap())
    };
    marks["students"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn grade(workbook: &Workbook, arguments: &str, words: &[&str]) -> Vec<String> {
    totals(&workbook.run(&format!("grade {arguments} --format json")).expect(0, words).json())
}

/// The first exercise, fixed and not.
fn with_sources() -> Option<(Workbook, String, String)> {
    let workbook = Workbook::with(&[1])?;
    let (fixed, buggy) = (workbook.read(SOLUTION), workbook.read(MAIN));
    Some((workbook, fixed, buggy))
}

#[test]
fn dates_and_numbers_in_the_names_of_files_do_not_join_students() {
    let Some((workbook, fixed, buggy)) = with_sources() else { return };
    for [a, b] in [
        ["first_2026_10_05", "second_2026_11_02"],
        ["first_5_10_2026", "second_5_11_2026"],
        ["lab_20261005_1430_a", "lab_20261005_1500_b"],
        ["first_7_1_work", "second_7_2_work"],
        ["lab_11_1001_a", "lab_11_1002_b"],
    ] {
        workbook.write(&format!("{a}.zip"), zipped(&[(MAIN, &buggy)]));
        workbook.write(&format!("{b}.zip"), zipped(&[(MAIN, &fixed)]));
        let expected = [format!("{a}: 0"), format!("{b}: 1")];
        assert_eq!(grade(&workbook, &format!("{a}.zip {b}.zip"), &[]), expected);
    }

    let book = "Student,ID,Section,Lab (5)\nFirst,11,S,@\nSecond,12,S,#\nThird,2026,S,\n";
    workbook.write("book.csv", book.replace(['@', '#'], ""));
    let paths = "first_2026_10_05.zip second_2026_11_02.zip";
    grade(&workbook, &format!("{paths} --gradebook book.csv --column Lab"), &["Filled 2"]);
    assert_eq!(workbook.read("book.csv"), book.replace('@', "0").replace('#', "1"));
}

#[test]
fn numbered_files_do_not_make_a_students_folder_a_download() {
    let Some((workbook, fixed, buggy)) = with_sources() else { return };
    let names =
        ["lab_1_01_lost_detach", "lab_1_1_main", "lab_12_345_main", "lab1_question_2_1_main"];
    for (index, name) in names.iter().enumerate() {
        workbook.write(&format!("{index}/a/{name}.rs"), &buggy);
        workbook.write(&format!("{index}/b.zip"), zipped(&[(&format!("b/{name}.rs"), &fixed)]));
        assert_eq!(grade(&workbook, &format!("{index}/a {index}/b.zip"), &[]), ["a: 0", "b: 1"]);
    }
    assert_eq!(grade(&workbook, "1/a", &[]), ["a: 0"]);

    // These are just like a download, but the gradebook knows the folder and neither sender.
    workbook.write("c/lab_10_100_main.rs", fixed);
    workbook.write("c/notes_11_101_main.txt", "");
    workbook.write("book.csv", "id,Lab\nc,\n");
    assert_eq!(grade(&workbook, "c --gradebook book.csv --column Lab", &[]), ["c: 1"]);
}

#[test]
fn a_folder_with_another_students_upload_in_it_marks_neither() {
    let Some((workbook, fixed, _)) = with_sources() else { return };
    let book = "Student,ID,SIS Login ID,Lab (5)\n\"Aa, A\",11,a,\n\"Bb, B\",12,b,\n";
    workbook.write("book.csv", book);
    workbook.write("b/aaa_11_100_main.rs", fixed);
    let marks = grade(&workbook, "b --gradebook book.csv --column Lab", &["upload by aaa (11)"]);
    assert_eq!(marks, ["b: -"]);
    assert_eq!(workbook.read("book.csv"), book);
}

#[test]
fn a_quiz_goes_by_its_users_and_not_by_its_questions() {
    let Some(workbook) = Workbook::with(&[1, 2]) else { return };
    let second = "solutions/02_stored_output/src/main.rs";
    let [fixed, second, buggy] = [SOLUTION, second, MAIN].map(|path| workbook.read(path));
    let a_try = format!("{buggy}// a try");
    let files = [
        ("aa_a11_question_13_901_main.rs", &fixed),
        ("aa_a11_question_14_902_main.rs", &second),
        // Canvas drops all but ASCII here, and joins a name's own digits to the number.
        ("b-b_b12_question_13_903_main.rs", &a_try),
        ("_14_question_13_904_main.rs", &fixed),
        ("student_215_question_14_905_main.rs", &second),
    ];
    workbook.write("quiz.zip", zipped(&files));
    assert_eq!(
        grade(&workbook, "quiz.zip", &[]),
        ["14 14: 1", "aa_a 11: 2", "b-b_b 12: 0", "student 215: 1"]
    );

    // A second attempt, in a later download.
    workbook.write("again.zip", zipped(&[("b-b_b12_question_13_950_main.rs", &fixed)]));
    let book = "Student,ID,Section,Quiz (5)\n\"Aa, A\",11,S,@\n\"Bé-b, B\",12,S,#\n\
        \"Cc, C\",13,S,0.50\n\"甲, 乙\",14,S,#\nStudent 2,15,S,#\n";
    workbook.write("book.csv", book.replace(['@', '#'], ""));
    let arguments = "quiz.zip again.zip --gradebook book.csv --column Quiz";
    assert_eq!(grade(&workbook, arguments, &["was sent after"])[3], "student_2 15: 1");
    assert_eq!(workbook.read("book.csv"), book.replace('@', "2").replace('#', "1"));
}

#[test]
fn canvass_number_counts_only_with_the_name() {
    let Some((workbook, fixed, buggy)) = with_sources() else { return };
    // Each with the cell that it earns.
    let students = [
        ("O'Aa-Bb, Çé, Jr.", "oaabbçéjr_11", "1"),
        ("C Cc III", "ccciii_LATE_12", "1"),
        ("Αας, Β", "αασβ_13", "1"),
        ("甲, 乙", "甲乙_14", "1"),
        ("Dø, Dü", "dd_15", "1"),
        ("Twin, T", "twint_16", "0"),
        ("Twin, T", "twint_17", "1"),
        ("Ee, E", "teama_18", ""),
        ("Ff, F", "fff_99", ""),
        ("Gg, G", "anon_Ab3dE", ""),
        ("Anon", "anon_21", "1"),
    ];
    let book = |is_filled: bool| {
        let row = |(id, (name, _, cell)): (u32, (&str, &str, &str))| {
            format!("\"{name}\",{id},S,{}\n", if is_filled { cell } else { "" })
        };
        format!("Student,ID,Section,Lab (5)\n{}", String::from_iter((11..).zip(students).map(row)))
    };
    for (file, (_, label, cell)) in (100..).zip(students) {
        let source = if cell == "0" { &buggy } else { &fixed };
        workbook.write(&format!("class/{label}_{file}_main.rs"), source);
    }
    workbook.write("book.csv", book(false));
    let warnings = [
        "teama (18); that number is Ee, E (18), but the name differs",
        "fff (99); no row has that id or name",
        "enter this mark in SpeedGrader",
    ];
    grade(&workbook, "class --gradebook book.csv --column Lab", &warnings);
    assert_eq!(workbook.read("book.csv"), book(true));

    workbook.write("book.csv", "id,Lab\n11,\n");
    grade(&workbook, "class --gradebook book.csv --column Lab", &["no name to confirm it"]);
    workbook.write("book.csv", "LastName,FirstName,ID,Section,Lab (5)\nTwin,T,17,S,\n");
    grade(&workbook, "class --gradebook book.csv --column Lab", &["Filled 1 cell"]);
    assert!(workbook.read("book.csv").ends_with("17,S,1\n"));
}

#[test]
fn two_downloads_are_joined_only_where_name_and_number_agree() {
    let Some((workbook, fixed, buggy)) = with_sources() else { return };
    let a_try = format!("{buggy}// a try");
    let both = |first: [&str; 2], second: [&str; 2], ending: &str| {
        for (zip, labels, source) in [("1.zip", first, &a_try), ("2.zip", second, &fixed)] {
            let [a, b] = labels.map(|label| format!("{label}{ending}"));
            workbook.write(zip, zipped(&[(&a, source), (&b, source)]));
        }
        grade(&workbook, "1.zip 2.zip", &[])
    };
    assert_eq!(
        both(["a_11_100", "b_12_101"], ["a_11_200", "c_12_201"], "_main.rs"),
        ["a 11: 1", "b 12: 0", "c 12: 1"]
    );
    let ending = "_assignsubmission_file/main.rs";
    assert_eq!(
        both(["A_1", "B_2"], ["C_1", "D_2"], ending),
        ["A 1: 0", "B 2: 0", "C 1: 1", "D 2: 1"]
    );
    assert_eq!(
        both(["Deelnemer_1", "Deelnemer_2"], ["Deelnemer_2", "Deelnemer_3"], ending),
        ["Deelnemer 1: 0", "Deelnemer 2: 0", "Deelnemer 2: 1", "Deelnemer 3: 1"]
    );
    // Nor is `2.zip` the work of student 2.
    workbook.write("book.csv", "id,name,Lab\n2,Aa A,\n");
    grade(&workbook, "2.zip --gradebook book.csv --column Lab", &["Filled 0 cells"]);
}

#[test]
fn the_folder_above_the_students_is_split_by_the_gradebook_and_unmarked_without_one() {
    let Some((workbook, fixed, buggy)) = with_sources() else { return };
    workbook.write(&format!("class/a/{MAIN}"), buggy);
    workbook.write("class/b.zip", zipped(&[(MAIN, fixed)]));
    workbook.write("class/notes.txt", "");
    assert_eq!(grade(&workbook, "class", &["may be a whole class's", "class/*"]), ["class: -"]);
    // Gradescope's folder is one student's, whatever is in it.
    assert_eq!(workbook.run("grade class --format gradescope").json()["score"], 1.0);

    workbook.write("book.csv", "id,Lab\na,\nb,\n");
    let marks = grade(&workbook, "class --gradebook book.csv --column Lab", &["notes.txt"]);
    assert_eq!(marks, ["a: 0", "b: 1"]);
    assert_eq!(workbook.read("book.csv"), "id,Lab\na,0\nb,1\n");
}

/// A zip of the program in this folder of the exam.
fn program(workbook: &Workbook, folder: &str) -> Vec<u8> {
    let paths = files_in(&workbook.root.join(format!("exam/{folder}/src")));
    let name = |path: &std::path::Path| format!("src/{}", path.file_name().unwrap().display());
    let files = Vec::from_iter(paths.iter().map(|it| (name(it), fs::read(it).unwrap())));
    zipped(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes))))
}

#[test]
fn an_exam_gives_no_zero_to_a_student_whose_work_may_be_there() {
    let workbook = Workbook::keeping(|_| false);
    workbook.write("roster.csv", "id\n11\n12\n13\n");
    workbook.run("exam roster.csv --out exam --cases rivers").expect(0, &[]);
    let fixed = program(&workbook, "key/11");
    let starter = program(&workbook, "handouts/12/exercises/01_mystery");

    let class = [("class/11.zip", &fixed), ("class/12/work.zip", &starter)];
    class.iter().for_each(|(path, bytes)| workbook.write(path, bytes));
    workbook.write("class.zip", zipped(&class));
    for path in ["class", "class.zip"] {
        let marks = grade(&workbook, &format!("{path} --exam exam"), &[]);
        assert_eq!(marks, ["11 11: 10", "12 12: 0", "13 13: 0"]);
    }

    workbook.write("011_2026_10_05.zip", &fixed);
    workbook.write("book.csv", "id,name,Exam\n11,Aa A,\n");
    grade(&workbook, "011_2026_10_05.zip --exam exam --gradebook book.csv --column Exam", &[]);
    assert_eq!(workbook.read("book.csv"), "id,name,Exam\n11,Aa A,10\n");

    // The roster has no names, so each paper's own lines confirm the numbers.
    workbook.write("right/aaa_11_100_exam.zip", &fixed);
    workbook.write("right/bbb_12_101_exam.zip", &starter);
    assert_eq!(grade(&workbook, "right --exam exam", &[]), ["aaa 11: 10", "bbb 12: 0", "13 13: 0"]);
    workbook.write("wrong/Aa A_12_assignsubmission_file/exam.zip", &fixed);
    let marks = grade(&workbook, "wrong --exam exam", &["paper of Aa A (12)", "may be theirs"]);
    assert_eq!(marks, ["11 11: -", "Aa A 12: -", "13 13: -"]);

    // The way out that the message gives.
    workbook.write("11/Aa A_12_assignsubmission_file/exam.zip", &fixed);
    assert_eq!(grade(&workbook, "11 --exam exam", &[]), ["11 11: 10", "12 12: 0", "13 13: 0"]);

    workbook.write("misnamed/x.zip", &fixed);
    let output = workbook.run("grade misnamed --exam exam");
    assert_eq!(output.expect(2, &["nobody was marked", "student's id"]).stdout, "");
    let arguments = ["grade", "misnamed", "class/12", "--exam", "exam", "--format", "json"];
    let marks = Output::of(&mut workbook.command(&arguments)).expect(0, &[]).json();
    assert_eq!(totals(&marks), ["11 11: -", "12 12: 0", "13 13: -", "misnamed misnamed: -"]);
    assert!(row(&marks, "11")["problem"].as_str().unwrap().contains("misnamed may be theirs"));
}

#[test]
fn a_rosters_number_needs_the_name_in_the_gradebook_and_its_login_does_not() {
    let workbook = Workbook::keeping(|_| false);
    workbook.write("roster.csv", "id,name\n11,Aa A\nub,Bb B\n");
    workbook.run("exam roster.csv --out exam --cases rivers").expect(0, &[]);
    for id in ["11", "ub"] {
        workbook.write(&format!("class/{id}/report.pdf"), "");
    }
    let book = "Student,ID,SIS Login ID,Exam (9)\n\"Cc, C\",11,uc,\n\"Bb, B Dd\",12,ub,@\n";
    workbook.write("book.csv", book.replace('@', ""));
    let arguments = "class --exam exam --gradebook book.csv --column Exam";
    grade(&workbook, arguments, &["that number is Cc, C (11), but the name differs"]);
    assert_eq!(workbook.read("book.csv"), book.replace('@', "0"));
}

#[test]
fn an_exam_is_drawn_from_a_translated_worksheet_and_marked_in_another_assignment() {
    let workbook = Workbook::keeping(|_| false);
    let worksheet = "ID,Vollständiger Name,Status,Bewertung,Bestwertung\n\
        Teilnehmer/in71,Aa A,Zur Bewertung abgegeben,,\"10,00\"\n";
    workbook.write("roster.csv", worksheet);
    workbook.run("exam roster.csv --out exam --cases rivers").expect(0, &[]);
    for path in ["71/exam.zip", "later/Aa A_95_assignsubmission_file/exam.zip"] {
        workbook.write(path, program(&workbook, "key/71"));
    }
    grade(&workbook, "71 --exam exam --gradebook roster.csv --column Grade", &[]);
    assert_eq!(workbook.read("roster.csv"), worksheet.replace(",,", ",10,"));
    assert_eq!(grade(&workbook, "later --exam exam", &[]), ["Aa A 95: 10"]);
}
