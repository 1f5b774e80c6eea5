//! Tells what each of the paths given to `grade` is: one student's, or many students'.
//!
//! Moodle's names cannot be mistaken. Canvas's can: a student's own `lab_1_2_main.rs` has the form
//! of user 1's file 2. So the form alone never makes a download.

use super::label::Label;
use super::listing::Listing;
use crate::class::people::Person;
use crate::class::people::matching::{List, Sign};
use files::name_of;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub enum Kind {
    /// One student's, and named after them.
    Student,
    /// One entry of a download, as when the shell has expanded `download/*`.
    Upload(Label),
    Download(Listing),
    /// It has a folder, an archive or a file for each student.
    Class(Listing),
    /// It is named after one student, and what is in it after another.
    Contested(String),
}

/// How much speaks for a path being more than one student's own.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    None,
    /// Enough, unless the other paths speak against it.
    Some,
    Proof,
}

struct Guess {
    kind: Kind,
    evidence: Evidence,
    /// The names in the labels that it has.
    senders: HashSet<String>,
}

impl Guess {
    fn sure(kind: Kind) -> Self {
        Self { kind, evidence: Evidence::Proof, senders: HashSet::new() }
    }
}

/// `list` is the exam's roster or the gradebook, and may be empty.
pub fn of(paths: &[PathBuf], list: &List) -> Vec<Kind> {
    let uploads = uploads_among(paths, list);
    let guess = |(path, upload): (&PathBuf, Option<Guess>)| {
        upload.unwrap_or_else(|| by_contents(path, list))
    };
    let guesses = Vec::from_iter(paths.iter().zip(uploads).map(guess));

    // A path beside students' own is a student's too. So are two that both have a `lab_10_…`.
    let unproven = Vec::from_iter(guesses.iter().filter(|it| it.evidence != Evidence::Proof));
    let mut names = HashSet::new();
    let are_students = guesses.iter().any(|guess| matches!(guess.kind, Kind::Student))
        || unproven.iter().flat_map(|guess| &guess.senders).any(|name| !names.insert(name));
    let settle = |guess: Guess| match guess.evidence {
        Evidence::Proof => guess.kind,
        Evidence::Some if !are_students => guess.kind,
        _ => Kind::Student,
    };
    guesses.into_iter().map(settle).collect()
}

/// For each path whose own name is a label. Those that may be Canvas's are weighed together.
fn uploads_among(paths: &[PathBuf], list: &List) -> Vec<Option<Guess>> {
    let from_canvas = |path: &PathBuf| {
        // Canvas makes no folders.
        let may_be = !path.is_dir() && row_of(&owner_of(path), list).is_none();
        let label = Label::of(&name_of(path), list).filter(|_| may_be);
        label.filter(|label| label.person.canvas.is_some())
    };
    let labels = Vec::from_iter(paths.iter().map(from_canvas));
    let all = Vec::from_iter(labels.iter().flatten());
    let evidence = weigh(&all, list);
    // `lab_1_1001_a.zip` and `lab_1_1002_b.zip` would become one submission, so they need more.
    let stands = |label: &Label| {
        let is_alone = all.iter().filter(|it| sender_of(it) == sender_of(label)).count() == 1;
        let is_sure = evidence == Evidence::Proof && has_a_likely_user(label);
        evidence != Evidence::None && (is_alone || is_sure || row_of(&label.person, list).is_some())
    };
    let stand = Vec::from_iter(labels.iter().map(|label| label.as_ref().is_some_and(stands)));
    let guess = |((path, label), stands): ((&PathBuf, Option<Label>), bool)| {
        if let Some(label) = Label::from_moodle(&name_of(path)) {
            return Some(Guess::sure(Kind::Upload(label)));
        }
        let kind = Kind::Upload(label.filter(|_| stands)?);
        Some(Guess { kind, evidence, senders: HashSet::new() })
    };
    paths.iter().zip(labels).zip(stand).map(guess).collect()
}

