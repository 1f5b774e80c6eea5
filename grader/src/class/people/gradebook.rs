//! One column of the gradebook that Canvas or Moodle exported.

use super::sheet::Sheet;
use super::{Person, match_up, roster};
use crate::class::marks::{Marks, Student, tidy};
use crate::course::{Workbook, backup};
use crate::files::{self, shown};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Gradebook {
    path: PathBuf,
    sheet: Sheet,
    /// Each with the index of their row.
    students: Vec<(usize, Person)>,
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
        let students = roster::students_in(&sheet, path)?;
        let headings = Vec::from_iter(sheet.header.texts());
        let those_with = |form: fn(&str) -> String| {
            Vec::from_iter((0..headings.len()).filter(|&at| form(headings[at]) == form(column)))
        };
        let exact = those_with(|heading| heading.trim().to_lowercase());
        let column = match (if exact.is_empty() { those_with(bare_name) } else { exact })[..] {
            [only] => only,
            [] => bail!(
                "{} has no column {column:?}. Make the assignment before you export, or name one of: {}.",
                shown(path),
                headings.join(", ")
            ),
            [a, b, ..] => bail!(
                "{column:?} could be {:?} or {:?} in {}. Give the whole heading.",
                headings[a],
                headings[b],
                shown(path)
            ),
        };
        ensure!(
            !roster::is_about_the_student(&sheet, column),
            "the column {:?} says who the student is. Name the assignment's column.",
            headings[column]
        );
        Ok(Self { path: path.to_owned(), sheet, students, column })
    }

    fn rows_of(&self, marks: &Marks) -> Vec<(usize, Result<usize, String>)> {
        let present = marks.students.iter().enumerate().filter(|(_, it)| !it.is_absent);
        let (indices, people): (Vec<_>, Vec<_>) = present.map(|(at, it)| (at, &it.person)).unzip();
        let listed = Vec::from_iter(self.students.iter().map(|(_, person)| person));
        let rows = match_up(&people, &listed).into_iter();
        indices.into_iter().zip(rows.map(|it| it.map(|at| self.students[at].0))).collect()
    }

    /// Moodle's download does not say who was late, but its grading worksheet does.
    pub fn add_lateness(&self, marks: &mut Marks) {
        let Some(status) = self.sheet.column(&["status"]) else { return };
        for (student, row) in self.rows_of(marks) {
            if let Ok(row) = row {
                let is_late = self.sheet.rows[row].cell(status).split(' ').any(|it| it == "late");
                marks.students[student].late.get_or_insert(is_late);
            }
        }
    }

    /// A cell that has no mark to take is left as it is.
    pub fn fill(&self, workbook: &Workbook, marks: &Marks, out_of: Option<f64>) -> Result<Filled> {
        let point = if self.sheet.has_decimal_commas() { "," } else { "." };
        let mut texts = BTreeMap::new();
        let mut matched = BTreeSet::new();
        let mut warnings = Vec::new();
        for (student, row) in self.rows_of(marks) {
            let student = &marks.students[student];
            let label = student.person.label();
            matched.extend(row.clone());
            match (row, score(student, out_of)) {
                (Ok(row), Some(score)) => {
                    drop(texts.insert(row, score.to_string().replace('.', point)))
                }
                (Ok(_), None) => {
                    warnings.push(format!("{label} is not marked, so their cell is as it was"))
                }
                (Err(why), _) => warnings.push(format!("not in the gradebook: {label}; {why}")),
            }
        }
        for (_, person) in self.students.iter().filter(|(row, _)| !matched.contains(row)) {
            warnings
                .push(format!("no hand-in from {}, so their cell is as it was", person.label()));
        }
        let possible = marks.students[0].possible();
        if let Some(stated) = self.out_of().filter(|it| out_of.is_none() && *it != possible) {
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

    /// What the column is out of, if the sheet says.
    fn out_of(&self) -> Option<f64> {
        let rows = &self.sheet.rows;
        let text = match self.sheet.column(&["maximum grade"]) {
            Some(column) => rows[0].cell(column),
            None => {
                rows.iter().find(|row| row.cell(0) == roster::POINTS_POSSIBLE)?.cell(self.column)
            }
        };
        text.replace(',', ".").parse().ok()
    }
}

fn score(student: &Student, out_of: Option<f64>) -> Option<f64> {
    let total = student.total()?;
    Some(match out_of.filter(|_| total > 0.0) {
        Some(out_of) => tidy((100.0 * out_of * total / student.possible()).round() / 100.0),
        None => total,
    })
}

/// `lab 1`, for Canvas's `Lab 1 (4711)` and for Moodle's `Assignment: Lab 1 (Real)`.
fn bare_name(heading: &str) -> String {
    let heading = heading.trim().to_lowercase();
    let name = heading.strip_prefix("assignment: ").unwrap_or(&heading);
    match name.strip_suffix(')').and_then(|it| it.rsplit_once(" (")) {
        Some((name, added)) if added == "real" || added.parse::<u64>().is_ok() => name.to_owned(),
        _ => name.to_owned(),
    }
}
