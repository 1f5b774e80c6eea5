//! Who handed in what, and which exercises each is marked on.

use super::{Question, Request, Set, papers};
use crate::class::people::Person;
use crate::class::people::matching::List;
use crate::class::submission::download::{self, Submission};
use crate::class::submission::{Contents, Reader};
use crate::course::{Exercise, Workbook};
use anyhow::{Result, ensure};
use files::shown;
use std::ops::Range;
use std::path::Path;

pub struct Class {
    pub questions: Vec<Question>,
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub person: Person,
    pub late: Option<bool>,
    /// On the exam's roster, with no submission.
    pub is_absent: bool,
    /// Whether this submission of an exam may be somebody else's, unless it passes.
    pub is_in_doubt: bool,
    /// The indices of their questions.
    pub questions: Range<usize>,
    pub contents: Contents,
}

impl Class {
    pub fn read(workbook: &Workbook, request: &Request<'_>, scratch: &Path) -> Result<Self> {
        let list = List::of(match &request.set {
            Set::Exam(exam) => &exam.students,
            Set::Exercises(_) => request.enrolled,
        });
        let (submissions, strays) = download::submissions(request.paths, &list, scratch)?;
        for name in strays {
            workbook
                .warn(&format!("{name} is in the download, but its name does not say whose it is"));
        }
        ensure!(
            !submissions.is_empty(),
            "no submission was found. Name a download, or each student's work."
        );
        match &request.set {
            Set::Exercises(exercises) => {
                Self::of_a_course(workbook, request, exercises, submissions, scratch)
            }
            Set::Exam(exam) => papers::class_of(exam, submissions, scratch),
        }
    }

    fn of_a_course(
        workbook: &Workbook,
        request: &Request<'_>,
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
        let is_the_only_one = submissions.len() == 1 && !request.is_one_student;
        for Submission { person, late, parts, doubt, may_be_a_class } in submissions {
            let mut contents = reader.read(&parts, &marked)?;
            let rivals = contents.rivals.as_ref().filter(|_| may_be_a_class && is_the_only_one);
            let crowd = rivals.map(|[a, b]| {
                format!(
                    "{a} and {b} in it have the same exercise, so it may be a whole class's; name each student's folder, as in {}, or remove the spare copy",
                    shown(&request.paths[0].with_extension("").join("*"))
                )
            });
            if let Some(why) = doubt.or(crowd) {
                contents.withhold(&why);
            }
            candidates.push(Candidate {
                person,
                late,
                is_absent: false,
                is_in_doubt: false,
                questions: 0..marked.len(),
                contents,
            });
        }
        Ok(Self { questions, candidates })
    }
}
