//! A workbook's folders, and the exercises in it.

use super::words::{bare_command, command, command_in};
use super::{Exercise, Language, Manifest};
use anyhow::{Context, Result, anyhow, bail};
use files::shown;
use profiler::{Listener, Notice};
use std::path::{Path, PathBuf};

/// Progress and backups. Git ignores it, and `cargo clean` leaves it alone.
pub const STATE_FOLDER: &str = ".leaklings";
pub const HANDOUT_LEDGER: &str = ".handout.toml";

#[derive(Clone)]
pub struct Workbook {
    pub root: PathBuf,
    /// In course order.
    pub folders: Vec<Folder>,
    solutions: Vec<Folder>,
    pub language: &'static Language,
    /// Whom to tell of work that is under way.
    pub listener: Listener,
}

/// An exercise's folder: `01_lost_detach`. The slug is its identity, and the number only orders it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub number: u32,
    pub slug: String,
    pub path: PathBuf,
}

/// The number and the slug in a name, in any letter case and with `-`, `.` or spaces for `_`.
pub fn parse_name(name: &str) -> (Option<u32>, String) {
    let name = name.trim().to_lowercase().replace(['-', ' ', '.'], "_");
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    (name[..name.len() - rest.len()].parse().ok(), rest.trim_matches('_').to_owned())
}

impl Workbook {
    /// The workbook at `given`, or else the one around the current folder.
    pub fn find(
        given: Option<&Path>,
        language: &'static Language,
        listener: Listener,
    ) -> Result<Self> {
        let start = std::path::absolute(given.unwrap_or(Path::new(".")))
            .context("the current folder is gone")?;
        let mut candidates = start.ancestors().take(if given.is_some() { 1 } else { usize::MAX });
        let Some(root) = candidates.find(|path| Self::is_root(path)) else {
            bail!(
                "{} is not in a Leaklings workbook, which has the folders exercises/ and crates/lab/.\n\
                 Go into one, name one with `--workbook DIR`, or make one with `grader init DIR`.",
                start.display()
            );
        };
        let solutions = root.join("solutions");
        let solutions = if solutions.is_dir() { folders_in(&solutions)? } else { Vec::new() };
        let folders = folders_in(&root.join("exercises"))?;
        Ok(Self { root: root.to_owned(), folders, solutions, language, listener })
    }

    pub fn is_root(path: &Path) -> bool {
        path.join("exercises").is_dir() && path.join("crates/lab").is_dir()
    }

    /// The same workbook, with the exercises that it has now.
    pub fn reopened(&self) -> Result<Self> {
        Self::find(Some(&self.root), self.language, self.listener)
    }

    /// The same workbook, on another track.
    pub fn in_language(&self, language: &'static Language) -> Self {
        Self { language, ..self.clone() }
    }

    /// For an exercise that is added at the end.
    pub fn next_number(&self) -> u32 {
        self.folders.iter().map(|folder| folder.number).max().unwrap_or(0).saturating_add(1)
    }

    /// The folder of the exercise, or else of the solution, that has this slug.
    pub fn folder_with(&self, slug: &str) -> Option<&Path> {
        let mut all = self.folders.iter().chain(&self.solutions);
        all.find(|folder| folder.slug == slug).map(|folder| folder.path.as_path())
    }

    pub fn solution_with(&self, slug: &str) -> Option<&Path> {
        self.solutions.iter().find(|folder| folder.slug == slug).map(|folder| folder.path.as_path())
    }

    /// It has no solutions, unless its student has made a folder of that name.
    pub fn is_a_handout(&self) -> bool {
        !self.root.join("solutions").is_dir() || self.root.join(HANDOUT_LEDGER).exists()
    }

    pub fn note(&self, text: &str) {
        (self.listener)(Notice::Note(text));
    }

    pub fn warn(&self, text: &str) {
        (self.listener)(Notice::Warning(text));
    }

    /// This track's exercises with these names, each once; all of them if there are no names.
    pub fn select(&self, names: &[String]) -> Result<Vec<Exercise>> {
        let mut exercises = self.select_on_any_track(names)?;
        if !names.is_empty() {
            return exercises.into_iter().map(|exercise| self.on_this_track(exercise)).collect();
        }
        let other = exercises[0].language;
        exercises.retain(|exercise| exercise.language == self.language);
        if exercises.is_empty() {
            bail!(
                "none of this workbook's exercises has a {} version. See them with `{}`.",
                self.language.title,
                command_in(other, "list")
            );
        }
        Ok(exercises)
    }

    /// The same, with another track's version of an exercise that this track lacks.
    pub fn select_on_any_track(&self, names: &[String]) -> Result<Vec<Exercise>> {
        let mut chosen: Vec<&Folder> = Vec::new();
        // A list may have commas, unless it is a path with a comma in it.
        for name in
            names.iter().flat_map(|name| name.split(|c| c == ',' && !Path::new(name).exists()))
        {
            let folder = self.folder(name)?;
            if chosen.iter().all(|earlier| earlier.slug != folder.slug) {
                chosen.push(folder);
            }
        }
        if names.is_empty() {
            chosen.extend(&self.folders);
        }
        if chosen.is_empty() {
            bail!(
                "{} has no exercises. Add one with `{}`.",
                shown(&self.root),
                command("new SLUG")
            );
        }
        chosen.into_iter().map(|folder| self.load(folder)).collect()
    }

