//! The students in a sheet: a plain roster, or an export from Canvas or Moodle.

use super::Person;
use super::moodle::{self, Export, Worksheet};
use super::sheet::{Row, Sheet};
use anyhow::{Result, bail, ensure};
use files::shown;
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
/// The name of the row where Canvas gives what each column is out of.
pub(super) const POINTS_POSSIBLE: &str = "Points Possible";
/// Whom Canvas adds for its Student View.
const TEST_STUDENT: [&str; 2] = ["Student, Test", "Test Student"];

pub fn read(path: &Path) -> Result<Vec<Person>> {
    let sheet = Sheet::read(path)?;
    let students = students_in(&sheet, &Columns::of(&sheet), path)?;
    Ok(students.into_iter().map(|(_, person)| person).collect())
}

/// The columns that say who a student is.
pub(super) struct Columns {
    ids: Vec<usize>,
    /// The full name, or its parts.
    names: Vec<usize>,
    canvas: Option<usize>,
    pub worksheet: Option<Worksheet>,
    /// Whether it is Moodle's export, in another language than English.
    pub is_translated: bool,
}

impl Columns {
    pub fn of(sheet: &Sheet) -> Self {
        let mut ids = Vec::from_iter(IDS.into_iter().filter_map(|name| sheet.column(&[name])));
        let mut names = match sheet.column(&FULL_NAME) {
            Some(full) => vec![full],
            None => [sheet.column(&FIRST_NAME), sheet.column(&LAST_NAME)]
                .into_iter()
                .flatten()
                .collect(),
        };
        let is_from_canvas = sheet.column(&["student", "lastname"]) == Some(0)
            && sheet.column(&["section", "sis user id", "sis login id"]).is_some();
        let canvas = sheet.column(&["id"]).filter(|_| is_from_canvas);

        // With a `name`, it is a roster, unless all else is a worksheet's that is half translated.
        let may_be_a_roster = ids.contains(&0) || names.contains(&0);
        let worksheet = Worksheet::of(sheet, may_be_a_roster).filter(|it| {
            it.is_in_english || names.is_empty() || !may_be_a_roster && it.maximum.is_some()
        });
        let has_other_names = names.is_empty() && ids.iter().all(|&id| id > Export::LAST_NAME);
        let export = Export::of(sheet).filter(|_| worksheet.is_none() && has_other_names);
        if let Some(worksheet) = worksheet.as_ref().filter(|it| !it.is_in_english) {
            names = Vec::from_iter(worksheet.name());
            // `Teilnehmer/in71` cannot name a folder.
            ids.retain(|&id| id != 0 || !sheet.rows[0].cell(0).contains('/'));
            ids.extend(moodle::addresses(sheet));
        } else if let Some(export) = &export {
            names = vec![Export::FIRST_NAME, Export::LAST_NAME];
            ids.extend(export.id_number.into_iter().chain(moodle::addresses(sheet)));
        }
        Self { ids, names, canvas, worksheet, is_translated: export.is_some() }
    }

    pub fn contains(&self, column: usize) -> bool {
        let identifier = self.worksheet.as_ref().map(|worksheet| &worksheet.identifier);
        self.ids.iter().chain(&self.names).chain(identifier).any(|&own| own == column)
    }
}

/// Each with the index of their row.
pub(super) fn students_in(
    sheet: &Sheet,
    Columns { ids, names, canvas, worksheet, .. }: &Columns,
    path: &Path,
) -> Result<Vec<(usize, Person)>> {
    ensure!(
        !ids.is_empty() || worksheet.is_some(),
        "{} needs a column `id` in its first row, or to be an export from Canvas or Moodle with its columns in their order. Its first row has: {}.",
        shown(path),
        Vec::from_iter(sheet.header.texts().take(12)).join(", ")
    );
    ensure!(
        sheet.rows.len() <= MAX_STUDENTS,
        "{} has more than the limit of {MAX_STUDENTS} rows. Split it by section.",
        shown(path)
    );

    let mut students = Vec::new();
    for (index, row) in sheet.rows.iter().enumerate() {
        let id = |&column: &usize| Some(id_in(row.cell(column))).filter(|id| !id.is_empty());
        let name = Vec::from_iter(names.iter().map(|&column| row.cell(column))).join(" ");
        let identifier = worksheet.as_ref().and_then(|it| id(&it.identifier));
        let (pseudonym, moodle) = identifier.and_then(|it| moodle::participant(&it)).unzip();
        let mut person = Person {
            name: Vec::from_iter(name.split_whitespace()).join(" "),
            ids: ids.iter().filter_map(id).collect(),
            canvas: canvas.as_ref().and_then(id),
            moodle,
            pseudonym: pseudonym.unwrap_or_default(),
            is_anonymous: false,
        };
        let is_canvass_own = person.name == POINTS_POSSIBLE
            || canvas.is_some() && TEST_STUDENT.contains(&person.name.as_str());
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
