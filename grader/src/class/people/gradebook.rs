//! One column of the gradebook that Canvas or Moodle exported.

use super::groups::Groups;
use super::matching::{List, Match, Sign};
use super::roster::{self, Columns};
use super::sheet::{Row, Sheet};
use super::{Person, heading, numbers};
use crate::class::marks::{Marks, Student, tidy};
use crate::course::{Workbook, backup};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Gradebook {
    path: PathBuf,
    sheet: Sheet,
    columns: Columns,
    pub students: Vec<Person>,
    /// For each of the students, the index of their row.
    rows: Vec<usize>,
    column: usize,
}

pub struct Filled {
    pub cells: usize,
    /// Where the file was kept, if it has changed.
    pub backup: Option<PathBuf>,
    pub warnings: Vec<String>,
}

impl Gradebook {
    pub fn open(path: &Path, column: &str) -> Result<Self> {
        let sheet = Sheet::read(path)?;
        let columns = Columns::of(&sheet);
        let (rows, students) = roster::students_in(&sheet, &columns, path)?.into_iter().unzip();
        let column = heading::find(&sheet, &columns, column, path)?;
        ensure!(
            !columns.contains(column),
            "the column {:?} says who the student is. Name the assignment's column.",
            sheet.header.cell(column)
        );
        Ok(Self { path: path.to_owned(), sheet, columns, students, rows, column })
    }

    fn row(&self, student: usize) -> &Row {
        &self.sheet.rows[self.rows[student]]
    }

    /// For each row of the marks, whom it is for: one of the students here, or a group of them.
    fn owners(&self, marks: &Marks) -> Vec<Result<Vec<usize>, String>> {
        let list = List::of(&self.students);
        // Who is absent from an exam counts too, or a namesake could take their row.
        let senders = Vec::from_iter(marks.students.iter().map(|student| &student.person));
        let worksheet = self.columns.worksheet.as_ref();
        let groups =
            worksheet.and_then(|it| Groups::of(&self.sheet, it, &self.rows, &list, &senders));
        let owners_of = |sender: &&Person| {
            if let Some(members) = groups.as_ref().and_then(|groups| groups.members(sender)) {
                return members;
            }
            let Match { row, sign } = list.find(sender)?;
            // Then neither file has names, and the number is Moodle's own in both.
            let is_anonymous = sender.is_anonymous
                && sender.moodle.is_some()
                && worksheet.is_some()
                && self.students[row].name.is_empty();
            match sign > Sign::NumberAlone || is_anonymous {
                true => Ok(vec![row]),
                false => {
                    Err("a row has that number, but there is no name to confirm it".to_owned())
                }
            }
        };
        list.without_rivals(senders.iter().map(owners_of).collect())
    }

    /// Moodle's download does not say who was late, but its grading worksheet does, in words.
    pub fn add_lateness(&self, marks: &mut Marks) {
        let is_in_english = self.columns.worksheet.as_ref().is_some_and(|it| it.is_in_english);
        let Some(status) = self.sheet.column(&["status"]).filter(|_| is_in_english) else { return };
        let is_late =
            |&owner: &usize| self.row(owner).cell(status).split(' ').any(|it| it == "late");
        let owners = self.owners(marks);
        for (student, owners) in marks.students.iter_mut().zip(owners) {
            if let (Ok(owners), false) = (owners, student.is_absent) {
                student.late.get_or_insert(owners.iter().any(is_late));
            }
        }
    }

