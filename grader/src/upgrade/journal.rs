//! An upgrade that is under way, in `.leaklings/upgrade/`: its plan, and each file that is still to
//! be put in its place. The folder appears whole before anything changes, so whenever the grader is
//! killed, the next one can go on from there.

use super::plan::Plan;
use crate::course::backup::{self, Backup};
use crate::course::release::{Release, upgrade_journal};
use crate::course::toml_file::{self, FORMAT};
use crate::course::{PACKAGE_FILE, Workbook};
use anyhow::{Context, Result, ensure};
use files::{Links, Step, Tree, shown};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

const STAGED: &str = "files";
const BACKUPS: &str = "upgrade";

#[derive(Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    pub from: String,
    pub to: String,
    backup: u32,
    pub written: usize,
    pub remove: Vec<String>,
    pub notes: Vec<String>,
    pub lost_edits: Vec<String>,
    /// For each track, the exercises that had a verdict before.
    pub judged: BTreeMap<String, Vec<String>>,
}

impl Journal {
    pub fn begin(
        workbook: &Workbook,
        from: Release,
        Plan { write, remove, notes, lost_edits }: Plan,
        judged: BTreeMap<String, Vec<String>>,
    ) -> Result<Self> {
        let journal = Self {
            format: FORMAT,
            from: from.to_string(),
            to: Release::of_this_grader().to_string(),
            backup: backup::next_number(&workbook.root, BACKUPS),
            written: write.len(),
            remove,
            notes,
            lost_edits,
            judged,
        };
        let staged = write.into_iter().map(|(name, bytes)| (format!("{STAGED}/{name}"), bytes));
        let mut tree = Tree::from_iter(staged);
        tree.insert(files::name_of(&upgrade_journal(workbook)), toml::to_string(&journal)?.into());
        // A grader that was killed as it finished has left the empty folders.
        let _ = fs::remove_dir_all(folder(workbook));
        files::write_new_folder(&folder(workbook), &tree, &workbook.state_folder())?;
        Ok(journal)
    }

    /// That of an upgrade which was interrupted.
    pub fn open(workbook: &Workbook) -> Result<Option<Self>> {
        let path = upgrade_journal(workbook);
        if !path.exists() {
            return Ok(None);
        }
        let journal: Self = toml_file::read_toml(&path)?;
        ensure!(
            journal.to == Release::of_this_grader().to_string(),
            "an upgrade to release {0} was begun here. Finish it with a grader of release {0}.",
            journal.to
        );
        Ok(Some(journal))
    }

    pub fn backup(&self, workbook: &Workbook) -> Backup {
        Backup::numbered(&workbook.root, BACKUPS, self.backup)
    }

    /// Removes and replaces the files. Each one is first moved into the backup.
    pub fn apply(&self, workbook: &Workbook) -> Result<()> {
        let backup = self.backup(workbook);
        for name in &self.remove {
            backup.move_in(name)?;
            files::remove_empty_folders(&workbook.root, name);
        }
        let staged = folder(workbook).join(STAGED);
        let mut names = Vec::new();
        files::walk(&staged, Links::Keep, |entry| {
            names.extend((!entry.is_folder).then_some(entry.relative));
            Ok(Step::Enter)
        })?;
        // It has the version, so it comes last.
        names.sort_by_key(|name| name == PACKAGE_FILE);
        for name in names {
            backup.move_in(&name)?;
            files::move_file(&staged.join(&name), &workbook.root.join(&name))?;
        }
        Ok(())
    }

    pub fn close(&self, workbook: &Workbook) -> Result<()> {
        let path = upgrade_journal(workbook);
        fs::remove_file(&path).with_context(|| format!("{} cannot be removed", shown(&path)))?;
        let _ = fs::remove_dir_all(folder(workbook));
        Ok(())
    }
}

fn folder(workbook: &Workbook) -> PathBuf {
    upgrade_journal(workbook).parent().expect("it is in a folder").to_owned()
}
