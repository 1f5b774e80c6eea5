//! Finds the exercises in a hand-in, however it was packed.

use crate::course::{Exercise, LANGUAGES, Language, Source, Workbook, parse_name};
use crate::files::{self, Links, Step, name_of};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 10;
const ARCHIVES: [&str; 6] = [".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"];
/// Beside a workbook's `exercises/`, these are not the student's work.
const NOT_THE_STUDENTS: [&str; 5] = ["solutions", "crates", "grader", "book", "pytorch"];

pub struct HandIn {
    pub student: String,
    /// What is wrong with the hand-in as a whole.
    pub problem: Option<String>,
    /// By slug: the student's work on each track. The sources themselves are read again when their turn comes, so memory stays flat.
    pub found: BTreeMap<String, Vec<Result<Found, String>>>,
}

pub struct Found {
    pub language: &'static Language,
    pub folder: PathBuf,
    pub digest: String,
}

/// An exercise's version on one track.
pub struct Version {
    pub exercise: Exercise,
    /// The digest of its starter.
    pub starter: String,
}

impl HandIn {
    /// Never fails: whatever is wrong becomes part of this student's row. `exercises` has each
    /// exercise's versions, with the preferred one first.
    pub fn read(dir: &Path, workbook: &Workbook, exercises: &[Vec<Version>]) -> Self {
        let mut student = name_of(dir);
        if student.is_empty() {
            student = name_of(&dir.canonicalize().unwrap_or_default());
        }
        let searches = LANGUAGES.iter().map(|language| Search::of(dir, workbook, language));
        let mut searches = match searches.collect::<Result<Vec<_>>>() {
            Ok(searches) => searches,
            Err(problem) => {
                return Self {
                    student,
                    problem: Some(format!("{problem:#}")),
                    found: BTreeMap::new(),
                };
            }
        };
        // With only one exercise to mark, a lone program can only be that one.
        if let [only] = exercises
            && searches.iter().all(|search| search.copies.is_empty())
        {
            for search in searches.iter_mut().filter(|search| search.unnamed.len() == 1) {
                search.copies.insert(only[0].exercise.slug.clone(), search.unnamed.clone());
            }
        }

        let mut found = BTreeMap::new();
        for versions in exercises {
            let work = work_on(versions, &searches);
            if !work.is_empty() {
                found.insert(versions[0].exercise.slug.clone(), work);
            }
        }
        let problem = (found.len() < exercises.len())
            .then(|| searches[0].problem(found.len(), &exercises[0][0].exercise));
        Self { student, problem: problem.flatten(), found }
    }
}

/// Students hand in both tracks' folders. One that is still the starter is marked only for want of another.
fn work_on(versions: &[Version], searches: &[Search<'_>]) -> Vec<Result<Found, String>> {
    let (mut touched, mut untouched) = (Vec::new(), Vec::new());
    for Version { exercise, starter } in versions {
        for search in searches.iter().filter(|search| search.language == exercise.language) {
            match search.copies.get(&exercise.slug).map(|copies| search.choose(copies)) {
                Some(Ok(found)) if found.digest == *starter => untouched.push(Ok(found)),
                Some(chosen) => touched.push(chosen.map_err(|error| format!("{error:#}"))),
                None => {}
            }
        }
    }
    untouched.truncate(1);
    if touched.is_empty() { untouched } else { touched }
}

/// All that was seen of one track in a hand-in.
struct Search<'a> {
    dir: &'a Path,
    workbook: &'a Workbook,
    language: &'static Language,
    /// The source folders of each slug.
    copies: BTreeMap<String, Vec<PathBuf>>,
    /// Source folders that belong to no exercise by their name.
    unnamed: Vec<PathBuf>,
    /// The folders that have an `exercises/`.
    workbooks: Vec<PathBuf>,
    archives: Vec<PathBuf>,
    links: Vec<PathBuf>,
    entries: usize,
}

