//! Reading what people type, and writing so that nothing is lost.

mod path;
mod read;
mod scratch;
mod tree;
mod walk;
mod write;

pub use path::{name_of, shown};
pub use read::{edit_text, line_of, read_limited, read_text};
pub use scratch::{PARTIAL, ScratchFolder, partial_file, remove_abandoned_partials};
pub use tree::{Tree, is_script};
pub use walk::{Links, Step, entries, is_clutter, is_tools_own, walk};
pub use write::{
    create_folder, lock, move_file, open_lock, remove_empty_folders, update, write, write_new,
    write_new_folder, write_new_tree,
};

/// When a file was last written; `None` if it is missing.
pub fn modified(path: &std::path::Path) -> Option<std::time::SystemTime> {
    std::fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

/// A short name for these contents, the same on every machine and in every release.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = sha1_smol::Sha1::new();
    for part in parts {
        hash.update(&(part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.digest().to_string()
}

/// A number that nobody can foresee. The standard library keys each hasher from the system's randomness.
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
}
