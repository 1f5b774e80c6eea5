//! The files of a workbook as it was shipped. `build.rs` uses this too, so it needs only `std`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Contents by path from the workbook's root, with `/` between folders.
pub type Tree = BTreeMap<String, Vec<u8>>;

/// What a workbook is made of. Anything else in its folder is its owner's, and is never copied.
const TOP_LEVEL: &str = "Cargo.toml Cargo.lock README.md LICENSE-APACHE LICENSE-MIT rustfmt.toml rust-analyzer.toml \
    pyproject.toml .gitignore .gitattributes .vscode .ci .github crates grader exercises solutions book pytorch scripts";

/// Each file's name, and where to read it. An exercise's `src/` is read from its starter, so no
/// student's work is ever part of a copy.
pub fn list(root: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut waiting: Vec<_> = TOP_LEVEL.split_whitespace().map(String::from).collect();
    let mut files = Vec::new();
    while let Some(name) = waiting.pop() {
        let path = root.join(&name);
        match name.split('/').collect::<Vec<_>>()[..] {
            ["exercises", _, "src"] | ["book", "book"] | [.., "target" | "__pycache__"] => {}
            [_, .., last] if last.starts_with(['.', '#']) || last.ends_with('~') => {}
            _ if path.is_dir() => {
                for entry in fs::read_dir(&path)? {
                    waiting.push(format!("{name}/{}", entry?.file_name().to_string_lossy()));
                }
            }
            _ if !path.is_file() => {}
            ["exercises", _, "reference", "starter", ..] => {
                files.push((name.replacen("/reference/starter/", "/src/", 1), path.clone()));
                files.push((name, path));
            }
            _ => files.push((name, path)),
        }
    }
    Ok(files)
}

pub fn read(root: &Path) -> io::Result<Tree> {
    list(root)?.into_iter().map(|(name, path)| Ok((name, fs::read(path)?))).collect()
}

/// Names and contents in turn, each after its length.
#[allow(dead_code, reason = "only build.rs packs")]
pub fn pack(tree: &Tree) -> Vec<u8> {
    let mut packed = Vec::new();
    for part in tree.iter().flat_map(|(name, contents)| [name.as_bytes(), contents]) {
        packed.extend((part.len() as u64).to_le_bytes());
        packed.extend(part);
    }
    packed
}

pub fn unpack(mut packed: &[u8]) -> Tree {
    let mut next = || {
        let (length, rest) = packed.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        packed = rest;
        Some(part.to_vec())
    };
    std::iter::from_fn(|| Some((String::from_utf8(next()?).ok()?, next()?))).collect()
}
