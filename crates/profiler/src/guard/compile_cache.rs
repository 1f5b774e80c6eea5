//! The folder in which compiled kernels are kept from run to run. `python/leaklings/compiled/cache.py` fills it.

use files::{Links, Step};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Its files refer to one another, so above this it is emptied whole.
const MOST_BYTES: u64 = 2 << 30;

pub struct CompileCache {
    pub folder: PathBuf,
    /// Shared by all the runs that use the folder, so that none of them has it emptied.
    _in_use: File,
}

impl CompileCache {
    /// Beside our own PyTorch, in the user's cache folder. `None` if that cannot be written.
    pub fn open() -> Option<Self> {
        let place = nvidia::own_pytorch()?.with_file_name("compiled");
        fs::create_dir_all(&place).ok()?;
        rustix::fs::access(&place, rustix::fs::Access::WRITE_OK).ok()?;
        let folder = place.canonicalize().ok().filter(|folder| folder.to_str().is_some())?;

        // NFS gives a shared lock only on a file that is open for reading.
        let mut options = File::options();
        options.read(true).append(true).create(true);
        let lock = options.open(place.with_extension("lock")).ok()?;
        if lock.try_lock().is_ok() {
            empty_if_full(&folder);
            let _ = lock.unlock();
        }
        // Where a file system has no locks, nothing is ever emptied.
        let _ = lock.lock_shared();
        Some(Self { folder, _in_use: lock })
    }
}

/// What cannot be removed only takes room, so it stops no run.
fn empty_if_full(folder: &Path) {
    // The folder may be a link to one in which the user keeps other things too.
    let mut cards = files::entries(folder).unwrap_or_default();
    cards.retain(|card| {
        let name = files::name_of(card);
        name == "real" || name.starts_with("simulated-")
    });
    if cards.iter().map(|card| bytes_in(card)).sum::<u64>() > MOST_BYTES {
        cards.iter().for_each(|card| drop(fs::remove_dir_all(card)));
    }
}

fn bytes_in(folder: &Path) -> u64 {
    let mut bytes = 0;
    let _ = files::walk(folder, Links::Keep, |entry| {
        bytes += entry.path.symlink_metadata().map_or(0, |it| it.len());
        Ok(Step::Enter)
    });
    bytes
}
