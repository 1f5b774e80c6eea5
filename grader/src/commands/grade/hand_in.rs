//! Finds the exercises in a hand-in, however it was packed.

use crate::files::{self, name_of};
use crate::source::Source;
use crate::workbook::{Exercise, Workbook, parse_name};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 10;
const ARCHIVES: [&str; 6] = [".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"];

pub struct HandIn {
    pub student: String,
    /// What is wrong with the hand-in as a whole.
    pub problem: Option<String>,
    /// By slug. The sources themselves are read again when their turn comes, so memory stays flat.
    pub found: BTreeMap<String, Result<Found, String>>,
}

pub struct Found {
    pub folder: PathBuf,
    pub digest: String,
}

#[derive(Default)]
struct Search {
    copies: BTreeMap<String, Vec<PathBuf>>,
    /// Folders with a `main.rs` that belong to no exercise by their name.
    unnamed: Vec<PathBuf>,
    archives: Vec<PathBuf>,
    links: Vec<PathBuf>,
    entries: usize,
}

impl HandIn {
    /// Never fails: whatever is wrong becomes part of this student's row.
    pub fn read(dir: &Path, workbook: &Workbook, exercises: &[Exercise]) -> Self {
        let student = Some(name_of(dir)).filter(|name| !name.is_empty());
        let student = student.unwrap_or_else(|| name_of(&dir.canonicalize().unwrap_or_default()));
        let mut search = Search::default();
        let searched = match dir {
            _ if dir.is_dir() => search.visit(dir, workbook, 0),
            _ if is_archive(dir) => {
                Err("it is an archive that has not been unpacked; unpack it and mark the folder"
                    .to_owned())
            }
            _ => Err("it is not a folder".to_owned()),
        };
        if let Err(problem) = searched {
            return Self { student, problem: Some(problem), found: BTreeMap::new() };
        }
        // With only one exercise to mark, a lone program can only be that one.
        if let ([only], [_], true) = (exercises, &search.unnamed[..], search.copies.is_empty()) {
            search.copies.insert(only.slug.clone(), search.unnamed.clone());
        }
        let inside = |path: &PathBuf| path.strip_prefix(dir).unwrap_or(path).display().to_string();
        let marked = search
            .copies
            .iter()
            .filter(|(slug, _)| exercises.iter().any(|exercise| exercise.slug == **slug));
        let found: BTreeMap<_, _> =
            marked.map(|(slug, copies)| (slug.clone(), choose(copies, &inside))).collect();
        let problem = match (search.archives.first(), search.links.first()) {
            _ if found.len() == exercises.len() => None,
            (Some(archive), _) => {
                Some(format!("{} is an archive that has not been unpacked", inside(archive)))
            }
            (_, Some(link)) => {
                Some(format!("{} is a link, and links are not followed", inside(link)))
            }
            _ if found.is_empty() => Some(format!(
                "no exercise was found in it; expected folders such as {}/src",
                name_of(&exercises[0].path)
            )),
            _ => None,
        };
        Self { student, problem, found }
    }
}

/// Copies that are alike are no riddle. Between different ones, the grader does not guess.
fn choose(copies: &[PathBuf], inside: &dyn Fn(&PathBuf) -> String) -> Result<Found, String> {
    let digest = |folder: &PathBuf| match folder.is_symlink() {
        true => Err(format!("{} is a link, and links are not followed", inside(folder))),
        false => Source::read_without_links(folder)
            .map(|source| source.digest())
            .map_err(|error| format!("{error:#}")),
    };
    let first = digest(&copies[0])?;
    for other in &copies[1..] {
        if digest(other)? != first {
            return Err(format!(
                "there are two different copies, {} and {}; remove one, or mark each student's folder",
                inside(&copies[0]),
                inside(other)
            ));
        }
    }
    Ok(Found { folder: copies[0].clone(), digest: first })
}

fn is_archive(path: &Path) -> bool {
    ARCHIVES.iter().any(|ending| name_of(path).to_lowercase().ends_with(ending))
}

/// The exercise that a folder is named after, also as `07-Lost-Detach` or `01_lost_detach (1)`.
fn slug_of(folder: &Path, workbook: &Workbook) -> Option<String> {
    let name = parse_name(&name_of(folder)).1;
    let fits = |slug: &&String| {
        name.strip_prefix(*slug).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    workbook
        .folders
        .iter()
        .map(|folder| &folder.slug)
        .filter(fits)
        .max_by_key(|slug| slug.len())
        .cloned()
}

impl Search {
    fn visit(&mut self, folder: &Path, workbook: &Workbook, depth: usize) -> Result<(), String> {
        let entries = files::entries(folder).map_err(|error| format!("{error:#}"))?;
        self.entries += entries.len();
        if self.entries > MAX_ENTRIES {
            return Err(format!("it has more than the limit of {MAX_ENTRIES} files and folders"));
        }
        let named =
            |name: &str| entries.iter().find(|path| name_of(path).eq_ignore_ascii_case(name));
        let src = named("src").filter(|src| src.is_symlink() || src.is_dir()).cloned();
        match (
            src.or_else(|| named("main.rs").map(|_| folder.to_owned())),
            slug_of(folder, workbook),
        ) {
            (Some(program), Some(slug)) => {
                self.copies.entry(slug).or_default().push(program);
                return Ok(());
            }
            // The `src` of a folder that was counted just before is not a second program.
            (Some(program), None) if self.unnamed.last() != Some(&program) => {
                self.unnamed.push(program)
            }
            _ => {}
        }
        // Beside a workbook's exercises/, nothing is the student's work: not its solutions/ either.
        let is_workbook = named("exercises").is_some();
        for path in &entries {
            let name = name_of(path).to_lowercase();
            let skipped = name.starts_with('.')
                || ["__macosx", "target", "node_modules"].contains(&name.as_str())
                || (is_workbook
                    && ["solutions", "crates", "grader", "book"].contains(&name.as_str()));
            match path {
                _ if skipped => {}
                _ if path.is_symlink() => self.links.push(path.clone()),
                _ if path.is_dir() && depth < MAX_DEPTH => self.visit(path, workbook, depth + 1)?,
                _ if is_archive(path) => self.archives.push(path.clone()),
                _ => {}
            }
        }
        Ok(())
    }
}
