//! An exam: a folder with a different blind exercise for each student, and the key to each.

use super::draw::{self, Dice, Drawn, Pool, Runners, signs};
use super::handout::{contents, readme};
use super::people::{Person, plain_id};
use crate::course::case::{self, Case};
use crate::course::toml_file;
use crate::course::{Exercise, LANGUAGES, Language, Manifest, PYTORCH, RUST, Workbook};
use crate::run::{Options, packages};
use anyhow::{Context, Result, bail, ensure};
use files::{Tree, shown};
use record::SizeOrZero;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const FILE: &str = "exam.toml";
/// In format 1, each paper is drawn by itself and marked as a whole. In 2, the papers are dealt evenly,
/// and each fault has its points.
const FORMAT: u32 = 2;
const SLUG: &str = "mystery";
/// The same for everyone, so that nobody has half the work.
const FAULTS: usize = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exam {
    #[serde(skip)]
    folder: PathBuf,
    format: u32,
    /// With this and an id, anyone can draw that student's exercise and its solution.
    secret: String,
    track: String,
    cases: Vec<String>,
    /// A student's folders are named after their first id.
    #[serde(rename = "student")]
    pub students: Vec<Person>,
}

/// Adds the roster's students to the exam in `folder`, and writes what is missing of it. Returns
/// the exam, and how many students' files were written.
pub fn write(
    workbook: &Workbook,
    options: &Options,
    folder: &Path,
    roster: Vec<Person>,
    cases: &[String],
) -> Result<(Exam, usize)> {
    let mut exam = Exam::open_or_begin(workbook, folder, cases)?;
    let language = Language::named(&exam.track).context("its `track` is unknown")?;
    let workbook = &workbook.in_language(language);
    let cases = case::select(workbook, &exam.cases)?;
    exam.cases = cases.iter().map(|case| case.name.clone()).collect();
    exam.enrol(roster)?;
    files::write(&folder.join(FILE), toml::to_string(&exam)?)?;

    let ids = exam.students.iter().map(folder_name).enumerate();
    let (done, waiting): (Vec<_>, Vec<_>) =
        ids.partition(|(_, id)| exam.key(id).exists() && exam.handout(id).exists());
    if !waiting.is_empty() {
        let runners = Runners::new(workbook, options, &cases, waiting.len())?;
        exam.draw_all(workbook, &runners, &cases, &waiting, &done)?;
    }
    let written = waiting.len();
    Ok((exam, written))
}

