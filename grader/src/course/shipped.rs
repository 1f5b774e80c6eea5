//! The files of a workbook as it was shipped. `build.rs` compiles this too.

use anyhow::{Context, Result};
use files::{Links, Step, Tree};
use std::path::{Path, PathBuf};

/// What a workbook is made of. Anything else in its folder is its owner's, and is never copied.
const TOP_LEVEL: &str = "Cargo.toml Cargo.lock README.md CHANGELOG.md CONTRIBUTING.md LICENSE-APACHE LICENSE-MIT rustfmt.toml rust-analyzer.toml \
    pyproject.toml .gitignore .gitattributes .vscode .devcontainer .ci .github crates grader exercises solutions cases book python pytorch scripts";

/// Each track's source folder, and the folder of its starter.
const PROGRAMS: [(&str, &str); 2] =
    [("src", "reference/starter/"), ("pytorch", "reference/pytorch/starter/")];

/// Each file's name, and where to read it. An exercise's source folder is read from its starter, so
/// no student's work is ever part of a copy.
pub fn list(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut listed = Vec::new();
    for top in TOP_LEVEL.split_whitespace() {
        if root.join(top).is_file() {
            listed.push((top.to_owned(), root.join(top)));
            continue;
        }
        files::walk(&root.join(top), Links::Follow, |entry| {
            let name = format!("{top}/{}", entry.relative);
            match name.split('/').collect::<Vec<_>>()[..] {
                _ if files::is_clutter(&entry.name) => return Ok(Step::Skip),
                ["exercises", _, folder] if PROGRAMS.iter().any(|(own, _)| *own == folder) => {
                    return Ok(Step::Skip);
                }
                ["book", "book"] => return Ok(Step::Skip),
                _ if !entry.path.is_file() => return Ok(Step::Enter),
                ["exercises", exercise, ref inside @ ..] => {
                    for (own, starter) in PROGRAMS {
                        if let Some(file) = inside.join("/").strip_prefix(starter) {
                            let copy = format!("exercises/{exercise}/{own}/{file}");
                            listed.push((copy, entry.path.clone()));
                        }
                    }
                }
                _ => {}
            }
            listed.push((name, entry.path));
            Ok(Step::Enter)
        })?;
    }
    Ok(listed)
}

pub fn read(root: &Path) -> Result<Tree> {
    let mut tree = Tree::new();
    for (name, path) in list(root)? {
        let unreadable = || format!("{} cannot be read", files::shown(&path));
        tree.insert(name, std::fs::read(&path).with_context(unreadable)?);
    }
    Ok(tree)
}
