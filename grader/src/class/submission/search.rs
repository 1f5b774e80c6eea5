//! Looks through one student's files and archives for programs.

use super::download::Part;
use crate::archive::unpack::{self, Allowance, CannotWrite};
use crate::course::{LANGUAGES, Language, parse_name};
use anyhow::{Result, bail};
use files::name_of;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 64;
const MAX_LOOSE_FILES: usize = 400;
/// An archive in an archive in an archive.
const MAX_NESTING: usize = 3;
const ALLOWANCE: Allowance = Allowance::new(256 << 20, MAX_ENTRIES);
/// Beside a workbook's `exercises/`, these are not the student's work.
const NOT_THE_STUDENTS: [&str; 7] =
    ["solutions", "cases", "crates", "grader", "book", "pytorch", "scripts"];

/// Something in a submission.
#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    /// Its path as the student knows it, through their archives.
    pub shown: String,
    pub arrival: u64,
    depth: usize,
    nesting: usize,
}

impl Place {
    fn below(&self, path: &Path) -> Self {
        let shown = format!("{}/{}", self.shown, name_of(path));
        let shown = shown.trim_start_matches('/').to_owned();
        Self { path: path.to_owned(), shown, depth: self.depth + 1, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        self.shown.rsplit('/').next().unwrap_or_default()
    }
}

/// A source folder.
pub struct Program {
    pub language: &'static Language,
    pub place: Place,
    /// The exercise that its folder is named after.
    pub slug: Option<String>,
}

pub struct Search<'a> {
    slugs: &'a [String],
    scratch: &'a Path,
    allowance: Allowance,
    entries: usize,
    archives: usize,
    pub programs: Vec<Program>,
    /// Source files that are in no source folder.
    pub loose: Vec<(&'static Language, Place)>,
    pub links: Vec<String>,
    /// What could not be looked into, and why.
    pub unread: Vec<String>,
}

impl<'a> Search<'a> {
    /// Archives are unpacked in `scratch`. An error is the machine's fault.
    pub fn of(parts: &[Part], slugs: &'a [String], scratch: &'a Path) -> Result<Self> {
        let mut search = Self {
            slugs,
            scratch,
            allowance: ALLOWANCE,
            entries: 0,
            archives: 0,
            programs: Vec::new(),
            loose: Vec::new(),
            links: Vec::new(),
            unread: Vec::new(),
        };
        for Part { path, name, arrival } in parts {
            let shown = name.clone();
            search.visit(Place {
                path: path.clone(),
                shown,
                arrival: *arrival,
                depth: 0,
                nesting: 0,
            })?;
        }
        Ok(search)
    }

    fn visit(&mut self, place: Place) -> Result<()> {
        let name = if place.shown.is_empty() { "it".to_owned() } else { place.shown.clone() };
        let visited = if place.path.is_symlink() {
            self.links.push(place.shown);
            Ok(())
        } else if place.path.is_dir() {
            self.visit_folder(&place, &name_of(&place.path))
        } else if unpack::is_archive(&place.path) {
            self.visit_archive(&place)
        } else {
            self.visit_file(place)
        };
        match visited {
            Err(error) if error.is::<CannotWrite>() => return Err(error),
            Err(error) => self.unread.push(format!("{name} was not read: {error:#}")),
            Ok(()) => {}
        }
        Ok(())
    }

    fn visit_file(&mut self, place: Place) -> Result<()> {
        // Some systems take only certain endings, and some editors add one.
        let name = place.name().to_lowercase();
        let is_in =
            |language: &&Language| name.trim_end_matches(".txt").ends_with(language.extension);
        if let Some(language) = LANGUAGES.into_iter().find(is_in) {
            if self.loose.len() == MAX_LOOSE_FILES {
                bail!("there are more than the limit of {MAX_LOOSE_FILES} loose source files");
            }
            self.loose.push((language, place));
        }
        Ok(())
    }

    fn visit_archive(&mut self, place: &Place) -> Result<()> {
        if place.nesting == MAX_NESTING {
            bail!("archives are unpacked only {MAX_NESTING} deep");
        }
        self.archives += 1;
        let path = self.scratch.join(self.archives.to_string());
        unpack::unpack(&place.path, &path, &mut self.allowance, files::is_tools_own)?;
        // An archive of an exercise's contents is often named after it.
        self.visit_folder(
            &Place { path, nesting: place.nesting + 1, ..place.clone() },
            place.name(),
        )
    }

    fn visit_folder(&mut self, folder: &Place, name: &str) -> Result<()> {
        if folder.depth > MAX_DEPTH {
            bail!("it is more than the limit of {MAX_DEPTH} folders deep");
        }
        let mut entries = files::entries(&folder.path)?;
        self.entries += entries.len();
        if self.entries > MAX_ENTRIES {
            bail!("there are more than the limit of {MAX_ENTRIES} files and folders");
        }
        let is_a_workbook = named(&entries, "exercises").is_some();
        entries.retain(|path| {
            let name = name_of(path).to_lowercase();
            let is_a_reference = LANGUAGES.iter().any(|language| {
                name == language.reference_folder
                    && folder.path.join(language.starter_folder()).exists()
            });
            let is_workbooks_own = is_a_workbook && NOT_THE_STUDENTS.contains(&name.as_str());
            !files::is_tools_own(&name) && !is_a_reference && !is_workbooks_own
        });

        let slug = slug_in(name, self.slugs).filter(|_| !is_a_workbook);
        let before = self.programs.len();
        for language in LANGUAGES {
            let has_entry_file = |path: &Path| {
                named(&files::entries(path).unwrap_or_default(), language.entry_file).is_some()
            };
            let place = match named(&entries, language.source_folder) {
                Some(path) if slug.is_some() || has_entry_file(path) => folder.below(path),
                None if slug.is_some() && has_entry_file(&folder.path) => folder.clone(),
                _ => continue,
            };
            entries.retain(|path| *path != place.path);
            self.note_copies_of_the_entry_file(language, &place)?;
            self.programs.push(Program { language, place, slug: slug.clone() });
        }
        // There is no need to look further into an exercise.
        if slug.is_some() && self.programs.len() > before {
            return Ok(());
        }
        for entry in entries {
            if self.entries <= MAX_ENTRIES {
                self.visit(folder.below(&entry))?;
            }
        }
        Ok(())
    }

    /// `main-1` and `main (2)` cannot be modules. They are other attempts, or other exercises.
    fn note_copies_of_the_entry_file(
        &mut self,
        language: &Language,
        program: &Place,
    ) -> Result<()> {
        let stem = language.entry_file.trim_end_matches(language.extension);
        if !program.path.is_symlink() {
            for path in files::entries(&program.path).unwrap_or_default() {
                if name_of(&path)
                    .strip_prefix(stem)
                    .is_some_and(|it| it.starts_with([' ', '-', '(']))
                {
                    self.visit(program.below(&path))?;
                }
            }
        }
        Ok(())
    }
}

fn named<'a>(entries: &'a [PathBuf], name: &str) -> Option<&'a PathBuf> {
    entries.iter().find(|path| name_of(path).eq_ignore_ascii_case(name))
}

/// The exercise that a folder or a file is named after, also as `07-Lost-Detach` or `01_lost_detach (1)`.
pub fn slug_in(name: &str, slugs: &[String]) -> Option<String> {
    let (_, name) = parse_name(name);
    let fits = |slug: &&String| {
        name.strip_prefix(*slug).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    slugs.iter().filter(fits).max_by_key(|slug| slug.len()).cloned()
}
