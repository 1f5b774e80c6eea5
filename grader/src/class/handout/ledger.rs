//! `.handout.toml`: the digest of each file as it was handed out. A file that still has that digest
//! holds nobody's work, and may be replaced.

use super::Handout;
use crate::course::backup::{self, Backup};
use crate::course::toml_file;
use crate::course::toml_file::FORMAT;
use crate::course::{Exercise, HANDOUT_LEDGER, LOCK_FILE, release};
use anyhow::{Context, Result, bail};
use files::{Links, Step, Tree, shown};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    /// The handout's folder.
    #[serde(skip)]
    pub folder: PathBuf,
    format: u32,
    pub explicit_hints: bool,
    files: BTreeMap<String, String>,
    /// What is about to be written. After an interruption, a file may have this digest or its old one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pending: BTreeMap<String, String>,
}

/// Line ends aside, since git may have changed those.
fn digest(contents: &[u8]) -> String {
    match record::text::decode(contents) {
        Ok(text) => files::digest([text.as_bytes()]),
        Err(_) => files::digest([contents]),
    }
}

impl Ledger {
    /// That of an earlier handout, or a new one for a folder that has nothing to lose.
    pub fn open(folder: &Path) -> Result<Self> {
        files::remove_abandoned_partials(folder);
        if folder.join(HANDOUT_LEDGER).exists() {
            let mut ledger = Self {
                folder: folder.to_owned(),
                ..toml_file::read_toml(&folder.join(HANDOUT_LEDGER))?
            };
            ledger.settle();
            return Ok(ledger);
        }
        // A fresh clone of an empty repository is a fine place for a handout.
        let is_empty =
            folder.is_dir() && files::entries(folder)?.iter().all(|path| path.ends_with(".git"));
        if folder.exists() && !is_empty {
            bail!(
                "{} is neither empty nor an earlier handout, so it was left as it is. Name a new folder.",
                shown(folder)
            );
        }
        Ok(Self::empty(folder))
    }

