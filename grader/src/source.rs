//! A program's files, read once. Everything that follows works from this copy, so a verdict is of
//! these contents, whatever the files' times say and whatever is saved meanwhile.

use crate::files::{self, shown};
use anyhow::{Result, bail};
use record::format_bytes;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

pub const MAX_BYTES: u64 = 1 << 20;
pub const MAX_FILES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    /// By path below `src/`, with `/` between folders.
    pub files: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Links {
    Follow,
    Refuse,
}

/// What editors and file managers leave beside the real files.
fn is_clutter(name: &str) -> bool {
    let endings = [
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
    name.starts_with(['.', '#'])
        || endings.iter().any(|ending| name.ends_with(ending))
        // Vim makes a file named 4913 to see whether it may write.
        || ["4913", "__MACOSX", "Thumbs.db", "desktop.ini", "target"].contains(&name)
}

impl Source {
    /// A program that any working toolchain builds and runs.
    pub fn empty_program() -> Self {
        let main = b"fn main() { lab::run(|_| Ok(())); }".to_vec();
        Self { files: [("main.rs".to_owned(), main)].into() }
    }

    /// A missing folder has no files, which the compiler then reports as the student's to mend.
    pub fn read(folder: &Path) -> Result<Self> {
        Self::read_with(folder, Links::Follow)
    }

    /// For somebody else's files: a link could lead out of their folder, so it is an error.
    pub fn read_without_links(folder: &Path) -> Result<Self> {
        Self::read_with(folder, Links::Refuse)
    }

    fn read_with(folder: &Path, links: Links) -> Result<Self> {
        let (mut source, mut seen) = (Self::default(), 0);
        let mut folders =
            Vec::from_iter(folder.exists().then(|| (folder.to_owned(), String::new())));
        while let Some((path, prefix)) = folders.pop() {
            for path in files::entries(&path)? {
                let name = files::name_of(&path);
                if is_clutter(&name) {
                    continue;
                }
                seen += 1;
                if links == Links::Refuse && path.is_symlink() {
                    bail!("{} is a link, and links are not followed", shown(&path));
                } else if path.is_dir() {
                    folders.push((path, format!("{prefix}{name}/")));
                } else if path.exists() {
                    source
                        .insert(format!("{prefix}{name}"), files::read_limited(&path, MAX_BYTES)?);
                }
                if seen > MAX_FILES
                    || source.files.values().map(Vec::len).sum::<usize>() as u64 > MAX_BYTES
                {
                    let limit = format_bytes(MAX_BYTES);
                    bail!(
                        "{} is over the limit of {MAX_FILES} files and {limit}; keep only source code in it",
                        shown(folder)
                    );
                }
            }
        }
        Ok(source)
    }

    fn insert(&mut self, name: String, bytes: Vec<u8>) {
        let text = name
            .to_lowercase()
            .ends_with(".rs")
            .then(|| record::text::decode(&bytes).ok())
            .flatten();
        // Windows and macOS compile `Main.rs`, so its author never noticed.
        let name = if name.eq_ignore_ascii_case("main.rs") && !self.files.contains_key("main.rs") {
            name.to_lowercase()
        } else {
            name
        };
        self.files.insert(name, text.map_or(bytes, String::into_bytes));
    }

    pub fn digest(&self) -> String {
        files::digest(self.files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]))
    }

    pub fn text(&self, name: &str) -> String {
        self.files
            .get(name)
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            .unwrap_or_default()
    }

    /// The code at a place that the program reported, such as `src/main.rs`, line 41.
    pub fn line(&self, file: &str, line: u32) -> Option<String> {
        let text = self.text(file.strip_prefix("src/")?);
        Some(text.lines().nth((line as usize).checked_sub(1)?)?.trim().to_owned())
    }

    /// Writes the files into a folder that holds nothing of value.
    pub fn write_scratch_copy(&self, folder: &Path) -> std::io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        self.files.iter().try_for_each(|(name, bytes)| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().expect("it is below the folder"))?;
            fs::write(path, bytes)
        })
    }

    /// Makes a folder hold these files and no other source. Each is replaced whole.
    pub fn install(&self, folder: &Path) -> Result<()> {
        for (name, bytes) in &self.files {
            files::update(&folder.join(name), bytes)?;
        }
        self.remove_others(folder, "")
    }

    fn remove_others(&self, folder: &Path, prefix: &str) -> Result<()> {
        for path in
            files::entries(folder)?.into_iter().filter(|path| !is_clutter(&files::name_of(path)))
        {
            let name = format!("{prefix}{}", files::name_of(&path));
            if path.is_dir() && !path.is_symlink() {
                self.remove_others(&path, &format!("{name}/"))?;
                let _ = fs::remove_dir(&path);
            } else if !self.files.keys().any(|own| own.eq_ignore_ascii_case(&name)) {
                fs::remove_file(&path)?;
            }
        }
        Ok(())
    }

    /// What changes from here to `other`, as a unified diff.
    pub fn diff(&self, other: &Self) -> String {
        let names: std::collections::BTreeSet<_> =
            self.files.keys().chain(other.files.keys()).collect();
        let of_file = |name: &String| {
            let (old, new, path) = (self.text(name), other.text(name), format!("src/{name}"));
            similar::TextDiff::from_lines(&old, &new)
                .unified_diff()
                .header(&path, &path)
                .to_string()
        };
        names.into_iter().map(of_file).collect()
    }
}
