//! Gathers each student's files: from a download by their labels, and otherwise by the path that
//! was given.

use super::kinds::{self, Kind};
use super::label::Label;
use crate::archive::unpack;
use crate::class::people::Person;
use crate::class::people::matching::List;
use crate::class::people::names::Name;
use crate::course::LANGUAGES;
use anyhow::Result;
use files::{name_of, shown};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// All that one student, or one group, sent.
pub struct Submission {
    pub person: Person,
    /// `None` where the names do not tell.
    pub late: Option<bool>,
    pub parts: Vec<Part>,
    /// Why a person has to say whose it is.
    pub doubt: Option<String>,
    /// Whether neither a label nor a list says that it is one student's.
    pub may_be_a_class: bool,
}

/// A file, an archive or a folder.
pub struct Part {
    pub path: PathBuf,
    /// As the student named it; empty for a folder that they did not name.
    pub name: String,
    /// Higher for a later upload; zero where that is not known.
    pub arrival: u64,
}

/// One for each student, and the names of the files that are nobody's. `list` is the exam's roster
/// or the gradebook, and may be empty.
pub fn submissions(
    paths: &[PathBuf],
    list: &List,
    scratch: &Path,
) -> Result<(Vec<Submission>, Vec<String>)> {
    let mut class = Class::default();
    let mut strays = Vec::new();
    for (index, (path, kind)) in paths.iter().zip(kinds::of(paths, list)).enumerate() {
        let scratch = scratch.join(index.to_string());
        match kind {
            Kind::Student => class.submissions.push(named_by(path, list)),
            Kind::Upload(label) => class.add(label, path.clone()),
            Kind::Contested(other) => {
                let doubt = Some(format!(
                    "{} has a file that is named as an upload by {other}; move that file, or rename it",
                    shown(path)
                ));
                class.submissions.push(Submission { doubt, ..named_by(path, list) });
            }
            Kind::Download(listing) => {
                let mut uploads = Vec::new();
                for entry in listing.entries(&scratch)? {
                    match Label::of(&name_of(&entry), list) {
                        Some(label) => uploads.push((label, entry)),
                        None => strays.push(name_of(&entry)),
                    }
                }
                class.add_download(uploads);
            }
            Kind::Class(listing) => {
                for entry in listing.entries(&scratch)? {
                    let submission = named_by(&entry, list);
                    match may_be_work(&entry) || !submission.may_be_a_class {
                        true => class.submissions.push(submission),
                        false => strays.push(name_of(&entry)),
                    }
                }
            }
        }
    }
    Ok((class.submissions, strays))
}

fn may_be_work(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    path.is_dir()
        || unpack::is_archive(path)
        || LANGUAGES.iter().any(|language| name.ends_with(language.extension))
}

#[derive(Default)]
struct Class {
    submissions: Vec<Submission>,
    places: HashMap<Sender, usize>,
}

/// All of this must agree for two files to be of one submission.
#[derive(PartialEq, Eq, Hash)]
struct Sender {
    name: String,
    canvas: Option<String>,
    moodle: Option<String>,
    /// Where there is no real name, a number holds only within its own download.
    folder: Option<PathBuf>,
}

impl Class {
    fn add_download(&mut self, uploads: Vec<(Label, PathBuf)>) {
        // In anonymous marking, Moodle gives everyone the same name, in the site's language.
        let people = Vec::from_iter(uploads.iter().map(|(label, _)| &label.person));
        let is_anonymous = people.iter().all(|person| person.name == people[0].name)
            && people.iter().any(|person| person.moodle != people[0].moodle);
        for (mut label, path) in uploads {
            label.person.is_anonymous |= is_anonymous;
            self.add(label, path);
        }
    }

    fn add(&mut self, Label { person, late, arrival, original, .. }: Label, path: PathBuf) {
        let name = Name::of(&person.name).letters();
        let is_nameless = person.is_anonymous || name.is_empty();
        let folder = path.parent().filter(|_| is_nameless).map(Path::to_owned);
        let sender =
            Sender { name, canvas: person.canvas.clone(), moodle: person.moodle.clone(), folder };
        let place = *self.places.entry(sender).or_insert(self.submissions.len());
        if place == self.submissions.len() {
            let parts = Vec::new();
            self.submissions.push(Submission {
                person,
                late,
                parts,
                doubt: None,
                may_be_a_class: false,
            });
        }
        let submission = &mut self.submissions[place];
        submission.late = submission.late.max(late);
        submission.parts.push(Part { path, name: original, arrival });
    }
}

fn named_by(path: &Path, list: &List) -> Submission {
    // The instructor named the path or the folder that it is in, so if it is a link, it is followed.
    let real = path.canonicalize().unwrap_or(path.to_owned());
    let name = if path.is_dir() { String::new() } else { name_of(path) };
    let person = kinds::owner_of(path);
    Submission {
        may_be_a_class: kinds::row_of(&person, list).is_none(),
        person,
        late: None,
        parts: vec![Part { path: real, name, arrival: 0 }],
        doubt: None,
    }
}
