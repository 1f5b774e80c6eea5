//! A class's marks, and the four forms in which they are written.

use super::people::Person;
use crate::course::toml_file::FORMAT;
use analysis::findings::Verdict;
use analysis::render::markup::escape;
use analysis::render::printable;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::HashSet;

pub struct Marks {
    pub seed: u64,
    pub device: &'static str,
    /// Whether the students come from a download or a roster, and not just from folders' names.
    pub has_ids: bool,
    pub students: Vec<Student>,
    /// An exercise, with the indices of students who sent the very same program for it.
    pub identical: Vec<(String, Vec<usize>)>,
}

pub struct Student {
    pub person: Person,
    pub late: Option<bool>,
    /// On an exam's roster, with no submission.
    pub is_absent: bool,
    /// What is wrong with the submission as a whole.
    pub problem: Option<String>,
    pub remarks: Vec<String>,
    pub exercises: Vec<Mark>,
}

#[derive(Serialize)]
pub struct Mark {
    pub name: String,
    pub status: Status,
    /// Of the program that was marked.
    pub track: Option<&'static str>,
    pub verdict: Option<Verdict>,
    /// `None` if the grader failed, or could not tell what to mark. That is no zero.
    pub points: Option<f64>,
    pub possible: f64,
    /// Why points were lost; empty if none were.
    pub reason: String,
    /// Of the judgement, in the journal.
    #[serde(skip)]
    pub key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Marked,
    Missing,
    /// It is there, but ambiguous, too large or behind a link.
    Refused,
    GraderFailed,
}

/// Sums of fractions come out as 0.30000000000000004 otherwise.
pub fn tidy(points: f64) -> f64 {
    (points * 1e6).round() / 1e6 + 0.0
}

impl Student {
    fn name(&self) -> &str {
        let name = &self.person.name;
        self.person.id().filter(|_| name.is_empty()).unwrap_or(name)
    }

    pub fn total(&self) -> Option<f64> {
        self.exercises.iter().map(|mark| mark.points).sum::<Option<f64>>().map(tidy)
    }

    pub fn possible(&self) -> f64 {
        tidy(self.exercises.iter().map(|mark| mark.possible).sum())
    }

    fn notes(&self) -> String {
        let mut notes = Vec::from_iter(self.problem.clone());
        let mut missing = Vec::new();
        for mark in &self.exercises {
            if mark.status == Status::Missing {
                missing.push(mark.name.as_str());
            } else if let Some(reason) = mark.reason.lines().next() {
                notes.push(format!("{}: {reason}", mark.name));
            }
        }
        // Where all are missing, the submission's problem has said so.
        if !missing.is_empty() && missing.len() < self.exercises.len() {
            notes.push(format!("not handed in: {}", missing.join(", ")));
        }
        notes.extend(self.remarks.clone());
        notes.join(" | ")
    }
}

