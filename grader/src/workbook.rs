//! A workbook's folders, and the exercises in it.

use crate::files::{self, shown};
use crate::manifest::Manifest;
use crate::source::Source;
use crate::ui::command;
use anyhow::{Context, Result, anyhow, bail};
use std::path::{Path, PathBuf};

pub struct Workbook {
    pub root: PathBuf,
    /// In course order.
    pub folders: Vec<Folder>,
    solutions: Vec<Folder>,
}

/// An exercise's folder: `01_lost_detach`. The slug is its identity, and the number only orders it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub number: u32,
    pub slug: String,
    pub path: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Exercise {
    pub number: u32,
    pub slug: String,
    pub path: PathBuf,
    pub manifest: Manifest,
    /// Handouts have none.
    pub solution: Option<PathBuf>,
}

/// The number and the slug in a name, in any letter case and with `-`, `.` or spaces for `_`.
pub fn parse_name(name: &str) -> (Option<u32>, String) {
    let name = name.trim().to_lowercase().replace(['-', ' ', '.'], "_");
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    (name[..name.len() - rest.len()].parse().ok(), rest.trim_matches('_').to_owned())
}

impl Workbook {
    /// The workbook at `given`, or else the one around the current folder.
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let is_root =
            |path: &Path| path.join("exercises").is_dir() && path.join("crates/lab").is_dir();
        let start = std::path::absolute(given.unwrap_or(Path::new(".")))
            .context("the current folder is gone")?;
        let mut candidates = start.ancestors().take(if given.is_some() { 1 } else { usize::MAX });
        let Some(root) = candidates.find(|path| is_root(path)) else {
            bail!(
                "{} is not in a Leaklings workbook, which has the folders exercises/ and crates/lab/.\n\
                 Go into one, name one with `--workbook DIR`, or make one with `grader init DIR`.",
                start.display()
            );
        };
        let solutions = root.join("solutions");
        let solutions = if solutions.is_dir() { folders_in(&solutions)? } else { Vec::new() };
        Ok(Self { folders: folders_in(&root.join("exercises"))?, solutions, root: root.to_owned() })
    }

    /// The exercises with these names, each once; all of them if there are no names.
    pub fn select(&self, names: &[String]) -> Result<Vec<Exercise>> {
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

    pub fn exercise(&self, name: &str) -> Result<Exercise> {
        self.load(self.folder(name)?)
    }

    fn load(&self, Folder { number, slug, path }: &Folder) -> Result<Exercise> {
        let manifest = Manifest::load(&path.join("exercise.toml")).map_err(|error| {
            anyhow!("{error:#}\nCorrect the file, or restore it from git or from a fresh copy.")
        })?;
        let solution = self
            .solutions
            .iter()
            .find(|folder| folder.slug == *slug)
            .map(|folder| folder.path.clone());
        Ok(Exercise { number: *number, slug: slug.clone(), path: path.clone(), manifest, solution })
    }

    fn folder(&self, name: &str) -> Result<&Folder> {
        // A path may go on into the folder, or be `.` from inside it.
        let real = std::fs::canonicalize(name).ok();
        let contains = |folder: &&Folder| {
            real.as_ref()
                .zip(std::fs::canonicalize(&folder.path).ok())
                .is_some_and(|(real, own)| real.starts_with(own))
        };
        let parts: Vec<_> =
            name.split(['/', '\\']).filter(|part| !part.is_empty()).map(parse_name).collect();
        let by_slug = |folder: &&Folder| parts.iter().any(|(_, slug)| *slug == folder.slug);
        let by_number = |folder: &&Folder| parts == [(Some(folder.number), String::new())];
        let numbered: Vec<_> = self.folders.iter().filter(by_number).collect();
        if let [first, second, ..] = numbered[..] {
            bail!("{} and {} both have the number {name}. Use the slug.", first.slug, second.slug);
        }
        let last_slug = parts.last().map(|(_, slug)| slug.as_str()).unwrap_or_default();
        let named = || self.folders.iter().find(|folder| folder.slug == last_slug);
        let inside =
            || self.folders.iter().find(contains).or_else(|| self.folders.iter().find(by_slug));
        if let Some(folder) = numbered.first().copied().or_else(named).or_else(inside) {
            return Ok(folder);
        }
        let likeness = |folder: &Folder| match parts.last() {
            Some((Some(number), slug)) if slug.is_empty() => {
                -f64::from(folder.number.abs_diff(*number))
            }
            _ => {
                strsim::jaro_winkler(last_slug, &folder.slug)
                    + f64::from(folder.slug.contains(last_slug))
            }
        };
        let nearest = self.folders.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let suggestion =
            nearest.map(|folder| format!(" Did you mean {} ({})?", folder.slug, folder.number));
        bail!(
            "there is no exercise {name:?} in {}.{}\nSee them all with `{}`.",
            shown(&self.root.join("exercises")),
            suggestion.unwrap_or_default(),
            command("list")
        )
    }

    /// Progress and backups. Git ignores it, and `cargo clean` leaves it alone.
    pub fn state_folder(&self) -> PathBuf {
        self.root.join(".leaklings")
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

impl Exercise {
    /// `01 lost_detach`
    pub fn label(&self) -> String {
        format!("{:02} {}", self.number, self.slug)
    }

    /// The student's folder.
    pub fn src(&self) -> PathBuf {
        self.path.join("src")
    }

    pub fn reference_folder(&self) -> PathBuf {
        self.path.join("reference")
    }

    pub fn starter(&self) -> Result<Source> {
        let folder = self.reference_folder().join("starter");
        if !folder.join("main.rs").is_file() {
            bail!(
                "{} is missing. {}",
                shown(&folder.join("main.rs")),
                self.how_to_restore_references()
            );
        }
        Source::read(&folder)
    }

    pub fn how_to_restore_references(&self) -> String {
        let bless = command(&format!("bless {}", self.slug));
        format!(
            "Restore the reference/ folder from git or from a fresh copy. An instructor records it with `{bless}`."
        )
    }

    pub fn solution_folder(&self) -> Result<&Path> {
        self.solution.as_deref().ok_or_else(|| {
            let folder = format!("solutions/{}", files::name_of(&self.path));
            anyhow!(
                "there is no solution to {} in {folder}.\n\
                 A students' copy has none, and `{}` helps there. An instructor needs the full workbook.",
                self.slug,
                command(&format!("hint {}", self.slug))
            )
        })
    }

    pub fn solution_source(&self) -> Result<Source> {
        Source::read(&self.solution_folder()?.join("src"))
    }
}
