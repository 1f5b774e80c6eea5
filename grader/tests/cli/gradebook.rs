//! `grade --gradebook`, on exports as the two systems write them and as spreadsheets save them.

use crate::workbook::{MAIN, SOLUTION, Workbook};
use std::fs;

const CANVAS: &str = "\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (501),Lab 2 (502),Current Score
    Points Possible,,,,,1.00,5.00,(read only)
\"Muñoz, Zoë\",11,007,zm,A,@,4.50,90.00
\"Roe, Sam\",12,008,sr,A,#,,
\"Away, Al\",13,009,aa,A,EX,3.00,60.00
\"Student, Test\",99,,f00d,A,,,
";

fn canvas_class() -> Option<Workbook> {
    let workbook = Workbook::with(&[1])?;
    workbook.write("class/muñozzoë_11_1_main.rs", workbook.read(SOLUTION));
    workbook.write("class/roesam_12_2_main.rs", workbook.read(MAIN));
    workbook.write("class/guestgil_14_3_main.rs", workbook.read(MAIN));
    Some(workbook)
}

fn fill(workbook: &Workbook, column: &str, flags: &[&str]) -> crate::workbook::Output {
    let arguments = ["grade", "class", "--gradebook", "book.csv", "--column", column];
    crate::workbook::Output::of(&mut workbook.command(&[&arguments, flags].concat()))
}

#[test]
fn one_column_is_filled_and_every_other_byte_stays() {
    let Some(workbook) = canvas_class() else { return };
    let savers: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}\r\n,,,\r\n", text.replace('\n', "\r\n")).into(),
        |text| text.replace(',', ";").replace("; ", ", ").replace('.', ",").trim_end().into(),
        |text| text.replace(',', "\t").replace("\t ", ", ").replace('\n', "\r").into(),
        // Windows-1252 has these letters where Unicode does.
        |text| text.chars().map(|letter| letter as u8).collect(),
    ];
    for save in savers {
        workbook.write("book.csv", save(&CANVAS.replace('@', "").replace('#', "\"0.50\"")));
        let output = fill(&workbook, "lab 1", &[]).expect(
            0,
            &["Filled 2 cells", "not in the gradebook: guestgil (14)", "no submission from Away"],
        );
        assert!(!output.stderr.contains("Test"), "{}", output.stderr);
        let filled = fs::read(workbook.root.join("book.csv")).unwrap();
        assert_eq!(filled, save(&CANVAS.replace('@', "1").replace('#', "0")));
    }
    assert!(workbook.read(".leaklings/backups/gradebook/001/book.csv").contains("\"0.50\""));
}

#[test]
fn marks_are_scaled_on_request_and_a_wrong_column_changes_nothing() {
    let Some(workbook) = canvas_class() else { return };
    workbook.write("book.csv", CANVAS);
    fill(&workbook, "Lab 3", &[]).expect(2, &["no column", "Lab 1 (501)"]);
    fill(&workbook, "ID", &[]).expect(2, &["who the student is"]);
    fill(&workbook, "Lab 1", &["--out", "book.csv"]).expect(2, &["would overwrite"]);
    assert_eq!(workbook.read("book.csv"), CANVAS);
    fill(&workbook, "Lab 2", &[]).expect(0, &["`--out-of 5` scales them"]);
    fill(&workbook, "Lab 2 (502)", &["--out-of", "5"]).expect(0, &[]);
    assert!(workbook.read("book.csv").contains("@,5,90.00"));
    workbook.write("book.csv", "PK\x03\x04");
    fill(&workbook, "Lab 1", &[]).expect(2, &["Save it as CSV"]);
}

#[test]
fn moodles_worksheet_goes_by_number_and_its_gradebook_by_name() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    for (student, source) in [("Zoë Muñoz_71", SOLUTION), ("Sam Roe_72", MAIN)] {
        let path = format!("class/{student}_assignsubmission_file/main.rs");
        workbook.write(&path, workbook.read(source));
    }
    let worksheet = "Identifier,Full name,Status,Grade,Maximum Grade\n\
        Participant 71,Zoë Muñoz,Submitted for grading - 2 hours late,@,1.00\n\
        Participant 72,Sam Roe,Submitted for grading,#,1.00\n\
        Participant 73,Sam Roe,No submission,,1.00\n";
    workbook.write("book.csv", worksheet.replace(['@', '#'], ""));
    fill(&workbook, "Grade", &[])
        .expect(0, &["71,yes", "72,no", "no submission from Sam Roe (73)"]);
    assert_eq!(workbook.read("book.csv"), worksheet.replace('@', "1").replace('#', "0"));

    // Here the two of one name cannot be told apart, and 72 is somebody else's number.
    let gradebook = "First name,Last name,ID number,Assignment: Lab 1 (Real)\n\
        Zoe,Munoz,72,@\nSam,Roe,s2,-\nSam,Roe,s3,-\n";
    workbook.write("book.csv", gradebook.replace('@', "-"));
    fill(&workbook, "Lab 1", &[]).expect(0, &["could be Sam Roe (s2) or Sam Roe (s3)"]);
    assert_eq!(workbook.read("book.csv"), gradebook.replace('@', "1"));
}

#[test]
fn a_cell_with_a_word_in_it_is_kept() {
    let Some(workbook) = canvas_class() else { return };
    let book = |first: &str, second: &str| CANVAS.replace('@', first).replace('#', second);
    for [first, second] in [["EX", "ex"], ["Excused", "N/A"], ["Befreit", "NaN"], ["B+", "50%"]] {
        workbook.write("book.csv", book(first, second));
        let warning = format!("Roe, Sam (12) says {second:?}");
        fill(&workbook, "Lab 1", &[]).expect(0, &["Filled 0 cells", &warning, "empty it"]);
        assert_eq!(workbook.read("book.csv"), book(first, second));
    }
    workbook.write("book.csv", book("-", "\"1,000.00\""));
    fill(&workbook, "Lab 1", &[]).expect(0, &[]);
    assert_eq!(workbook.read("book.csv"), book("1", "0"));
}
