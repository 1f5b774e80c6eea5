//! `handout`: writes a students' copy, or brings one up to date without touching a student's edits.

pub mod contents;

use crate::cli::Arguments;
use crate::files::{self, FORMAT, shown};
use crate::source::Source;
use crate::tree::Tree;
use crate::ui::{self, Tone};
use crate::workbook::{Exercise, Workbook, parse_name};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

const LEDGER: &str = ".handout.toml";

/// The digest of each file as it was handed out. A file that still has it holds nobody's work.
#[derive(Serialize, Deserialize)]
struct Ledger {
    format: u32,
    explicit_hints: bool,
    files: BTreeMap<String, String>,
}

/// Line ends aside, since git may have changed those.
fn digest(contents: &[u8]) -> String {
    files::digest([record::text::decode(contents)
        .as_ref()
        .map_or(contents, |text| text.as_bytes())])
}

pub fn run(workbook: &Workbook, arguments: &Arguments) -> Result<bool> {
    let dir = &arguments.value::<PathBuf>("dir");
    if !dir.exists() && dir.to_str().is_some_and(|name| name.parse::<u8>().is_ok()) {
        bail!(
            "{} looks like an exercise. The folder comes first, as in `{}`.",
            shown(dir),
            ui::command("handout ../week1 1 2")
        );
    }
    let mut ledger = open_ledger(dir)?;
    ledger.explicit_hints = arguments.flag("explicit-hints")
        || (ledger.explicit_hints && !arguments.flag("no-explicit-hints"));
    let earlier = if dir.join("exercises").is_dir() {
        files::entries(&dir.join("exercises"))?
    } else {
        Vec::new()
    };
    let earlier: BTreeMap<_, _> = earlier
        .iter()
        .map(|path| files::name_of(path))
        .map(|name| (parse_name(&name).1, name))
        .collect();
    // What was handed out before stays in the copy, and is brought up to date too.
    let named = workbook.select(&arguments.list("names"))?;
    let is_wanted = |slug: &&String| {
        earlier.contains_key(*slug) || named.iter().any(|exercise| exercise.slug == **slug)
    };
    let exercises = workbook.select(
        &workbook
            .folders
            .iter()
            .map(|folder| &folder.slug)
            .filter(is_wanted)
            .cloned()
            .collect::<Vec<_>>(),
    )?;
    let tree = contents::for_students(workbook, &exercises, ledger.explicit_hints)?;
    for exercise in &exercises {
        if Source::read(&exercise.src()).ok() != Some(exercise.starter()?) {
            ui::warn(&format!(
                "{} is not the starter that students get; `bless` would make it so",
                shown(&exercise.src())
            ));
        }
    }

    ledger.save(dir)?;
    for exercise in &exercises {
        earlier
            .get(&exercise.slug)
            .map(|old| ledger.follow_renumbering(dir, old, exercise))
            .transpose()?;
    }
    let outcome = ledger.write_all(dir, &tree);
    ledger.save(dir)?;
    let (written, kept) = outcome?;

    let mut lines: Vec<_> =
        kept.iter().map(|name| Tone::Plain.line(format!("kept as edited: {name}"))).collect();
    let (exercises, written) = (ui::count(exercises.len(), "exercise"), ui::count(written, "file"));
    lines.push(
        Tone::Good
            .line(format!("{} has {exercises} and no answers; {written} written.", shown(dir))),
    );
    ui::print(&lines)?;
    Ok(true)
}

fn open_ledger(dir: &Path) -> Result<Ledger> {
    if dir.join(LEDGER).exists() {
        return files::read_toml(&dir.join(LEDGER));
    }
    // A fresh clone of an empty repository is a fine place for a handout.
    if dir.exists()
        && !(dir.is_dir() && files::entries(dir)?.iter().all(|path| files::name_of(path) == ".git"))
    {
        bail!(
            "{} is neither empty nor an earlier handout, so it was left as it is. Name a new folder.",
            shown(dir)
        );
    }
    Ok(Ledger { format: FORMAT, explicit_hints: true, files: BTreeMap::new() })
}

impl Ledger {
    fn save(&self, dir: &Path) -> Result<()> {
        files::update(&dir.join(LEDGER), toml::to_string(self)?).map(drop)
    }

    fn follow_renumbering(&mut self, dir: &Path, old: &str, exercise: &Exercise) -> Result<()> {
        let (old, new) =
            (format!("exercises/{old}/"), format!("exercises/{}/", files::name_of(&exercise.path)));
        if old != new {
            fs::rename(dir.join(&old), dir.join(&new))
                .with_context(|| format!("{old} cannot be renamed to {new}"))?;
            let renamed = |(name, digest): (String, _)| {
                (
                    name.strip_prefix(&old).map_or(name.clone(), |rest| format!("{new}{rest}")),
                    digest,
                )
            };
            self.files = std::mem::take(&mut self.files).into_iter().map(renamed).collect();
            self.save(dir)?;
        }
        Ok(())
    }

    /// How many files were written, and the edited ones that were kept.
    fn write_all(&mut self, dir: &Path, tree: &Tree) -> Result<(usize, Vec<String>)> {
        // A program is kept whole: half the student's and half a new starter would be neither.
        let mut edited = Vec::new();
        for folder in tree
            .keys()
            .filter(|name| name.starts_with("exercises/"))
            .filter_map(|name| name.strip_suffix("exercise.toml"))
        {
            let (src, starter) =
                (dir.join(folder).join("src"), dir.join(folder).join("reference/starter"));
            if src.exists() && Source::read(&src).ok() != Some(Source::read(&starter)?) {
                edited.push(format!("{folder}src/"));
            }
        }
        let is_protected = |name: &str| edited.iter().any(|folder| name.starts_with(folder));
        let on_disk = |name: &str| fs::read(dir.join(name)).ok().map(|contents| digest(&contents));

        let (mut written, mut kept) = (0, edited.clone());
        for (name, contents) in tree.iter().filter(|(name, _)| !is_protected(name)) {
            let (found, new) = (on_disk(name), digest(contents));
            if found.as_ref() != Some(&new) {
                // Cargo, not the student, rewrites the lock file.
                if found.is_some() && found.as_ref() != self.files.get(name) && name != "Cargo.lock"
                {
                    kept.push(name.clone());
                    continue;
                }
                files::write(&dir.join(name), contents)?;
                written += 1;
            }
            self.files.insert(name.clone(), new);
        }
        // An exercise that the instructor has since removed stays whole. Other old files go.
        let is_withdrawn = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
            ["exercises", folder, ..] => {
                !tree.contains_key(&format!("exercises/{folder}/exercise.toml"))
            }
            _ => false,
        };
        let is_inside = |name: &str| {
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        };
        self.files.retain(|name, handed_out| {
            let obsolete = !tree.contains_key(name)
                && !is_protected(name)
                && !is_withdrawn(name)
                && is_inside(name);
            !(obsolete
                && on_disk(name).as_ref() == Some(handed_out)
                && fs::remove_file(dir.join(name)).is_ok())
        });
        Ok((written, kept))
    }
}