fn by_contents(path: &Path, list: &List) -> Guess {
    let is_a_student = |name: &str| {
        [name, stem_of(name)].iter().any(|it| row_of(&Person::called(it), list).is_some())
    };
    let listing = Listing::of(path, &|name| Label::of(name, list).is_some() || is_a_student(name));
    let read = Vec::from_iter(listing.names.iter().filter_map(|name| Label::of(name, list)));
    let labels = Vec::from_iter(&read);
    // A stray file does not keep a download from being one.
    let are_most = 2 * labels.len() >= listing.names.len();
    let evidence = if are_most { weigh(&labels, list) } else { Evidence::None };
    let senders = HashSet::from_iter(labels.iter().map(|label| label.person.name.clone()));

    // The download of section 1 may well be called `1.zip`, while a student has the id 1.
    let is_real = |label: &Label| {
        let Person { canvas, is_anonymous, .. } = &label.person;
        canvas.is_none() || *is_anonymous || list.find(&label.person).is_ok()
    };
    let real = labels.iter().copied().filter(|it| is_real(it)).map(|label| label.person.number());
    let is_a_download = evidence != Evidence::None && HashSet::<_>::from_iter(real).len() > 1;
    if let Some(owner) = row_of(&owner_of(path), list).filter(|_| !is_a_download) {
        let is_anothers = |it: &&&Label| row_of(&it.person, list).is_some_and(|row| row != owner);
        return Guess::sure(match labels.iter().find(is_anothers) {
            Some(label) => Kind::Contested(label.person.label()),
            None => Kind::Student,
        });
    }
    if evidence != Evidence::None {
        Guess { kind: Kind::Download(listing), evidence, senders }
    } else if listing.names.iter().any(|name| is_a_student(name)) {
        Guess { kind: Kind::Class(listing), evidence: Evidence::Some, senders: HashSet::new() }
    } else {
        Guess::sure(Kind::Student)
    }
}

/// The evidence that these labels were written by Canvas or Moodle.
fn weigh(labels: &[&Label], list: &List) -> Evidence {
    let is_proof = |label: &&Label| {
        label.person.canvas.is_none()
            || row_of(&label.person, list).is_some()
            || has_several_senders(labels) && (has_a_likely_user(label) || has_a_likely_file(label))
    };
    let files = HashSet::<_>::from_iter(labels.iter().map(|label| label.arrival));
    let senders = HashSet::<_>::from_iter(labels.iter().map(|label| sender_of(label)));
    let are_namesakes = senders.len() > 1 && files.len() == labels.len();
    let is_likely = |label: &&Label| {
        list.find(&label.person).is_ok()
            || has_a_likely_user(label) && (has_a_likely_file(label) || are_namesakes)
    };
    if labels.iter().any(is_proof) {
        Evidence::Proof
    } else if has_several_senders(labels) || labels.iter().any(is_likely) {
        Evidence::Some
    } else {
        Evidence::None
    }
}

/// Canvas numbers the users and the files of a whole school. People number labs and parts from 1.
fn has_a_likely_user(label: &Label) -> bool {
    label.person.number().is_some_and(|number| number.len() > 1)
}

fn has_a_likely_file(label: &Label) -> bool {
    label.arrival >= 100
}

/// With other names and other numbers, which one student's own files seldom have.
fn has_several_senders(labels: &[&Label]) -> bool {
    let Some(first) = labels.first().map(|label| &label.person) else { return false };
    labels.iter().any(|label| label.person.name != first.name)
        && labels.iter().any(|label| label.person.number() != first.number())
}

fn sender_of(label: &Label) -> (&String, Option<&String>) {
    (&label.person.name, label.person.number())
}

/// If the list knows this person by more than a number.
pub fn row_of(person: &Person, list: &List) -> Option<usize> {
    list.find(person).ok().filter(|it| it.sign > Sign::NumberAlone).map(|it| it.row)
}

/// The student whom a path is named after.
pub fn owner_of(path: &Path) -> Person {
    // `.` and `..` have no name of their own.
    let real = path.canonicalize().unwrap_or(path.to_owned());
    let name = name_of(if name_of(path).is_empty() { &real } else { path });
    Person::called(if path.is_dir() { &name } else { stem_of(&name) })
}

fn stem_of(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem.trim_end_matches(".tar"))
}
