//! The one way out of the private copy: a finished download may be added to its cache.

use anyhow::Result;
use files::{Links, Step, Tree};
use sandbox::Overlay;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Makes a new file, link or folder of the copy real. It appears whole, and replaces nothing.
pub fn keep(overlay: &Overlay, path: &Path) -> Result<()> {
    let (name, place) = overlay.resolve(path, false)?;
    let Some(folder) = name.parent().filter(|_| name.symlink_metadata().is_err()) else {
        return Ok(());
    };
    if let Ok(target) = fs::read_link(&place) {
        // Only to what is really there.
        if overlay.resolve(path, true)?.0.exists() {
            fs::create_dir_all(folder)?;
            std::os::unix::fs::symlink(target, &name)?;
        }
    } else if place.is_dir() {
        files::write_new_folder(&name, &read_tree(&place)?, folder)?;
    } else {
        fs::create_dir_all(folder)?;
        // A link is free, but both names have to be on one disk.
        if fs::hard_link(&place, &name).is_err() {
            let mut partial = files::partial_file(folder)?;
            io::copy(&mut File::open(&place)?, partial.as_file_mut())?;
            partial.persist_noclobber(&name)?;
        }
        // Or the job's next write to its own file would be a write to the real one.
        overlay.forget(&name).inspect_err(|_| drop(fs::remove_file(&name)))?;
    }
    Ok(())
}

fn read_tree(folder: &Path) -> Result<Tree> {
    let mut tree = Tree::new();
    files::walk(folder, Links::Keep, |entry| {
        if !entry.is_folder {
            tree.insert(entry.relative, fs::read(entry.path)?);
        }
        Ok(Step::Enter)
    })?;
    Ok(tree)
}
