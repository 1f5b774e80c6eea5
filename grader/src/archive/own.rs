//! The grader's own zips, in memory. `build.rs` compiles this too.

use anyhow::Result;
use files::{Tree, is_script};
use std::io::{Cursor, Read, Write};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, System, ZipArchive, ZipWriter};

/// It has no dates, so the same files give the same zip.
pub fn zip(tree: &Tree) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in tree {
        // The modes count only in a zip that says it was made on Unix.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .system(System::Unix)
            .unix_permissions(if is_script(contents) { 0o755 } else { 0o644 });
        archive.start_file(name, options)?;
        archive.write_all(contents)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// For the grader's own zips: it checks neither names nor sizes.
pub fn unzip(bytes: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<Tree> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut tree = Tree::new();
    for index in 0..archive.len() {
        let mut file = archive.by_index(index)?;
        if !is_wanted(file.name()) {
            continue;
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        tree.insert(file.name().to_owned(), contents);
    }
    Ok(tree)
}