    /// An exercise that is still being written must not stop the work on another.
    pub fn readable_exercises(&self) -> Vec<Exercise> {
        self.folders.iter().filter_map(|folder| self.load(folder).ok()).collect()
    }

    pub fn exercise(&self, name: &str) -> Result<Exercise> {
        self.on_this_track(self.exercise_on_any_track(name)?)
    }

    pub fn exercise_on_any_track(&self, name: &str) -> Result<Exercise> {
        self.load(self.folder(name)?)
    }

    fn on_this_track(&self, exercise: Exercise) -> Result<Exercise> {
        if exercise.language != self.language {
            bail!(
                "{} has no {} version. Do it with `--track {}`. An instructor adds one with `{}`.",
                exercise.slug,
                self.language.title,
                exercise.language.name,
                bare_command(&format!("new {} --track {}", exercise.slug, self.language.name))
            );
        }
        Ok(exercise)
    }

    fn load(&self, Folder { number, slug, path }: &Folder) -> Result<Exercise> {
        let manifest = Manifest::load(&path.join("exercise.toml")).map_err(|error| {
            anyhow!("{error:#}\nCorrect the file, or restore it from git or from a fresh copy.")
        })?;
        let solution = self.solution_with(slug).map(Path::to_owned);
        let exercise = Exercise {
            number: *number,
            slug: slug.clone(),
            path: path.clone(),
            manifest,
            solution,
            language: self.language,
        };
        Ok(exercise.version(self.language).unwrap_or_else(|| exercise.versions().remove(0)))
    }

    fn folder(&self, name: &str) -> Result<&Folder> {
        let parts: Vec<_> =
            name.split(['/', '\\']).filter(|part| !part.is_empty()).map(parse_name).collect();
        let (last_number, last_slug) = parts.last().cloned().unwrap_or_default();

        // A bare number.
        let has_number = |folder: &&Folder| parts == [(Some(folder.number), String::new())];
        match self.folders.iter().filter(has_number).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only),
            [first, second, ..] => {
                bail!(
                    "{} and {} both have the number {name}. Use the slug.",
                    first.slug,
                    second.slug
                )
            }
        }

        // A slug, or a path. That may go on into the folder, or be `.` from inside it.
        let with_slug = |slug: &str| self.folders.iter().find(|folder| folder.slug == slug);
        let on_the_way = |folder: &&Folder| parts.iter().any(|(_, slug)| *slug == folder.slug);
        let found = with_slug(&last_slug)
            .or_else(|| self.folder_around(Path::new(name)))
            .or_else(|| self.folders.iter().find(on_the_way));
        if let Some(folder) = found {
            return Ok(folder);
        }

        let suggestion = match self.nearest(last_number, &last_slug) {
            Some(folder) => format!(" Did you mean {} ({})?", folder.slug, folder.number),
            None => String::new(),
        };
        bail!(
            "there is no exercise {name:?} in {}.{suggestion}\nSee them all with `{}`.",
            shown(&self.root.join("exercises")),
            command("list")
        )
    }

    fn folder_around(&self, path: &Path) -> Option<&Folder> {
        let real = path.canonicalize().ok()?;
        let contains =
            |folder: &&Folder| folder.path.canonicalize().is_ok_and(|own| real.starts_with(own));
        self.folders.iter().find(contains)
    }

    fn nearest(&self, number: Option<u32>, slug: &str) -> Option<&Folder> {
        let likeness = |folder: &Folder| match number {
            Some(number) if slug.is_empty() => -f64::from(folder.number.abs_diff(number)),
            _ => strsim::jaro_winkler(slug, &folder.slug) + f64::from(folder.slug.contains(slug)),
        };
        self.folders.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    }

    /// Keeps other graders from changing what is stored, until it is dropped.
    pub fn lock(&self) -> Result<std::fs::File> {
        files::lock(&self.state_folder().join("lock"))
    }

    pub fn state_folder(&self) -> PathBuf {
        self.root.join(STATE_FOLDER)
    }

    /// Cargo's target folder.
    pub fn target_folder(&self) -> PathBuf {
        let given =
            std::env::var_os("CARGO_TARGET_DIR").and_then(|path| std::path::absolute(path).ok());
        given.unwrap_or_else(|| self.root.join("target"))
    }

    /// Builds and finished runs, all of which can be made again.
    pub fn cache_folder(&self) -> PathBuf {
        self.target_folder().join("leaklings")
    }
}

fn folders_in(parent: &Path) -> Result<Vec<Folder>> {
    let mut folders: Vec<Folder> = Vec::new();
    for path in files::entries(parent)? {
        let name = files::name_of(&path);
        if !path.is_dir() || name.starts_with(['.', '_']) {
            continue;
        }
        let (number, slug) = parse_name(&name);
        let Some(number) = number.filter(|_| !slug.is_empty()) else {
            bail!(
                "{} is not named like `01_lost_detach`. Rename it, or move it away.",
                shown(&path)
            );
        };
        if let Some(twin) = folders.iter().find(|folder| folder.slug == slug) {
            bail!(
                "{} and {} have the same slug. Rename one, or move it away.",
                shown(&twin.path),
                shown(&path)
            );
        }
        folders.push(Folder { number, slug, path });
    }
    folders.sort_by_key(|folder| folder.number);
    Ok(folders)
}
