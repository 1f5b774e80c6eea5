//! Who handed in what, and which exercises each is marked on.

use super::{Question, Request, Set};
use crate::class::exam::Exam;
use crate::class::hand_in::download::{self, Submission};
use crate::class::hand_in::{HandIn, Reader, Work};
use crate::class::people::{Person, match_up};
use crate::course::{Exercise, Workbook};
use anyhow::Result;
use std::ops::Range;
use std::path::Path;

pub struct Class {
    pub questions: Vec<Question>,
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub person: Person,
    pub late: Option<bool>,
    /// On the exam's roster, with no hand-in.
    pub is_absent: bool,
    /// The indices of their questions.
    pub questions: Range<usize>,
    pub hand_in: HandIn,
}

impl Class {
    pub fn read(workbook: &Workbook, request: &Request<'_>, scratch: &Path) -> Result<Self> {
        let (submissions, strays) = download::submissions(request.paths, scratch)?;
        for name in strays {
            workbook
                .warn(&format!("{name} is in the download, but its name does not say whose it is"));
        }
        match &request.set {
            Set::Exercises(exercises) => {
                Self::of_a_course(workbook, exercises, submissions, scratch)
            }
            Set::Exam(exam) => Self::of_an_exam(exam, submissions, scratch),
        }
    }

    fn of_a_course(
        workbook: &Workbook,
        exercises: &[Exercise],
        submissions: Vec<Submission>,
        scratch: &Path,
    ) -> Result<Self> {
        let question = |exercise: &Exercise| Question::new(exercise.slug.clone(), exercise);
        let questions = exercises.iter().map(question).collect::<Result<Vec<_>>>()?;
        // A file from another week must not be taken for one of this week's.
        let known = workbook.folders.iter().flat_map(|it| workbook.exercise_on_any_track(&it.slug));
        let reader = Reader::new(known.collect(), scratch);
        let marked = Vec::from_iter(questions.iter().map(Question::with_starters));
        let mut candidates = Vec::new();
        for Submission { person, late, parts } in submissions {
            let hand_in = reader.read(&parts, &marked)?;
            candidates.push(Candidate {
                person,
                late,
                is_absent: false,
                questions: 0..marked.len(),
                hand_in,
            });
        }
        Ok(Self { questions, candidates })
    }

    /// In the roster's order, and then those who are not on it.
    fn of_an_exam(exam: &Exam, submissions: Vec<Submission>, scratch: &Path) -> Result<Self> {
        let mut questions = Vec::new();
        let mut candidates = Vec::new();
        for (row, person) in exam.students.iter().enumerate() {
            questions.push(Question::new(person.label(), &exam.exercise_of(person)?)?);
            let problem = Some("nothing was handed in under this name or id".to_owned());
            candidates.push(Candidate {
                person: person.clone(),
                late: None,
                is_absent: true,
                questions: row..row + 1,
                hand_in: HandIn { problem, work: vec![Vec::new()], ..HandIn::default() },
            });
        }

        let senders = Vec::from_iter(submissions.iter().map(|it| &it.person));
        let rows = match_up(&senders, &Vec::from_iter(&exam.students));
        for (Submission { person, late, parts }, row) in submissions.into_iter().zip(rows) {
            match row {
                Ok(row) => {
                    let own = questions[row].with_starters();
                    let candidate = &mut candidates[row];
                    candidate.hand_in =
                        Reader::new(vec![own.0.clone()], scratch).read(&parts, &[own])?;
                    (candidate.late, candidate.is_absent) = (late, false);
                    // The gradebook may know them only as the download does.
                    let listed = &mut candidate.person;
                    listed.canvas = person.canvas.or(listed.canvas.take());
                    listed.moodle = person.moodle.or(listed.moodle.take());
                    if listed.name.is_empty() {
                        listed.name = person.name;
                    }
                }
                Err(why) => {
                    let why = format!(
                        "it was not matched to the exam's roster: {why}; name it after the student's id"
                    );
                    let hand_in =
                        HandIn { work: vec![vec![Work::Unclear(why)]], ..HandIn::default() };
                    // All the papers have the same name and points, so any will do for the row.
                    candidates.push(Candidate {
                        person,
                        late,
                        is_absent: false,
                        questions: 0..1,
                        hand_in,
                    });
                }
            }
        }
        Ok(Self { questions, candidates })
    }
}
