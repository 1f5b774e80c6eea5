//! Copies of a folder, taken before the grader replaces anything in it.

use crate::files::{self, shown};
use crate::scratch::Scratch;
use crate::workbook::Workbook;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

/// Copies `folder`, byte for byte, to `.leaklings/backups/SLUG/NUMBER/`, and returns that path.
/// No earlier copy is ever overwritten, and a copy appears only once it is whole.
pub fn keep(workbook: &Workbook, slug: &str, folder: &Path) -> Result<PathBuf> {
    let parent = workbook.state_folder().join("backups").join(slug);
    let attempt = || -> Result<PathBuf> {
        let _lock = files::lock(&workbook.state_folder().join("lock"))?;
        files::create_folder(&parent)?;
        let partial = Scratch::folder(&parent, ".partial-")?;
        copy(folder, &partial.path().join(files::name_of(folder)))?;
        files::write(&partial.path().join("backup.toml"), format!("format = {}\n", files::FORMAT))?;
        let numbers = files::entries(&parent)?
            .into_iter()
            .filter_map(|path| files::name_of(&path).parse::<u32>().ok());
        let destination = parent.join(format!("{:03}", numbers.max().unwrap_or(0) + 1));
        fs::rename(partial.path(), &destination)?;
        Ok(destination.join(files::name_of(folder)))
    };
    attempt().with_context(|| {
        format!("{} could not be backed up, so it was left as it is", shown(folder))
    })
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    files::create_folder(to)?;
    for path in files::entries(from)? {
        let destination = to.join(path.file_name().expect("an entry has a name"));
        if path.is_file() {
            files::write(&destination, fs::read(&path)?)?;
        } else if path.is_dir() && !path.is_symlink() {
            copy(&path, &destination)?;
        }
    }
    Ok(())
}
