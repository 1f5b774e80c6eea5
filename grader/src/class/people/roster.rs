//! The students in a sheet: a plain roster, or an export from Canvas or Moodle.

use super::Person;
use super::sheet::{Row, Sheet};
use crate::files::shown;
use anyhow::{Result, bail, ensure};
use std::path::Path;

const MAX_STUDENTS: usize = 5000;
/// The best for naming a student's folder comes first.
const IDS: [&str; 9] = [
    "id",
    "student id",
    "id number",
    "sis user id",
    "sis login id",
    "username",
    "email address",
    "email",
    "e-mail",
];
const FULL_NAME: [&str; 4] = ["student", "name", "full name", "student name"];
const FIRST_NAME: [&str; 3] = ["first name", "firstname", "given name"];
const LAST_NAME: [&str; 4] = ["last name", "lastname", "surname", "family name"];
/// The column of Moodle's grading worksheet that has `Participant 123`.
const PARTICIPANT: [&str; 1] = ["identifier"];
/// The name of the row where Canvas gives what each column is out of.
pub(super) const POINTS_POSSIBLE: &str = "Points Possible";
/// Whom Canvas adds for its Student View.
const TEST_STUDENT: [&str; 2] = ["Student, Test", "Test Student"];

pub fn read(path: &Path) -> Result<Vec<Person>> {
    let students = students_in(&Sheet::read(path)?, path)?;
    Ok(students.into_iter().map(|(_, person)| person).collect())
}

/// Whether a column says who the student is.
pub(super) fn is_about_the_student(sheet: &Sheet, column: usize) -> bool {
    let names = [&IDS[..], &FULL_NAME, &FIRST_NAME, &LAST_NAME, &PARTICIPANT].concat();
    names.into_iter().any(|name| sheet.column(&[name]) == Some(column))
}

/// Each with the index of their row.
pub(super) fn students_in(sheet: &Sheet, path: &Path) -> Result<Vec<(usize, Person)>> {
    let ids = Vec::from_iter(IDS.into_iter().filter_map(|name| sheet.column(&[name])));
    let participant = sheet.column(&PARTICIPANT);
    let [full, first, last] = [&FULL_NAME[..], &FIRST_NAME, &LAST_NAME].map(|it| sheet.column(it));
    ensure!(
        !ids.is_empty() || participant.is_some(),
        "{} needs a column `id` in its first row, or to be an export from Canvas or Moodle. Its first row has: {}.",
        shown(path),
        Vec::from_iter(sheet.header.texts().take(12)).join(", ")
    );
    ensure!(
        sheet.rows.len() <= MAX_STUDENTS,
        "{} has more than the limit of {MAX_STUDENTS} rows. Split it by section.",
        shown(path)
    );
    let is_from_canvas = sheet.column(&["student"]) == Some(0)
        && sheet.column(&["section", "sis user id", "sis login id"]).is_some();
    let canvas = sheet.column(&["id"]).filter(|_| is_from_canvas);

    let mut students = Vec::new();
    for (index, row) in sheet.rows.iter().enumerate() {
        let text = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let id = |column| Some(id_in(text(column))).filter(|id| !id.is_empty());
        let name = match full {
            Some(_) => text(full).to_owned(),
            None => format!("{} {}", text(first), text(last)).trim().to_owned(),
        };
        let mut person = Person {
            name,
            ids: ids.iter().filter_map(|&column| id(Some(column))).collect(),
            canvas: id(canvas),
            moodle: id(participant).map(|it| it.replace(|c: char| !c.is_ascii_digit(), "")),
        };
        let is_canvass_own = person.name == POINTS_POSSIBLE
            || is_from_canvas && TEST_STUDENT.contains(&person.name.as_str());
        if is_canvass_own || person.label().is_empty() {
            continue;
        }
        check_is_not_rounded(&person, row, path)?;
        person.ids.retain(|id| !is_rounded(id));
        students.push((index, person));
    }
    ensure!(!students.is_empty(), "{} has no students below its first row.", shown(path));
    Ok(students)
}

/// Without what a spreadsheet adds to a number, or people add to keep it from doing so.
fn id_in(cell: &str) -> String {
    let cell = cell.strip_prefix("=\"").and_then(|it| it.strip_suffix('"')).unwrap_or(cell);
    let cell = cell.trim_start_matches('\'');
    match cell.split_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.parse::<u64>().is_ok() => whole.to_owned(),
        _ => cell.to_owned(),
    }
}

/// As in `1.23457E+11`.
fn is_rounded(id: &str) -> bool {
    id.to_lowercase().contains("e+") && id.replace(',', ".").parse::<f64>().is_ok()
}

fn check_is_not_rounded(person: &Person, row: &Row, path: &Path) -> Result<()> {
    if let Some(id) = person.id().filter(|id| is_rounded(id)) {
        bail!(
            "{}, row {}: a spreadsheet has rounded an id to {id}, and its digits are lost. Export the file again, and keep that column as text.",
            shown(path),
            row.number
        );
    }
    Ok(())
}
