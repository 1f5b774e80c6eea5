//! Files and folders that last only as long as they are needed.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

/// A new file or folder. Whatever is still at its path is removed when this is dropped, so rename
/// it to keep it.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn file(parent: &Path, prefix: &str) -> io::Result<(Self, File)> {
        let path = unguessable(parent, prefix)?;
        File::create_new(&path).map(|file| (Self(path), file))
    }

    pub fn folder(parent: &Path, prefix: &str) -> io::Result<Self> {
        let path = unguessable(parent, prefix)?;
        fs::create_dir(&path).map(|()| Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// Absolute, since programs that are given it start in other folders.
fn unguessable(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    std::path::absolute(parent.join(format!("{prefix}{:016x}", RandomState::new().hash_one(0))))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0).or_else(|_| fs::remove_dir_all(&self.0));
    }
}
