//! Writing so that nothing is lost, and locks.

use crate::Tree;
use crate::shown;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// Writes the whole file or none of it, whenever the program is killed or the disk fills.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_bytes(path, contents.as_ref()).with_context(|| {
        format!(
            "{} cannot be written (check that the folder is writable and the disk not full)",
            shown(path)
        )
    })
}

fn write_bytes(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    // Renaming would replace a link or a device such as /dev/stdout, where writing to it is meant.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if fs::metadata(&target).is_ok_and(|metadata| !metadata.is_file()) {
        return fs::write(path, contents);
    }
    let folder =
        target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut partial = super::scratch::partial_file(folder)?;
    // Before it has any contents, so that a private file is never readable.
    if let Ok(old) = fs::metadata(&target) {
        keep_access(partial.as_file(), &old)?;
    }
    partial.write_all(contents)?;
    partial.as_file().sync_data()?;
    partial.persist(&target)?;
    Ok(())
}

/// Lets the same people read the new file as could read the old one.
fn keep_access(new: &File, old: &fs::Metadata) -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only a member may give it to a group.
        let _ = fchown(new, None, Some(old.gid()));
        let _ = fchown(new, Some(old.uid()), None);
    }
    // Some file systems refuse every change of permissions, and give all files the same.
    if new.metadata()?.permissions() != old.permissions() {
        new.set_permissions(old.permissions())?;
    }
    Ok(())
}

/// Writes a file unless it already has these contents, so that its time changes only with them.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> Result<bool> {
    let changed = !fs::read(path).is_ok_and(|old| old == contents.as_ref());
    if changed {
        write(path, contents)?;
    }
    Ok(changed)
}

/// A new file needs none of the care of replacing one. Scripts are made executable.
pub fn write_new(path: &Path, contents: &[u8]) -> Result<()> {
    create_folder(path.parent().expect("a file is in a folder"))?;
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if crate::is_script(contents) {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o777);
    }
    let written = options.open(path).and_then(|mut file| file.write_all(contents));
    written.with_context(|| format!("{} cannot be written", shown(path)))
}

pub fn write_new_tree(folder: &Path, tree: &Tree) -> Result<()> {
    tree.iter().try_for_each(|(name, contents)| write_new(&folder.join(name), contents))
}

/// Writes a new folder in `scratch`, and then moves it, so that it appears whole or not at all.
pub fn write_new_folder(folder: &Path, tree: &Tree, scratch: &Path) -> Result<()> {
    create_folder(scratch)?;
    let unwritable = || format!("{} cannot be written", shown(folder));
    let staged = super::ScratchFolder::new(scratch, super::PARTIAL).with_context(unwritable)?;
    write_new_tree(&staged.path().join("new"), tree)?;
    create_folder(folder.parent().expect("it is in a folder"))?;
    fs::rename(staged.path().join("new"), folder).with_context(unwritable)
}

/// Whenever the program is killed, the file is whole in one of its two places.
pub fn move_file(from: &Path, to: &Path) -> Result<()> {
    create_folder(to.parent().expect("a file is in a folder"))?;
    let unmovable = || format!("{} cannot be moved to {}", shown(from), shown(to));
    match fs::rename(from, to) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            write(to, fs::read(from).with_context(unmovable)?)?;
            fs::remove_file(from).with_context(unmovable)
        }
        renamed => renamed.with_context(unmovable),
    }
}

/// Removes the folders below `root` that the file of this name was the last thing in.
pub fn remove_empty_folders(root: &Path, name: &str) {
    for (end, _) in name.rmatch_indices('/') {
        let _ = fs::remove_dir(root.join(&name[..end]));
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| {
        format!(
            "{} cannot be made (check that its folder is writable and the disk not full)",
            shown(path)
        )
    })
}

/// Opens a lock file. The system releases the lock however the program ends.
pub fn open_lock(path: &Path) -> Result<File> {
    create_folder(path.parent().expect("a lock is in a folder"))?;
    let file = File::options().create(true).append(true).open(path);
    file.with_context(|| {
        format!("{} cannot be opened (check that the folder is writable)", shown(path))
    })
}

/// Waits for a lock, which lasts until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    // Some network file systems have no locks. Whole-file writes still keep the data intact there.
    let _ = file.lock();
    Ok(file)
}
