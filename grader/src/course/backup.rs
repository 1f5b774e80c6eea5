//! Copies of a folder or a file, taken before the grader replaces anything in it.

use super::Workbook;
use super::toml_file;
use super::workbook::STATE_FOLDER;
use anyhow::{Context, Result};
use files::{Links, Step, shown};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Copies `folder`, byte for byte, to `.leaklings/backups/SLUG/NUMBER/`, and returns that path.
/// No earlier copy is ever overwritten, and a copy appears only once it is whole.
pub fn keep(workbook: &Workbook, slug: &str, folder: &Path) -> Result<PathBuf> {
    try_to_keep(workbook, slug, folder).with_context(|| {
        format!("{} could not be backed up, so it was left as it is", shown(folder))
    })
}

fn try_to_keep(workbook: &Workbook, slug: &str, folder: &Path) -> Result<PathBuf> {
    let _lock = workbook.lock()?;
    let parent = parent_of(&workbook.root, slug);
    files::create_folder(&parent)?;
    // Under the lock, any other partial copy is that of a grader that was killed.
    for path in files::entries(&parent)? {
        if files::name_of(&path).starts_with(files::PARTIAL) {
            let _ = fs::remove_dir_all(path);
        }
    }
    let partial = TempDir::with_prefix_in(files::PARTIAL, &parent)?;
    copy(folder, &partial.path().join(files::name_of(folder)))?;
    write_format(partial.path())?;

    let destination = parent.join(format!("{:03}", next_number(&workbook.root, slug)));
    fs::rename(partial.path(), &destination)?;
    Ok(destination.join(files::name_of(folder)))
}

fn parent_of(root: &Path, name: &str) -> PathBuf {
    root.join(STATE_FOLDER).join("backups").join(name)
}

pub fn next_number(root: &Path, name: &str) -> u32 {
    let earlier = files::entries(&parent_of(root, name)).unwrap_or_default();
    let last = earlier.iter().filter_map(|path| files::name_of(path).parse::<u32>().ok()).max();
    last.unwrap_or(0) + 1
}

fn write_format(backup: &Path) -> Result<()> {
    files::update(&backup.join("backup.toml"), format!("format = {}\n", toml_file::FORMAT))
        .map(drop)
}

/// A backup of files from all over a workbook, each under its path from the root. It is filled one
/// file at a time, and its folder appears with the first.
pub struct Backup {
    root: PathBuf,
    folder: PathBuf,
}

impl Backup {
    pub fn numbered(root: &Path, name: &str, number: u32) -> Self {
        Self { root: root.to_owned(), folder: parent_of(root, name).join(format!("{number:03}")) }
    }

    pub fn folder_if_used(&self) -> Option<PathBuf> {
        self.folder.exists().then(|| self.folder.clone())
    }

    /// Takes a file or a folder out of the workbook, if it is there.
    pub fn move_in(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if fs::symlink_metadata(&path).is_err() {
            return Ok(());
        }
        write_format(&self.folder)?;
        // After an interruption, somebody may have made the file again. Both are kept.
        let later = (2..).map(|number| self.folder.join(format!("{name}.{number}")));
        let mut places = std::iter::once(self.folder.join(name)).chain(later);
        let free = places.find(|place| fs::symlink_metadata(place).is_err());
        files::move_file(&path, &free.expect("the numbers never end"))
    }

    /// Takes a file from anywhere, which may be on another disk.
    pub fn take(&self, path: &Path) -> Result<()> {
        write_format(&self.folder)?;
        copy(path, &self.folder.join(files::name_of(path)))?;
        fs::remove_file(path).with_context(|| format!("{} cannot be removed", shown(path)))
    }

    /// Copies a file, unless it is missing, or the backup has it from before an interruption.
    pub fn copy_in(&self, name: &str) -> Result<()> {
        let (path, kept) = (self.root.join(name), self.folder.join(name));
        if path.exists() && !kept.exists() {
            write_format(&self.folder)?;
            copy(&path, &kept)?;
        }
        Ok(())
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return files::write(to, fs::read(from)?);
    }
    files::create_folder(to)?;
    files::walk(from, Links::Keep, |entry| {
        let destination = to.join(entry.path.strip_prefix(from)?);
        if entry.is_folder {
            files::create_folder(&destination)?;
        } else if entry.path.is_file() {
            files::write(&destination, fs::read(&entry.path)?)?;
        }
        Ok(Step::Enter)
    })
}