    pub(super) fn empty(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            format: FORMAT,
            explicit_hints: true,
            files: BTreeMap::new(),
            pending: BTreeMap::new(),
        }
    }

    /// Enters the pending files that were written.
    fn settle(&mut self) {
        for (name, digest) in std::mem::take(&mut self.pending) {
            if self.on_disk(&name).as_ref() == Some(&digest) {
                self.files.insert(name, digest);
            }
        }
    }

    pub(super) fn save(&self) -> Result<()> {
        files::update(&self.folder.join(HANDOUT_LEDGER), toml::to_string(self)?).map(drop)
    }

    /// Renames an exercise's folder, here and on the disk.
    pub(super) fn follow_renumbering(&mut self, old: &str, new: &str) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let old = format!("exercises/{old}/");
        let new = format!("exercises/{new}/");
        fs::rename(self.folder.join(&old), self.folder.join(&new))
            .with_context(|| format!("{old} cannot be renamed to {new}"))?;
        for (name, digest) in std::mem::take(&mut self.files) {
            let renamed = name.strip_prefix(&old).map(|rest| format!("{new}{rest}"));
            self.files.insert(renamed.unwrap_or(name), digest);
        }
        self.save()
    }

    /// Edited files are otherwise kept, but a mixture of two releases would not build, or would judge
    /// wrongly. So this moves those that belong to a release into a backup, and returns its folder.
    pub(super) fn clear_for_another_release(&self, tree: &Tree) -> Result<Option<PathBuf>> {
        let mut in_the_way = Vec::new();
        files::walk(&self.folder, Links::Keep, |entry| {
            if files::is_clutter(&entry.name) {
                return Ok(Step::Skip);
            }
            let name = entry.relative;
            // With no ledger, nothing tells the earlier release's source from the student's own.
            let was_handed_out = match self.files.is_empty() {
                true => name.starts_with("crates/") || name.starts_with("grader/"),
                false => self.files.contains_key(&name),
            };
            let belongs_to_a_release = match tree.contains_key(&name) {
                true => release::is_tooling(&name) || is_part_of_a_verdict(&name),
                false => release::is_tooling(&name) && was_handed_out,
            };
            if belongs_to_a_release && !entry.is_folder && name != LOCK_FILE {
                let found = self.on_disk(&name);
                if found.as_ref() != self.files.get(&name)
                    && found != tree.get(&name).map(|new| digest(new))
                {
                    in_the_way.push(name);
                }
            }
            Ok(Step::Enter)
        })?;
        let backup =
            Backup::numbered(&self.folder, "update", backup::next_number(&self.folder, "update"));
        in_the_way.iter().try_for_each(|name| backup.move_in(name))?;
        Ok(backup.folder_if_used())
    }

    /// Makes the folder hold `tree`, except where it has been edited.
    pub(super) fn write_all(&mut self, tree: &Tree, exercises: &[Exercise]) -> Result<Handout> {
        self.pending = tree.iter().map(|(name, bytes)| (name.clone(), digest(bytes))).collect();
        self.save()?;
        let handout = self.replace_files(tree, exercises)?;
        self.pending.clear();
        self.save()?;
        Ok(handout)
    }

    fn replace_files(&mut self, tree: &Tree, exercises: &[Exercise]) -> Result<Handout> {
        let edited = self.edited_programs(exercises)?;
        let is_protected = |name: &str| edited.iter().any(|folder| name.starts_with(folder));

        let mut handout =
            Handout { exercises: exercises.len(), written: 0, kept: edited.clone(), backup: None };
        for (name, contents) in tree.iter().filter(|(name, _)| !is_protected(name)) {
            let new = self.pending[name].clone();
            match self.on_disk(name) {
                Some(found) if found == new => {}
                // Cargo, not the student, rewrites the lock file.
                Some(found) if Some(&found) != self.files.get(name) && name != LOCK_FILE => {
                    handout.kept.push(name.clone());
                    continue;
                }
                _ => {
                    files::write(&self.folder.join(name), contents)?;
                    handout.written += 1;
                }
            }
            self.files.insert(name.clone(), new);
        }

        // Files that are no longer handed out go, unless they have been edited.
        for (name, handed_out) in self.files.clone() {
            let is_obsolete =
                !tree.contains_key(&name) && !is_protected(&name) && may_be_removed(&name, tree);
            if is_obsolete
                && self.on_disk(&name) == Some(handed_out)
                && fs::remove_file(self.folder.join(&name)).is_ok()
            {
                self.files.remove(&name);
                files::remove_empty_folders(&self.folder, &name);
            }
        }
        Ok(handout)
    }

    /// A program is kept whole: half the student's and half a new starter would be neither.
    fn edited_programs(&self, exercises: &[Exercise]) -> Result<Vec<String>> {
        let mut edited = Vec::new();
        for exercise in exercises.iter().flat_map(Exercise::versions) {
            let language = exercise.language;
            let folder = format!("exercises/{}", exercise.folder_name());
            let own = format!("{folder}/{}/", language.source_folder);
            let starter = format!("{folder}/{}/", language.starter_folder());
            // A file that is missing is no edit: it may be one that was never written.
            let mut is_edited = false;
            files::walk(&self.folder.join(&own), Links::Follow, |entry| {
                if files::is_clutter(&entry.name) {
                    return Ok(Step::Skip);
                }
                let name = format!("{own}{}", entry.relative);
                let found = self.on_disk(&name);
                let as_the_starter = self.on_disk(&format!("{starter}{}", entry.relative));
                let known =
                    [self.files.get(&name), self.pending.get(&name), as_the_starter.as_ref()];
                is_edited |=
                    !entry.is_folder && (found.is_none() || !known.contains(&found.as_ref()));
                Ok(Step::Enter)
            })?;
            if is_edited {
                edited.push(own);
            }
        }
        Ok(edited)
    }

    fn on_disk(&self, name: &str) -> Option<String> {
        fs::read(self.folder.join(name)).ok().map(|contents| digest(&contents))
    }
}

/// An exercise's manifest or references. Its starter stays, since an unedited program is known by it.
fn is_part_of_a_verdict(name: &str) -> bool {
    let ["exercises", _, inside] = name.splitn(3, '/').collect::<Vec<_>>()[..] else {
        return false;
    };
    inside == "exercise.toml" || super::contents::is_a_reference_file(inside)
}

fn may_be_removed(name: &str, tree: &Tree) -> bool {
    match name.split('/').collect::<Vec<_>>()[..] {
        // An exercise that the instructor has since removed stays whole.
        ["exercises", folder, ..]
            if !tree.contains_key(&format!("exercises/{folder}/exercise.toml")) =>
        {
            false
        }
        // The ledger is a file like any other, and may name something outside the handout.
        _ => Path::new(name).components().all(|part| matches!(part, Component::Normal(_))),
    }
}
