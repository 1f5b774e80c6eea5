//! Reading what people type, and writing so that nothing is lost.

use crate::scratch::Scratch;
use anyhow::{Context, Result, anyhow, bail};
use record::format_bytes;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

/// No file that a person types or a run records comes near this.
const MAX_TEXT: u64 = 4 << 20;

/// The whole file, unless it is larger than `limit` or is not a plain file.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = || format!("{} cannot be read", shown(path));
    // Opening a named pipe would wait for ever.
    if !fs::metadata(path).with_context(unreadable)?.is_file() {
        bail!("{} is not a plain file", shown(path));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(unreadable)?;
    if bytes.len() as u64 > limit {
        bail!("{} is larger than the limit of {}", shown(path), format_bytes(limit));
    }
    Ok(bytes)
}

/// A text file, with `\n` line ends and no byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    record::text::decode(&read_limited(path, MAX_TEXT)?)
        .map_err(|why| anyhow!("{}: {why}", shown(path)))
}

/// A file from a later release. It must be neither guessed at nor overwritten.
#[derive(Debug)]
pub struct NewerFormat(String);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NewerFormat {}

/// The version of every TOML and JSON format so far.
pub const FORMAT: u32 = 1;

/// A TOML file that begins with `format = 1`. An error names the file and the line.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    check_format(path, &text)?;
    toml::from_str(&text).map_err(|error| toml_error(path, &text, &error))
}

/// This comes first: the keys of a newer format would otherwise look misspelt.
fn check_format(path: &Path, text: &str) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: Option<toml::Spanned<u32>>,
    }
    let Versioned { format } =
        toml::from_str(text).map_err(|error| toml_error(path, text, &error))?;
    let Some(format) = format else {
        bail!("{}, line 1: expected `format = {FORMAT}`", shown(path))
    };
    let place = format!("{}, line {}", shown(path), line_of(text, format.span().start));
    match format.into_inner() {
        FORMAT => Ok(()),
        0 => bail!("{place}: expected `format = {FORMAT}`"),
        newer => bail!(NewerFormat(format!(
            "{place}: format {newer} is newer than this grader, which reads format {FORMAT}; update the grader"
        ))),
    }
}

fn toml_error(path: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let line = line_of(text, error.span().map_or(0, |span| span.start));
    let quoted: String = text.lines().nth(line - 1).unwrap_or_default().chars().take(100).collect();
    // What a word processor or a web page puts in is hard to see.
    let advice = match &quoted {
        line if line.contains(['“', '”', '‘', '’']) => {
            " (use straight quotes, not curly ones)"
        }
        line if line.contains('\u{a0}') => " (this line has a no-break space; use a plain one)",
        _ => "",
    };
    let plain = [
        ("f64", "a number"),
        ("i64", "a whole number"),
        ("u32", "a whole number"),
        ("usize", "a whole number"),
    ];
    let message = plain.iter().fold(error.message().trim().to_owned(), |message, (name, words)| {
        message.replace(&format!("expected {name}"), &format!("expected {words}"))
    });
    anyhow!("{}, line {line}: {message}{advice}\n    {quoted}", shown(path))
}

pub fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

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
    let (partial, mut file) = Scratch::file(folder, ".partial-")?;
    file.write_all(contents)?;
    file.sync_data()?;
    fs::rename(partial.path(), target)
}

/// Writes a file unless it already has these contents, so that its time changes only with them.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> Result<bool> {
    let changed = !fs::read(path).is_ok_and(|old| old == contents.as_ref());
    if changed {
        write(path, contents)?;
    }
    Ok(changed)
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

/// A folder's entries, sorted by name.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.with_context(|| format!("{} cannot be read", shown(folder)))?;
    paths.sort();
    Ok(paths)
}

/// Copies of a workbook keep no file modes, so this is how they know what to make executable.
pub fn is_script(contents: &[u8]) -> bool {
    contents.starts_with(b"#!/")
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A path as the user would type it from the current folder.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(&here).ok().filter(|relative| *relative != Path::new(""));
    relative.unwrap_or(path).display().to_string()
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