    /// A cell that has no mark to take is left as it is.
    pub fn fill(&self, workbook: &Workbook, marks: &Marks, out_of: Option<f64>) -> Result<Filled> {
        let mut texts = BTreeMap::new();
        let mut matched = BTreeSet::new();
        let mut warnings = Vec::new();
        let decimal_sign = self.decimal_sign().to_string();
        let students = marks.students.iter().zip(self.owners(marks));
        let mut caution = "";
        for (student, owners) in students.filter(|(student, _)| !student.is_absent) {
            let owners = owners.unwrap_or_else(|why| {
                let (label, advice) = (student.person.label(), self.advice(&student.person));
                warnings.push(format!("not in the gradebook: {label}; {why}. {advice}"));
                caution = "; before you give a zero, see whose the submissions without a row are";
                Vec::new()
            });
            for owner in owners {
                matched.insert(owner);
                let label = self.students[owner].label();
                let cell = self.row(owner).cell(self.column);
                match score(student, out_of) {
                    None => warnings.push(format!("{label} is not marked, so their cell is as it was")),
                    Some(score) if is_a_decision(cell) => warnings.push(format!(
                        "the cell of {label} says {cell:?}, so it is as it was. To give them their {score}, empty it and mark again"
                    )),
                    Some(score) => {
                        let text = score.to_string().replace('.', &decimal_sign);
                        texts.insert(self.rows[owner], text);
                    }
                }
            }
        }
        for owner in (0..self.students.len()).filter(|owner| !matched.contains(owner)) {
            let label = self.students[owner].label();
            warnings
                .push(format!("no submission from {label}, so their cell is as it was{caution}"));
        }
        let possible = marks.students[0].possible();
        let stated = self.maximum().and_then(numbers::parse);
        if let Some(stated) = stated.filter(|it| out_of.is_none() && *it != possible) {
            warnings.push(format!(
                "the column is out of {stated}, and these marks are out of {possible}; `--out-of {stated}` scales them"
            ));
        }

        let bytes = self.sheet.with_column(self.column, &texts);
        let mut kept = None;
        if !texts.is_empty() && std::fs::read(&self.path)? != bytes {
            kept = Some(backup::keep(workbook, "gradebook", &self.path)?);
            files::write(&self.path, bytes)?;
        }
        Ok(Filled { cells: texts.len(), backup: kept, warnings })
    }

    /// What to do about a submission that has no row.
    fn advice(&self, sender: &Person) -> &'static str {
        if sender.moodle.is_some() && self.columns.worksheet.is_none() {
            "Give the assignment's grading worksheet as the gradebook: it has Moodle's numbers and groups"
        } else if sender.canvas.is_some() && sender.is_anonymous {
            "Canvas's export has no anonymous ids, so enter this mark in SpeedGrader"
        } else if sender.is_named_by_a_path() {
            "Name it after the student's id, and mark again"
        } else {
            "Enter this mark by hand, or export the file again if it is out of date"
        }
    }

    /// The cell that says what the column is out of.
    fn maximum(&self) -> Option<&str> {
        match &self.columns.worksheet {
            Some(worksheet) => Some(self.row(0).cell(worksheet.maximum?)),
            None => {
                let is_it = |row: &&Row| row.cell(0) == roster::POINTS_POSSIBLE;
                Some(self.sheet.rows.iter().find(is_it)?.cell(self.column))
            }
        }
    }

    /// That of the grades, if there are any, since another column may have a list such as `1,2`.
    fn decimal_sign(&self) -> char {
        let grades = self.maximum().into_iter().chain(self.sheet.cells_in(self.column));
        let others = (0..self.sheet.width()).rev().filter(|&it| !self.columns.contains(it));
        let mut cells = grades.chain(others.flat_map(|column| self.sheet.cells_in(column)));
        cells.find_map(numbers::decimal_sign).unwrap_or('.')
    }
}

/// Whether a cell has what no mark may replace: `EX` or `Excused`, `N/A` where Canvas did not assign
/// the work, or any other word. Moodle's `-` only says that there is no grade yet.
fn is_a_decision(cell: &str) -> bool {
    !["", "-"].contains(&cell) && numbers::parse(cell).is_none()
}

fn score(student: &Student, out_of: Option<f64>) -> Option<f64> {
    let total = student.total()?;
    Some(match out_of.filter(|_| total > 0.0) {
        Some(out_of) => tidy((100.0 * out_of * total / student.possible()).round() / 100.0),
        None => total,
    })
}