/// A spreadsheet would run a cell that starts like a formula, so such a one gets an apostrophe.
fn as_text(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

impl Marks {
    /// What the instructor should look into.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut names = HashSet::new();
        for student in &self.students {
            let name = student.person.label();
            if !names.insert(name.clone()) {
                warnings.push(format!(
                    "two submissions are named {name}; their rows are in the order given"
                ));
            }
            let refused = student.exercises.iter().filter(|mark| mark.status == Status::Refused);
            let mut problems = Vec::from_iter(refused.map(|mark| &mark.reason));
            problems.dedup();
            let is_new = |own: &&String| !problems.iter().any(|reason| reason.contains(*own));
            for problem in student.problem.iter().filter(is_new).chain(problems.clone()) {
                warnings.push(format!("{name}: {problem}"));
            }
        }
        for (exercise, students) in &self.identical {
            warnings.push(format!(
                "identical programs for {exercise}: {}",
                self.labels(students).join("; ")
            ));
        }
        warnings
    }

    fn labels(&self, students: &[usize]) -> Vec<String> {
        students.iter().map(|&index| self.students[index].person.label()).collect()
    }

    /// For each exercise that somebody else has sent the same program for, the first who has.
    fn same_as(&self, student: usize) -> String {
        let groups = self.identical.iter().filter(|(_, students)| students.contains(&student));
        let note = |(exercise, students): &(String, Vec<usize>)| {
            let other = &self.students[students[usize::from(students[0] == student)]];
            let more = if students.len() > 2 {
                format!(" and {} more", students.len() - 2)
            } else {
                String::new()
            };
            format!("{exercise}: {}{more}", other.person.label())
        };
        Vec::from_iter(groups.map(note)).join(" | ")
    }

    pub fn csv(&self) -> Result<String> {
        let mut table = csv::Writer::from_writer(Vec::new());
        let mut header = vec!["student".to_owned()];
        header.extend(self.students[0].exercises.iter().map(|mark| as_text(&mark.name)));
        header.extend(["total", "possible", "notes"].map(String::from));
        if self.has_ids {
            header.extend(["id", "late", "same_as"].map(String::from));
        }
        table.write_record(header)?;

        let cell =
            |points: Option<f64>| points.map(|points| points.to_string()).unwrap_or_default();
        for (index, student) in self.students.iter().enumerate() {
            let mut row = vec![as_text(student.name())];
            row.extend(student.exercises.iter().map(|mark| cell(mark.points)));
            row.push(cell(student.total()));
            row.push(student.possible().to_string());
            row.push(as_text(&student.notes()));
            if self.has_ids {
                row.push(as_text(student.person.id().map_or("", String::as_str)));
                row.push(
                    student.late.map_or("", |late| if late { "yes" } else { "no" }).to_owned(),
                );
                row.push(as_text(&self.same_as(index)));
            }
            table.write_record(row)?;
        }
        Ok(String::from_utf8(table.into_inner()?)?)
    }

    pub fn json(&self) -> String {
        let student = |student: &Student| {
            json!({
                "student": student.name(),
                "id": student.person.id().filter(|_| self.has_ids),
                "late": student.late,
                "remarks": student.remarks,
                "problem": student.problem,
                "total": student.total(),
                "possible": student.possible(),
                "exercises": student.exercises,
            })
        };
        let students: Vec<_> = self.students.iter().map(student).collect();
        let group = |(exercise, students): &(String, Vec<usize>)| json!({ "exercise": exercise, "students": self.labels(students) });
        let identical: Vec<_> = self.identical.iter().map(group).collect();
        let marks = json!({
            "format": FORMAT, "seed": self.seed, "device": self.device,
            "students": students, "identical": identical,
        });
        format!("{marks}\n")
    }

    /// A suite for each student, and a case for each exercise.
    pub fn junit(&self) -> String {
        let mut xml =
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"leaklings\">\n"
                .to_owned();
        for student @ Student { exercises, .. } in &self.students {
            let element = |mark: &Mark| match mark.points {
                None => "error",
                _ if mark.verdict == Some(Verdict::Fixed) => "",
                _ => "failure",
            };
            let count = |kind: &str| exercises.iter().filter(|mark| element(mark) == kind).count();
            let name = escape(student.name());
            let tests = exercises.len();
            let failures = count("failure");
            let errors = count("error");
            xml += &format!(
                "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\">\n"
            );
            xml += &format!(
                "    <properties><property name=\"seed\" value=\"{}\"/></properties>\n",
                self.seed
            );
            for mark in exercises {
                let summary = escape(mark.reason.lines().next().unwrap_or_default());
                let details = escape(&mark.reason);
                let body = match element(mark) {
                    "" => String::new(),
                    kind => format!("<{kind} message=\"{summary}\">{details}</{kind}>"),
                };
                xml += &format!(
                    "    <testcase classname=\"{name}\" name=\"{}\">{body}</testcase>\n",
                    escape(&mark.name)
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }

    /// Gradescope's `results.json`, which is about one student.
    pub fn gradescope(&self) -> String {
        let student = &self.students[0];
        let summary =
            student.problem.iter().map(|problem| format!("About this submission: {problem}.\n"));
        let output: String = summary.chain([format!("Marked with seed {}.", self.seed)]).collect();
        let Some(score) = student.total() else {
            // With no score, Gradescope shows a failure and not a zero.
            return format!(
                "{}\n",
                json!({ "output": format!("There is no mark yet. {}", student.notes()), "output_format": "text" })
            );
        };
        let test = |mark: &Mark| {
            let passed = mark.verdict == Some(Verdict::Fixed);
            json!({
                "name": mark.name,
                "score": mark.points,
                "max_score": mark.possible,
                "status": if passed { "passed" } else { "failed" },
                "output": if passed { "fixed" } else { &mark.reason },
                "visibility": "visible",
            })
        };
        let tests: Vec<_> = student.exercises.iter().map(test).collect();
        let results = json!({
            "score": score, "output": output, "tests": tests,
            "output_format": "text", "test_output_format": "text", "test_name_format": "text",
        });
        format!("{results}\n")
    }
}
