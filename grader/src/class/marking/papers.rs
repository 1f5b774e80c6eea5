//! Gives each submission of an exam to its student, and so to their paper.

use super::Question;
use super::class::{Candidate, Class};
use crate::class::exam::Exam;
use crate::class::people::Person;
use crate::class::people::matching::{List, Sign};
use crate::class::submission::download::Submission;
use crate::class::submission::{Contents, Reader, Work};
use crate::course::Source;
use anyhow::{Result, bail};
use std::collections::HashSet;
use std::path::Path;

const RENAME: &str = "put it in a folder that is named after the student's id";

/// In the roster's order, and then those who are not on it.
pub fn class_of(exam: &Exam, submissions: Vec<Submission>, scratch: &Path) -> Result<Class> {
    let mut class = all_absent(exam)?;
    let mut list = List::of(&exam.students);
    // The roster may be the worksheet of another assignment, whose participants have other numbers.
    let is_renumbered = submissions.iter().all(|it| list.find(&it.person).is_err());
    if is_renumbered {
        let unnumbered = |person: &Person| Person { moodle: None, ..person.clone() };
        list = List::of(&Vec::from_iter(exam.students.iter().map(unnumbered)));
    }
    let claim = |it: &Submission| match &it.doubt {
        Some(why) => Err(why.clone()),
        None => Ok(vec![list.find(&it.person)?.row]),
    };
    let claims = list.without_rivals(submissions.iter().map(claim).collect());
    if let (Err(why), true) = (&claims[0], claims.iter().all(Result::is_err)) {
        bail!(
            "nobody was marked, because no submission was matched to the exam's roster. The first is {}: {why}. Check `--exam`, or {RENAME}.",
            submissions[0].person.label()
        );
    }

    for (Submission { person, late, parts, .. }, claim) in submissions.into_iter().zip(claims) {
        let row = match claim {
            Ok(rows) => rows[0],
            Err(why) => {
                class.candidates.push(unmatched(person, late, &why));
                continue;
            }
        };
        let own = class.questions[row].with_starters();
        let mut contents = Reader::new(vec![own.0.clone()], scratch).read(&parts, &[own])?;
        let is_sure =
            !is_renumbered && list.find(&person).is_ok_and(|it| it.sign > Sign::NumberAlone);
        if !is_sure && !is_work_on(&contents, row, &class.questions)? {
            // Beside the work, and not in its place: a pass shows whose paper it is.
            contents.work[0].push(Work::Unclear(format!(
                "neither the roster nor the files confirm that this is the paper of {}; {RENAME}",
                person.label()
            )));
            class.candidates[row].is_in_doubt = true;
        }
        let candidate = &mut class.candidates[row];
        (candidate.contents, candidate.late, candidate.is_absent) = (contents, late, false);
        learn_from(person, &mut candidate.person);
    }
    Ok(class)
}

fn all_absent(exam: &Exam) -> Result<Class> {
    let mut class = Class { questions: Vec::new(), candidates: Vec::new() };
    for (row, person) in exam.students.iter().enumerate() {
        class.questions.push(Question::of_a_paper(exam, person)?);
        let problem = Some("nothing was handed in under this name or id".to_owned());
        class.candidates.push(Candidate {
            person: person.clone(),
            late: None,
            is_absent: true,
            is_in_doubt: false,
            questions: row..row + 1,
            contents: Contents { problem, work: vec![Vec::new()], ..Contents::default() },
        });
    }
    Ok(class)
}

fn unmatched(person: Person, late: Option<bool>, why: &str) -> Candidate {
    let why = format!("it was not matched to the exam's roster: {why}; {RENAME}");
    let contents = Contents { work: vec![vec![Work::Unclear(why)]], ..Contents::default() };
    // All the papers have the same name and points, so any will do for the row.
    Candidate { person, late, is_absent: false, is_in_doubt: true, questions: 0..1, contents }
}

/// The gradebook may know a student only as the download does.
fn learn_from(sender: Person, listed: &mut Person) {
    let is_a_path = sender.is_named_by_a_path();
    listed.canvas = sender.canvas.or(listed.canvas.take());
    listed.moodle = sender.moodle.or(listed.moodle.take());
    if listed.name.is_empty() {
        // A folder's name is only the id again, perhaps with a date or in another spelling.
        let id = listed.ids.first().filter(|_| is_a_path);
        listed.name = id.cloned().unwrap_or(sender.name);
        listed.is_anonymous = sender.is_anonymous;
    }
}

/// Whether the files are nearer to this paper than to any other. Each paper has its own sizes and
/// random streams, so its lines can stand in for a name.
fn is_work_on(contents: &Contents, paper: usize, papers: &[Question]) -> Result<bool> {
    for found in contents.work[0].iter().filter_map(Work::found) {
        let mut sent = Source::read(found.language, &found.folder)?;
        // What was not sent has been filled in from this paper, and so proves nothing.
        if let Some(names) = &found.sent {
            sent.files.retain(|name, _| names.contains(name));
        }
        let own = lines_of([&sent]);
        let in_common = |paper: &Question| {
            let solutions = paper.versions.iter().map(|version| &version.solution);
            lines_of(paper.starters.iter().chain(solutions)).intersection(&own).count()
        };
        let counts = Vec::from_iter(papers.iter().map(in_common));
        if counts.iter().filter(|&&count| count >= counts[paper]).count() == 1 {
            return Ok(true);
        }
    }
    Ok(false)
}

fn lines_of<'a>(sources: impl IntoIterator<Item = &'a Source>) -> HashSet<&'a [u8]> {
    let files = sources.into_iter().flat_map(|source| source.files.values());
    files.flat_map(|bytes| bytes.split(|&byte| byte == b'\n')).map(<[u8]>::trim_ascii).collect()
}