impl Exam {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        ensure!(
            path.exists(),
            "{} has no {FILE}. Name the folder that `exam` wrote.",
            shown(folder)
        );
        let exam = Self { folder: folder.to_owned(), ..toml_file::read_up_to(&path, FORMAT)? };
        exam.students.iter().try_for_each(check_id)?;
        Ok(exam)
    }

    fn open_or_begin(workbook: &Workbook, folder: &Path, cases: &[String]) -> Result<Self> {
        let track = workbook.language.name;
        files::remove_abandoned_partials(folder);
        if folder.join(FILE).exists() {
            let exam = Self::open(folder)?;
            let has_the_cases = cases.is_empty()
                || HashSet::<&String>::from_iter(cases) == HashSet::from_iter(&exam.cases);
            ensure!(
                exam.track == track && has_the_cases,
                "{} was drawn with `--track {} --cases {}`. Give the same, or name a new folder.",
                shown(folder),
                exam.track,
                exam.cases.join(",")
            );
            return Ok(exam);
        }
        ensure!(
            !folder.exists() || folder.is_dir() && files::entries(folder)?.is_empty(),
            "{} is neither empty nor an exam, so it was left as it is. Name a new folder.",
            shown(folder)
        );
        Ok(Self {
            folder: folder.to_owned(),
            format: FORMAT,
            secret: format!("{:016x}{:016x}", files::random(), files::random()),
            track: track.to_owned(),
            cases: cases.to_vec(),
            students: Vec::new(),
        })
    }

    /// Who has left the roster stays in the exam, since their paper may be out.
    fn enrol(&mut self, roster: Vec<Person>) -> Result<()> {
        let key = |person: &Person| plain_id(folder_name(person));
        let enrolled: HashSet<_> = self.students.iter().map(key).collect();
        let mut seen = HashMap::new();
        for person in roster {
            check_id(&person)?;
            if let Some(other) = seen.insert(key(&person), person.label()) {
                bail!("{other} and {} have the same id. Correct the roster.", person.label());
            }
            if !enrolled.contains(&key(&person)) {
                self.students.push(person);
            }
        }
        Ok(())
    }

    fn key(&self, id: &str) -> PathBuf {
        self.folder.join("key").join(id)
    }

    fn handout(&self, id: &str) -> PathBuf {
        self.folder.join("handouts").join(id)
    }

    fn draw_all(
        &self,
        workbook: &Workbook,
        runners: &Runners,
        cases: &[Case],
        waiting: &[(usize, &str)],
        done: &[(usize, &str)],
    ) -> Result<()> {
        let common = contents::for_students(workbook, &[], false, &RUST)?;
        let digest = |(_, id): &(usize, &str)| Ok(self.paper(id)?.solution_source()?.digest());
        let taken = Mutex::new(done.iter().map(digest).collect::<Result<HashSet<_>>>()?);
        let is_new = |digest| taken.lock().expect("nothing panics under the lock").insert(digest);

        runners.first().each("Drawing", waiting, |&(place, id)| {
            let pool = match self.has_points_for_each_fault() {
                true => Pool::Dealt(draw::deal(cases, &self.secret, place)),
                false => Pool::Any { cases, faults: FAULTS },
            };
            let request = draw::Request { pool, slug: SLUG, with_hints: false };
            let dice = Dice::new(&format!("{} {}", self.secret, plain_id(id)));
            self.write_paper(id, draw::draw(runners, &request, dice, is_new)?, &common)
        })?;
        Ok(())
    }

    pub fn has_points_for_each_fault(&self) -> bool {
        self.format >= 2
    }

    fn write_paper(
        &self,
        id: &str,
        Drawn { exercise, mut solution, faults }: Drawn,
        common: &Tree,
    ) -> Result<()> {
        self.check_is_as_handed_out(id, &exercise)?;
        let has_rust = exercise.contains_key(&RUST.path_of(RUST.entry_file));
        let track = if has_rust { &RUST } else { &PYTORCH };
        let mut handout = common.clone();
        let readme = readme::of_an_exam(track, self.has_points_for_each_fault());
        handout.insert("README.md".to_owned(), readme.into_bytes());
        packages::lock_in(&mut handout, SLUG, has_rust)?;
        if self.has_points_for_each_fault() {
            solution.insert(signs::FILE.to_owned(), signs::to_text(faults)?.into_bytes());
        }
        for (name, contents) in &exercise {
            handout.insert(format!("exercises/01_{SLUG}/{name}"), contents.clone());
        }
        // The key is the exercise and its solution in one folder.
        let mut key = exercise;
        key.extend(solution);
        for (folder, tree) in [(self.key(id), key), (self.handout(id), handout)] {
            if !folder.exists() {
                files::write_new_folder(&folder, &tree, &self.folder)?;
            }
        }
        Ok(())
    }

    /// A key that is drawn again must be that of the paper which the student has.
    fn check_is_as_handed_out(&self, id: &str, exercise: &Tree) -> Result<()> {
        let handed_out = self.handout(id).join(format!("exercises/01_{SLUG}"));
        let is_of_a_starter =
            |name: &str| LANGUAGES.iter().any(|it| name.starts_with(&it.starter_folder()));
        let differs = |(name, drawn): (&String, &Vec<u8>)| {
            is_of_a_starter(name)
                && std::fs::read(handed_out.join(name)).ok().as_ref() != Some(drawn)
        };
        ensure!(
            !handed_out.exists() || !exercise.iter().any(differs),
            "the key of {id} cannot be drawn again, because the cases or the students in {FILE} have changed. \
             Restore {} from a backup, or remove {} to give them a new paper.",
            shown(&self.key(id)),
            shown(&self.handout(id))
        );
        Ok(())
    }

    /// The exercise that this student was given.
    pub fn exercise_of(&self, student: &Person) -> Result<Exercise> {
        self.paper(folder_name(student))
    }

    fn paper(&self, id: &str) -> Result<Exercise> {
        let path = self.key(id);
        ensure!(
            path.is_dir(),
            "{} is missing. Run `exam` again with the same roster and folder, to finish it.",
            shown(&path)
        );
        let mut manifest = Manifest::load(&path.join("exercise.toml"))?;
        // A paper that states no room for buffers was tried with none, and a fault might fit into some.
        manifest.may_keep.get_or_insert(SizeOrZero(0));
        let solution = Some(path.clone());
        let paper = Exercise {
            number: 1,
            slug: SLUG.to_owned(),
            manifest,
            solution,
            path,
            language: &RUST,
        };
        Ok(paper.versions().remove(0))
    }
}

fn folder_name(student: &Person) -> &str {
    student.id().map_or("", String::as_str)
}

fn check_id(student: &Person) -> Result<()> {
    let id = folder_name(student);
    ensure!(!id.is_empty(), "{} has no id. Give them one in the roster.", student.name);
    let is_safe = |c: char| c.is_alphanumeric() || "-_.@+' ".contains(c);
    ensure!(
        id.starts_with(char::is_alphanumeric)
            && !id.ends_with('.')
            && id.len() <= 100
            && id.chars().all(is_safe),
        "the id {id:?} cannot name a folder. An id starts with a letter or a digit, and may go on with - _ . @ and +. \
         Correct the roster, and save it as UTF-8."
    );
    Ok(())
}
