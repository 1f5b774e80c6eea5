//! Three versions of a workbook: as it was shipped, as this release ships it, and as its owner has it.

use super::earlier::digest;
use crate::course::release::is_tooling;
use anyhow::Result;
use files::{Links, Step, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub struct Comparison {
    pub root: PathBuf,
    /// The digest of each file that the earlier release shipped.
    pub old: BTreeMap<String, String>,
    pub new: Tree,
}

impl Comparison {
    pub fn exists(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    pub fn text(&self, name: &str) -> Result<String> {
        files::read_text(&self.root.join(name))
    }

    fn on_disk(&self, name: &str) -> Option<String> {
        // A file that cannot be read must not pass for one that is missing.
        let contents = self.exists(name).then(|| std::fs::read(self.root.join(name)))?;
        Some(contents.map(|contents| digest(name, &contents)).unwrap_or_default())
    }

    fn in_new(&self, name: &str) -> Option<String> {
        self.new.get(name).map(|contents| digest(name, contents))
    }

    /// Whether the owner has changed, added or removed this file.
    pub fn is_edited(&self, name: &str) -> bool {
        self.on_disk(name).as_ref() != self.old.get(name)
    }

    /// The same for any file in a folder.
    pub fn has_edits(&self, folder: &str) -> Result<bool> {
        let start = format!("{folder}/");
        let mut names =
            Vec::from_iter(self.old.keys().filter(|it| it.starts_with(&start)).cloned());
        files::walk(&self.root.join(folder), Links::Follow, |entry| {
            if files::is_clutter(&entry.name) {
                return Ok(Step::Skip);
            }
            names.extend((!entry.is_folder).then(|| format!("{start}{}", entry.relative)));
            Ok(Step::Enter)
        })?;
        Ok(names.iter().any(|name| self.is_edited(name)))
    }

    pub fn is_up_to_date(&self, name: &str) -> bool {
        self.on_disk(name) == self.in_new(name)
    }

    pub fn has_the_release_changed(&self, name: &str) -> bool {
        self.old.get(name) != self.in_new(name).as_ref()
    }

    /// Takes these files out of both releases, so that the upgrade leaves them as they are.
    pub fn leave_alone(&mut self, is_meant: &dyn Fn(&str) -> bool) {
        self.old.retain(|name, _| !is_meant(name));
        self.new.retain(|name, _| !is_meant(name));
    }

    /// Gives a folder of both releases the name that it has in the workbook.
    pub fn rename(&mut self, from: &str, to: &str) {
        if from == to {
            return;
        }
        let start = format!("{from}/");
        let renamed = |name: String| match name.strip_prefix(&start) {
            Some(rest) => format!("{to}/{rest}"),
            None => name,
        };
        self.old = std::mem::take(&mut self.old)
            .into_iter()
            .map(|(name, it)| (renamed(name), it))
            .collect();
        self.new = std::mem::take(&mut self.new)
            .into_iter()
            .map(|(name, it)| (renamed(name), it))
            .collect();
    }

    /// A folder that the owner has removed does not come back for the sake of a new file in it.
    pub fn leave_removed_folders(&mut self) {
        let mut removed = BTreeSet::new();
        for name in self.old.keys().filter(|name| !is_tooling(name)) {
            let mut folders = name.match_indices('/').map(|(end, _)| &name[..=end]);
            removed.extend(folders.find(|folder| !self.exists(folder)).map(String::from));
        }
        self.leave_alone(&|name| removed.iter().any(|folder| name.starts_with(folder)));
    }
}
