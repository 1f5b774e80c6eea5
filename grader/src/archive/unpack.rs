//! Unpacks other people's archives, within limits, and never outside the folder that is given.

use anyhow::{Context, Result, bail};
use files::{create_folder, name_of};
use record::format_bytes;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use zip::ZipArchive;

const ZIP: [&str; 1] = [".zip"];
const TAR: [&str; 1] = [".tar"];
const GZIPPED_TAR: [&str; 2] = [".tar.gz", ".tgz"];
const UNREADABLE: [&str; 5] = [".gz", ".7z", ".rar", ".xz", ".bz2"];
/// A tar has no index, so even what is not wanted has to be read through.
const MAX_TAR_BYTES: u64 = 2 << 30;

/// What may still be unpacked. Archives inside archives draw on the same one.
#[derive(Clone, Copy)]
pub struct Allowance {
    max_bytes: u64,
    max_files: usize,
    bytes: u64,
    files: usize,
}

impl Allowance {
    pub const fn new(max_bytes: u64, max_files: usize) -> Self {
        Self { max_bytes, max_files, bytes: 0, files: 0 }
    }

    fn take(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        self.files += 1;
        if self.bytes > self.max_bytes || self.files > self.max_files {
            bail!(
                "it is over the limit of {} files and {}, unpacked",
                self.max_files,
                format_bytes(self.max_bytes)
            );
        }
        Ok(())
    }
}

/// The disk's fault, which must not be taken for a fault of the archive.
#[derive(Debug)]
pub struct CannotWrite(io::Error);

impl std::fmt::Display for CannotWrite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the scratch folder cannot be written ({}); free some disk space", self.0)
    }
}

impl std::error::Error for CannotWrite {}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    let name = name_of(path).to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// By its name. Not all of these can be unpacked.
pub fn is_archive(path: &Path) -> bool {
    [&ZIP[..], &TAR, &GZIPPED_TAR, &UNREADABLE].iter().any(|endings| ends_in(path, endings))
}

/// The parts of each name in a zip; none for any other file.
pub fn names_in_zip(path: &Path) -> Vec<Vec<String>> {
    let names = |archive: ZipArchive<_>| archive.file_names().filter_map(safe_parts).collect();
    open_zip(path).map(names).unwrap_or_default()
}

fn open_zip(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(open(path)?).context("it is damaged, or is no zip")
}

fn open(path: &Path) -> Result<BufReader<File>> {
    // Opening a named pipe would wait for ever.
    anyhow::ensure!(path.is_file(), "it is not a plain file");
    Ok(BufReader::new(File::open(path)?))
}

/// Writes the plain files of an archive below `into`. Links are left out, and so is each file for
/// which `is_clutter` holds of some part of its path.
pub fn unpack(
    archive: &Path,
    into: &Path,
    allowance: &mut Allowance,
    is_clutter: fn(&str) -> bool,
) -> Result<()> {
    create_folder(into)?;
    let place = |name: &str| {
        let parts = safe_parts(name).filter(|parts| !parts.iter().any(|part| is_clutter(part)))?;
        Some(into.join(PathBuf::from_iter(parts)))
    };
    if ends_in(archive, &ZIP) {
        unzip(open_zip(archive)?, allowance, place)
    } else if ends_in(archive, &TAR) {
        untar(open(archive)?, allowance, place)
    } else if ends_in(archive, &GZIPPED_TAR) {
        untar(flate2::read::GzDecoder::new(open(archive)?), allowance, place)
    } else {
        bail!("only zip, tar and tar.gz can be unpacked here; unpack it yourself")
    }
}

fn unzip(
    mut archive: ZipArchive<BufReader<File>>,
    allowance: &mut Allowance,
    place: impl Fn(&str) -> Option<PathBuf>,
) -> Result<()> {
    // The index is read first, so that what is too large is refused before any of it is written.
    let mut wanted = Vec::new();
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index)?;
        // macOS writes names in UTF-8 without saying so.
        let name = str::from_utf8(file.name_raw()).unwrap_or(file.name());
        if let Some(path) = place(name).filter(|_| file.is_file()) {
            allowance.take(file.size())?;
            wanted.push((index, path, file.size()));
        }
    }
    for (index, path, size) in wanted {
        write(archive.by_index(index)?, size, &path)?;
    }
    Ok(())
}

fn untar(
    stream: impl Read,
    allowance: &mut Allowance,
    place: impl Fn(&str) -> Option<PathBuf>,
) -> Result<()> {
    let mut whole = Allowance::new(MAX_TAR_BYTES, 1_000_000);
    for file in tar::Archive::new(stream.take(2 * MAX_TAR_BYTES)).entries()? {
        let file = file.context("it is damaged, or is no tar")?;
        let size = file.size();
        whole.take(size)?;
        let path = place(&String::from_utf8_lossy(&file.path_bytes()));
        if let Some(path) = path.filter(|_| file.header().entry_type().is_file()) {
            allowance.take(size)?;
            write(file, size, &path)?;
        }
    }
    Ok(())
}

/// No more than `size` is written, whatever the archive goes on to give.
fn write(contents: impl Read, size: u64, path: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(path.parent().expect("it is below a folder"))
        .and_then(|()| io::copy(&mut contents.take(size + 1), &mut File::create(path)?));
    match written {
        Ok(length) if length == size => Ok(()),
        Ok(_) => bail!("it is damaged: {} is not of the size that it states", name_of(path)),
        Err(error) => match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => bail!(CannotWrite(error)),
            _ => bail!("{} in it cannot be unpacked: {error}", name_of(path)),
        },
    }
}

/// The parts of a path, without a root or any `..`. Some tools on Windows write `\` between them,
/// and there a part with `:` could name a drive.
fn safe_parts(name: &str) -> Option<Vec<String>> {
    let parts = name.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part));
    let parts = Vec::from_iter(parts.map(|part| part.replace(':', "-")));
    (!parts.is_empty() && !name.ends_with(['/', '\\'])).then_some(parts)
}
