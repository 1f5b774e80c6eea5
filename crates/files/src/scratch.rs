//! Scratch files and folders that do not outlast a kill for long.
//!
//! Each is locked while it is in use, and the system releases that lock however its owner ends. So
//! whoever makes a new one can tell which of the older ones are abandoned, and removes them.

use crate::entries;
use crate::modified;
use crate::name_of;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};

pub const PARTIAL: &str = ".partial-";
/// Names have this many random letters and digits after their prefix.
const RANDOM: usize = 16;
const LOCK: &str = ".lock";
/// A folder has no lock in the moment when it is made.
const UNLOCKED_GRACE: Duration = Duration::from_secs(3600);

/// Removes the partial files that a killed command has left in a folder.
pub fn remove_abandoned_partials(folder: &Path) {
    for path in earlier(folder, PARTIAL).iter().filter(|path| path.is_file()) {
        if let Some(_lock) = lock_if_free(path) {
            let _ = fs::remove_file(path);
        }
    }
}

/// A new file in `folder`, to be renamed when it is whole. It has the usual permissions.
pub fn partial_file(folder: &Path) -> io::Result<NamedTempFile> {
    remove_abandoned_partials(folder);
    loop {
        let partial = builder(PARTIAL).make_in(folder, |path| File::create_new(path))?;
        let _ = partial.as_file().lock();
        // Before the lock, another command could have taken it for an abandoned one.
        if partial.path().exists() {
            return Ok(partial);
        }
    }
}

/// A new folder, which is removed when this is dropped.
pub struct ScratchFolder {
    // First, since Windows cannot remove a folder with an open file in it.
    _lock: File,
    folder: TempDir,
}

impl ScratchFolder {
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        for path in earlier(parent, prefix).iter().filter(|path| is_abandoned(path)) {
            let _ = fs::remove_dir_all(path);
        }
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut builder = builder(prefix);
        // It may hold a model's weights or a student's work, in a folder that all users share.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir_in(parent)?;
        // It takes its name only once it is locked.
        let lock = NamedTempFile::new_in(&folder)?;
        let _ = lock.as_file().lock();
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn is_abandoned(folder: &Path) -> bool {
    if folder.join(LOCK).is_file() {
        return lock_if_free(&folder.join(LOCK)).is_some();
    }
    let age = modified(folder).and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age > UNLOCKED_GRACE)
}

fn lock_if_free(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock().is_ok())
}

fn builder(prefix: &str) -> tempfile::Builder<'_, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix).rand_bytes(RANDOM);
    builder
}

/// What lies in a folder under the very names that we make.
fn earlier(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let is_random =
        |rest: &str| rest.len() == RANDOM && rest.chars().all(|c| c.is_ascii_alphanumeric());
    let mut paths = entries(folder).unwrap_or_default();
    paths.retain(|path| {
        name_of(path).strip_prefix(prefix).is_some_and(is_random) && !path.is_symlink()
    });
    paths
}
