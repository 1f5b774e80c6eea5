//! A program's files, read once. Everything that follows works from this copy, so a verdict is of
//! these contents, whatever the files' times say and whatever is saved meanwhile.

use super::Language;
use anyhow::{Result, bail};
use files::{Links, Step, Tree, shown};
use record::format_bytes;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

pub const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub language: &'static Language,
    /// By path below the source folder.
    pub files: Tree,
}

impl Source {
    /// A program of one file.
    pub fn of_text(language: &'static Language, text: &str) -> Self {
        Self { language, files: [(language.entry_file.to_owned(), text.into())].into() }
    }

    /// Whether it has code outside its entry file, where the bug may be.
    pub fn has_modules(&self) -> bool {
        let Language { entry_file, extension, .. } = self.language;
        self.files.keys().any(|file| file != entry_file && file.ends_with(extension))
    }

    /// A missing folder has no files, which the compiler then reports as the student's to mend.
    pub fn read(language: &'static Language, folder: &Path) -> Result<Self> {
        Self::read_with(language, folder, Links::Follow)
    }

    /// For somebody else's files: a link could lead out of their folder, so it is an error.
    pub fn read_without_links(language: &'static Language, folder: &Path) -> Result<Self> {
        Self::read_with(language, folder, Links::Keep)
    }

    fn read_with(language: &'static Language, folder: &Path, links: Links) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            bail!("{} cannot be read: it is not a folder", shown(folder));
        }
        let mut source = Self { language, files: Tree::new() };
        let mut entries = 0;
        files::walk(folder, links, |entry| {
            if files::is_clutter(&entry.name) {
                return Ok(Step::Skip);
            }
            if links == Links::Keep && entry.path.is_symlink() {
                bail!("{} is a link, and links are not followed", shown(&entry.path));
            }
            if !entry.is_folder {
                source.insert(entry.relative, files::read_limited(&entry.path, MAX_BYTES)?);
            }
            entries += 1;
            if entries > MAX_FILES || source.bytes() > MAX_BYTES {
                bail!(
                    "{} is over the limit of {MAX_FILES} files and {}; keep only source code in it",
                    shown(folder),
                    format_bytes(MAX_BYTES)
                );
            }
            Ok(Step::Enter)
        })?;
        Ok(source)
    }

    /// This program, with the file at `path` under this name.
    pub fn with_file(&self, name: &str, path: &Path) -> Result<Self> {
        let mut source = self.clone();
        source.insert(name.to_owned(), files::read_limited(path, MAX_BYTES)?);
        Ok(source)
    }

    fn insert(&mut self, mut name: String, mut bytes: Vec<u8>) {
        let is_code = name.to_lowercase().ends_with(self.language.extension);
        if is_code && let Ok(text) = record::text::decode(&bytes) {
            bytes = text.into_bytes();
        }
        // Windows and macOS find the entry file in any letter case, so its author never noticed.
        if name.eq_ignore_ascii_case(self.language.entry_file) && !self.has_entry_file() {
            name = self.language.entry_file.to_owned();
        }
        self.files.insert(name, bytes);
    }

    fn bytes(&self) -> u64 {
        self.files.values().map(|contents| contents.len() as u64).sum()
    }

    pub fn has_entry_file(&self) -> bool {
        self.files.contains_key(self.language.entry_file)
    }

    /// Its files, as they would be named in this folder.
    pub fn below(&self, folder: &str) -> Tree {
        self.files.iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes.clone())).collect()
    }

    pub fn digest(&self) -> String {
        files::digest(self.files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]))
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> String {
        let bytes = self.files.get(name).map_or(&[][..], Vec::as_slice);
        String::from_utf8_lossy(bytes).into_owned()
    }

    /// The code at a place that the program reported.
    pub fn line(&self, file: &str, line: u32) -> Option<String> {
        let text = self.text(self.language.name_in_source(file)?);
        Some(text.lines().nth((line as usize).checked_sub(1)?)?.trim().to_owned())
    }

    /// Writes the files into a folder that holds nothing of value.
    pub fn write_scratch_copy(&self, folder: &Path) -> std::io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        for (name, bytes) in &self.files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().expect("it is below the folder"))?;
            fs::write(path, bytes)?;
        }
        Ok(())
    }

    /// Makes a folder hold these files and no other source. Each is replaced whole.
    pub fn install(&self, folder: &Path) -> Result<()> {
        for (name, bytes) in &self.files {
            files::update(&folder.join(name), bytes)?;
        }
        let mut folders = Vec::new();
        files::walk(folder, Links::Keep, |entry| {
            if files::is_clutter(&entry.name) {
                return Ok(Step::Skip);
            }
            if entry.is_folder {
                folders.push(entry.path);
            } else if !self.files.keys().any(|own| own.eq_ignore_ascii_case(&entry.relative)) {
                fs::remove_file(&entry.path)?;
            }
            Ok(Step::Enter)
        })?;
        // Only those that are now empty can be removed, the innermost first.
        for folder in folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    /// What changes from here to `other`, as a unified diff.
    pub fn diff(&self, other: &Self) -> String {
        let names: BTreeSet<_> = self.files.keys().chain(other.files.keys()).collect();
        let mut diff = String::new();
        for name in names {
            let old = self.text(name);
            let new = other.text(name);
            let path = self.language.path_of(name);
            let changes = similar::TextDiff::from_lines(&old, &new);
            diff += &changes.unified_diff().header(&path, &path).to_string();
        }
        diff
    }
}
