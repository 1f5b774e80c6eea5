//! The one directory walker, and the one list of clutter.

use crate::name_of;
use crate::shown;
use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    /// A link is visited as what it leads to. One that leads nowhere is passed over.
    Follow,
    /// A link is visited as itself, and so is never a folder.
    Keep,
}

/// What to do after an entry.
#[derive(PartialEq)]
pub enum Step {
    /// Into it, if it is a folder.
    Enter,
    Skip,
}

pub struct Entry {
    pub path: PathBuf,
    /// From the folder that is walked, with `/` between folders.
    pub relative: String,
    /// The last part of the path.
    pub name: String,
    /// One for what lies directly in the folder.
    pub depth: usize,
    pub is_folder: bool,
}

/// Visits all that lies below `folder`, in the order of the names, each folder before its contents.
/// A folder that is missing is empty.
pub fn walk(
    folder: &Path,
    links: Links,
    mut visit: impl FnMut(Entry) -> Result<Step>,
) -> Result<()> {
    let walker = WalkDir::new(folder).min_depth(1).follow_links(links == Links::Follow);
    let mut entries = walker.sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // An editor's files come and go while it saves.
            Err(error) if error.io_error().is_some_and(|io| io.kind() == ErrorKind::NotFound) => {
                continue;
            }
            Err(error) => {
                let unreadable =
                    format!("{} cannot be read", shown(error.path().unwrap_or(folder)));
                let cause =
                    error.io_error().map_or("it is a link in a loop".into(), |io| io.to_string());
                anyhow::bail!("{unreadable}: {cause}");
            }
        };
        let parts: Vec<_> =
            entry.path().strip_prefix(folder)?.iter().map(|part| part.to_string_lossy()).collect();
        let is_folder = entry.file_type().is_dir();
        let step = visit(Entry {
            path: entry.path().to_owned(),
            relative: parts.join("/"),
            name: name_of(entry.path()),
            depth: entry.depth(),
            is_folder,
        })?;
        if is_folder && step == Step::Skip {
            entries.skip_current_dir();
        }
    }
    Ok(())
}

/// What lies directly in a folder, sorted by name.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.with_context(|| format!("{} cannot be read", shown(folder)))?;
    paths.sort();
    Ok(paths)
}

/// Whether a file or a folder of this name is nobody's work.
pub fn is_clutter(name: &str) -> bool {
    is_tools_own(name) || is_editors_leftover(name)
}

/// What is hidden, and what build tools and file managers make for themselves.
pub fn is_tools_own(name: &str) -> bool {
    const NAMES: [&str; 6] =
        ["target", "__pycache__", "node_modules", "__MACOSX", "Thumbs.db", "desktop.ini"];
    name.starts_with('.') || NAMES.iter().any(|own| own.eq_ignore_ascii_case(name))
}

fn is_editors_leftover(name: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        "~",
        ".swp",
        ".swo",
        ".swx",
        ".tmp",
        ".bak",
        ".orig",
        ".kate-swp",
        "___jb_tmp___",
        "___jb_old___",
        ":Zone.Identifier",
    ];
    // Vim makes a file named 4913 to see whether it may write.
    name == "4913" || name.starts_with('#') || ENDINGS.iter().any(|ending| name.ends_with(ending))
}