impl<'a> Search<'a> {
    fn of(dir: &'a Path, workbook: &'a Workbook, language: &'static Language) -> Result<Self> {
        if !dir.is_dir() && is_archive(dir) {
            bail!("it is an archive that has not been unpacked; unpack it and mark the folder");
        } else if !dir.is_dir() {
            bail!("it is not a folder");
        }
        let mut search = Self {
            dir,
            workbook,
            language,
            copies: BTreeMap::new(),
            unnamed: Vec::new(),
            workbooks: Vec::new(),
            archives: Vec::new(),
            links: Vec::new(),
            entries: 0,
        };
        if search.visit_folder(dir)? == Step::Skip {
            return Ok(search);
        }
        files::walk(dir, Links::Keep, |entry| {
            let is_in_workbook =
                search.workbooks.iter().any(|root| entry.path.parent() == Some(root));
            let is_workbooks_own =
                is_in_workbook && NOT_THE_STUDENTS.contains(&&*entry.name.to_lowercase());
            if files::is_tools_own(&entry.name) || is_workbooks_own {
                return Ok(Step::Skip);
            }
            if entry.is_folder && entry.depth <= MAX_DEPTH {
                return search.visit_folder(&entry.path);
            }
            if entry.path.is_symlink() {
                search.links.push(entry.path);
            } else if is_archive(&entry.path) {
                search.archives.push(entry.path);
            }
            Ok(Step::Skip)
        })?;
        Ok(search)
    }

    /// Notes the program in a folder, if it has one. There is no need to look inside an exercise.
    fn visit_folder(&mut self, folder: &Path) -> Result<Step> {
        let entries = files::entries(folder)?;
        self.entries += entries.len();
        if self.entries > MAX_ENTRIES {
            bail!("it has more than the limit of {MAX_ENTRIES} files and folders");
        }
        let named =
            |name: &str| entries.iter().find(|path| name_of(path).eq_ignore_ascii_case(name));
        if named("exercises").is_some() {
            self.workbooks.push(folder.to_owned());
            return Ok(Step::Enter);
        }

        let language = self.language;
        let program = match named(language.source_folder) {
            Some(source) if source.is_symlink() || source.is_dir() => source.clone(),
            _ if named(language.entry_file).is_some() => folder.to_owned(),
            _ => return Ok(Step::Enter),
        };
        if let Some(slug) = self.slug_of(folder) {
            self.copies.entry(slug).or_default().push(program);
            return Ok(Step::Skip);
        }
        // The source folder of one that was counted just before is not a second program.
        if self.unnamed.last() != Some(&program) {
            self.unnamed.push(program);
        }
        Ok(Step::Enter)
    }

    /// The exercise that a folder is named after, also as `07-Lost-Detach` or `01_lost_detach (1)`.
    fn slug_of(&self, folder: &Path) -> Option<String> {
        let (_, name) = parse_name(&name_of(folder));
        let fits = |slug: &&String| {
            name.strip_prefix(*slug).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let slugs = self.workbook.folders.iter().map(|folder| &folder.slug);
        slugs.filter(fits).max_by_key(|slug| slug.len()).cloned()
    }

    /// Copies that are alike are no riddle. Between different ones, the grader does not guess.
    fn choose(&self, copies: &[PathBuf]) -> Result<Found> {
        let digest = self.digest(&copies[0])?;
        let first = Found { language: self.language, folder: copies[0].clone(), digest };
        for other in &copies[1..] {
            if self.digest(other)? != first.digest {
                bail!(
                    "there are two different copies, {} and {}; remove one, or mark each student's folder",
                    self.inside(&first.folder),
                    self.inside(other)
                );
            }
        }
        Ok(first)
    }

    fn digest(&self, folder: &Path) -> Result<String> {
        if folder.is_symlink() {
            bail!("{} is a link, and links are not followed", self.inside(folder));
        }
        Ok(Source::read_without_links(self.language, folder)?.digest())
    }

    /// The likely reason why not all the exercises were found.
    fn problem(&self, found: usize, first: &Exercise) -> Option<String> {
        if let Some(archive) = self.archives.first() {
            return Some(format!(
                "{} is an archive that has not been unpacked",
                self.inside(archive)
            ));
        }
        if let Some(link) = self.links.first() {
            return Some(format!("{} is a link, and links are not followed", self.inside(link)));
        }
        let example = format!("{}/{}", first.folder_name(), first.language.source_folder);
        (found == 0)
            .then(|| format!("no exercise was found in it; expected folders such as {example}"))
    }

    fn inside(&self, path: &Path) -> String {
        path.strip_prefix(self.dir).unwrap_or(path).display().to_string()
    }
}

fn is_archive(path: &Path) -> bool {
    ARCHIVES.iter().any(|ending| name_of(path).to_lowercase().ends_with(ending))
}
