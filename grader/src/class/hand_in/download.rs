//! Tells whose each file is: in a download from Canvas or Moodle by its name, and otherwise by the
//! path that was given.

use crate::class::people::Person;
use crate::files::unpack::{self, Allowance};
use crate::files::{self, name_of, shown};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// For a whole class's zip. Each student's own archives have a smaller one.
const ALLOWANCE: Allowance = Allowance::new(8 << 30, 200_000);

/// All that one student sent.
pub struct Submission {
    pub person: Person,
    /// `None` where the names do not tell.
    pub late: Option<bool>,
    pub parts: Vec<Part>,
}

/// A file, an archive or a folder.
pub struct Part {
    pub path: PathBuf,
    /// As the student named it; empty for a folder that they did not name.
    pub name: String,
    /// Higher for a later upload; zero where that is not known.
    pub arrival: u64,
}

/// What Canvas or Moodle says in a name.
struct Label {
    person: Person,
    late: Option<bool>,
    arrival: u64,
    original: String,
}

fn is_a_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_digit())
}

fn label_of(name: &str) -> Option<Label> {
    from_moodle(name).or_else(|| from_canvas(name))
}

/// `Jane Doe_123_assignsubmission_file`, which is a folder or goes on with `_main.rs`.
fn from_moodle(name: &str) -> Option<Label> {
    let (who, rest) = name.split_once("_assignsubmission_")?;
    let (student, number) = who.rsplit_once('_').filter(|(_, number)| is_a_number(number))?;
    let person =
        Person { name: student.to_owned(), moodle: Some(number.to_owned()), ..Person::default() };
    let original = rest.split_once('_').map_or("", |(_, original)| original).to_owned();
    Some(Label { person, late: None, arrival: 0, original })
}

/// `doejane_LATE_123_4567_main.rs`, with the numbers of the user and of the file. An anonymous one is
/// `LATE_anon_Ab3dE_4567_main.rs`. What was typed or linked to has no file's number: `doejane_123_text.html`.
fn from_canvas(name: &str) -> Option<Label> {
    let mut words = Vec::from_iter(name.split('_'));
    let is_anonymous = matches!(words[..], ["anon", ..] | ["LATE", "anon", ..]);
    let user = match is_anonymous {
        true => 1 + words.iter().position(|word| *word == "anon")?,
        false => 1 + words[1..].iter().position(|word| is_a_number(word))?,
    };
    let (id, arrival, original) = match words.split_off(user)[..] {
        [id, original @ ("text.html" | "link.html")] => (id, 0, original.to_owned()),
        [id, file, ref original @ ..] if !original.is_empty() => {
            (id, file.parse().ok()?, original.join("_"))
        }
        _ => return None,
    };
    let late = Some(words.contains(&"LATE"));
    words.retain(|word| *word != "LATE");
    let student = if is_anonymous { format!("anon_{id}") } else { words.join("_") };
    let person = Person { name: student, canvas: Some(id.to_owned()), ..Person::default() };
    Some(Label { person, late, arrival, original })
}

/// A student's own `draft_1_2_notes.txt` does not make their folder a download, and a stray file
/// does not keep a download from being one.
fn are_mostly_labelled<'a>(names: impl Iterator<Item = &'a String>) -> bool {
    let (labelled, rest): (Vec<_>, Vec<_>) = names.partition(|name| label_of(name).is_some());
    !labelled.is_empty() && labelled.len() >= rest.len()
}

/// A zip may have the download in a folder.
fn is_a_zipped_download(path: &Path) -> bool {
    let mut paths = unpack::names_in_zip(path);
    paths.retain(|parts| !parts.iter().any(|part| files::is_tools_own(part)));
    (0..2).any(|depth| are_mostly_labelled(paths.iter().filter_map(|parts| parts.get(depth))))
}

/// The entries of the download in a folder, if there is one: packed or not, and perhaps alone in a
/// folder of its own.
fn download_in(path: &Path, scratch: &Path) -> Result<Option<Vec<PathBuf>>> {
    if is_a_zipped_download(path) {
        let unpacked = scratch.join("download");
        unpack::unpack(path, &unpacked, &mut { ALLOWANCE }, files::is_tools_own).with_context(
            || {
                format!(
                    "{} cannot be unpacked; download it again, or unpack it yourself",
                    shown(path)
                )
            },
        )?;
        return download_in(&unpacked, &unpacked);
    }
    let mut entries = files::entries(path).unwrap_or_default();
    entries.retain(|entry| !files::is_tools_own(&name_of(entry)));
    if are_mostly_labelled(Vec::from_iter(entries.iter().map(|it| name_of(it))).iter()) {
        return Ok(Some(entries));
    }
    match &entries[..] {
        [only] if !only.is_symlink() => download_in(only, scratch),
        _ => Ok(None),
    }
}

/// One for each student, and the files of a download that are nobody's.
pub fn submissions(paths: &[PathBuf], scratch: &Path) -> Result<(Vec<Submission>, Vec<String>)> {
    let mut class = Class::default();
    let mut strays = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        // As when the shell has expanded `download/*`. Canvas makes no folders.
        let name = name_of(path);
        let label = if path.is_dir() { from_moodle(&name) } else { label_of(&name) };
        if let Some(label) = label {
            class.add(label, path.clone());
        } else if let Some(entries) = download_in(path, &scratch.join(index.to_string()))? {
            for entry in entries {
                match label_of(&name_of(&entry)) {
                    Some(label) => class.add(label, entry),
                    None => strays.push(name_of(&entry)),
                }
            }
        } else {
            class.submissions.push(unlabelled(path));
        }
    }
    Ok((class.submissions, strays))
}

#[derive(Default)]
struct Class {
    submissions: Vec<Submission>,
    /// By a student's numbers in Canvas and in Moodle.
    places: HashMap<[Option<String>; 2], usize>,
}

impl Class {
    fn add(&mut self, Label { person, late, arrival, original }: Label, path: PathBuf) {
        let numbers = [person.canvas.clone(), person.moodle.clone()];
        let place = *self.places.entry(numbers).or_insert(self.submissions.len());
        if place == self.submissions.len() {
            self.submissions.push(Submission { person, late, parts: Vec::new() });
        }
        let submission = &mut self.submissions[place];
        submission.late = submission.late.max(late);
        submission.parts.push(Part { path, name: original, arrival });
    }
}

/// The path names the student, who may be listed under that name or that id.
fn unlabelled(path: &Path) -> Submission {
    // The path was typed by the instructor, so if it is a link, it is followed.
    let real = path.canonicalize().unwrap_or(path.to_owned());
    let own = name_of(if name_of(path).is_empty() { &real } else { path });
    let student = match own.rsplit_once('.').filter(|_| !path.is_dir()) {
        Some((stem, _)) => stem.trim_end_matches(".tar").to_owned(),
        None => own.clone(),
    };
    let person = Person { name: student.clone(), ids: vec![student], ..Person::default() };
    let name = if path.is_dir() { String::new() } else { own };
    Submission { person, late: None, parts: vec![Part { path: real, name, arrival: 0 }] }
}
