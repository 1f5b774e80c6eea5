//! From judgements to each student's marks.

use super::class::{Candidate, Class};
use super::{Judgements, Question};
use crate::class::journal::Judgement;
use crate::class::marks::{Mark, Status, Student, tidy};
use crate::class::submission::Work;
use analysis::findings::Verdict;
use std::collections::BTreeMap;

pub fn students(class: &Class, judgements: &Judgements) -> Vec<Student> {
    let student = |candidate: &Candidate| {
        let Candidate { person, late, is_absent, questions, contents, .. } = candidate;
        let missing = contents.problem.as_deref().unwrap_or("not handed in");
        let work = class.questions[questions.clone()].iter().zip(&contents.work);
        Student {
            person: person.clone(),
            late: *late,
            is_absent: *is_absent,
            problem: contents.problem.clone(),
            remarks: contents.remarks.clone(),
            exercises: work.map(|(it, work)| best_mark(it, work, judgements, missing)).collect(),
        }
    };
    let mut students = Vec::from_iter(class.candidates.iter().map(student));
    let mut all = class.candidates.iter().zip(&students);
    let unsettled =
        all.find(|(candidate, student)| candidate.is_in_doubt && student.total().is_none());
    if let Some(sender) = unsettled.map(|(candidate, _)| candidate.person.label()) {
        students.iter_mut().filter(|it| it.is_absent).for_each(|it| take_back_zero(it, &sender));
    }
    students
}

/// A zero is only for a student who surely sent nothing.
fn take_back_zero(absent: &mut Student, sender: &str) {
    let why = format!(
        "nothing was handed in under this name or id, but that of {sender} may be theirs; settle that first"
    );
    for mark in &mut absent.exercises {
        (mark.points, mark.status) = (None, Status::Refused);
        mark.reason = format!("NOT MARKED: {why}");
    }
    absent.problem = Some(why);
}

fn best_mark(question: &Question, work: &[Work], judgements: &Judgements, missing: &str) -> Mark {
    let exercise = &question.versions[0].exercise;
    let possible = exercise.manifest.points.0;
    let zero = |status, reason: &str| Mark {
        name: exercise.slug.clone(),
        status,
        track: None,
        verdict: None,
        points: Some(0.0),
        possible,
        reason: reason.to_owned(),
        key: None,
    };
    let of_one = |work: &Work| {
        let found = match work {
            Work::Found(found) => found,
            Work::Refused(why) => return zero(Status::Refused, why),
            Work::Unclear(why) => {
                return Mark {
                    points: None,
                    ..zero(Status::Refused, &format!("NOT MARKED: {why}"))
                };
            }
        };
        let track = Some(found.language.name);
        let key = question.key(found);
        match &judgements[&key] {
            Ok(Judgement { verdict, reason, share }) => Mark {
                track,
                verdict: Some(*verdict),
                points: Some(if *verdict == Verdict::Fixed {
                    possible
                } else {
                    tidy(share * possible)
                }),
                key: Some(key),
                ..zero(Status::Marked, reason)
            },
            Err(error) => {
                let reason = format!("NOT MARKED, because the grader failed: {error}");
                Mark { track, points: None, ..zero(Status::GraderFailed, &reason) }
            }
        }
    };
    // A fix on either track counts, so one that could not be marked comes before one that failed.
    let rank = |mark: &Mark| match mark.status {
        _ if mark.verdict == Some(Verdict::Fixed) => 0,
        Status::GraderFailed => 1,
        _ if mark.points.is_none() => 2,
        _ if mark.points > Some(0.0) => 3,
        Status::Refused => 4,
        _ => 5,
    };
    let best = work.iter().map(of_one).min_by_key(rank);
    best.unwrap_or_else(|| zero(Status::Missing, missing))
}

/// Each exercise's slug with the indices of the students who sent the very same program for it.
pub fn identical(class: &Class) -> Vec<(String, Vec<usize>)> {
    let mut senders: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (student, Candidate { questions, contents, .. }) in class.candidates.iter().enumerate() {
        for (question, work) in class.questions[questions.clone()].iter().zip(&contents.work) {
            let exercise = &question.versions[0].exercise;
            for found in work.iter().filter_map(Work::found).filter(|it| !it.is_the_starter) {
                senders
                    .entry((exercise.number, &exercise.slug, &found.digest))
                    .or_default()
                    .push(student);
            }
        }
    }
    senders.retain(|_, students| students.len() > 1);
    senders.into_iter().map(|((_, slug, _), students)| (slug.clone(), students)).collect()
}
