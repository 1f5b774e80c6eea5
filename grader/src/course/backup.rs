//! Copies of a folder or a file, taken before the grader replaces anything in it.

use super::Workbook;
use super::toml_file;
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
    let parent = workbook.state_folder().join("backups").join(slug);
    files::create_folder(&parent)?;
    // Under the lock, any other partial copy is that of a grader that was killed.
    for path in files::entries(&parent)? {
        if files::name_of(&path).starts_with(files::PARTIAL) {
            let _ = fs::remove_dir_all(path);
        }
    }
    let partial = TempDir::with_prefix_in(files::PARTIAL, &parent)?;
    copy(folder, &partial.path().join(files::name_of(folder)))?;
    files::write(&partial.path().join("backup.toml"), format!("format = {}\n", toml_file::FORMAT))?;

    let earlier = files::entries(&parent)?;
    let last = earlier.iter().filter_map(|path| files::name_of(path).parse::<u32>().ok()).max();
    let destination = parent.join(format!("{:03}", last.unwrap_or(0) + 1));
    fs::rename(partial.path(), &destination)?;
    Ok(destination.join(files::name_of(folder)))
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
