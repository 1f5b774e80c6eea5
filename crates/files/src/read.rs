//! Reading what people type.

use crate::Tree;
use crate::shown;
use anyhow::{Context, Result, anyhow, bail};
use record::format_bytes;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// No file that a person types or a run records comes near this.
const MAX_TEXT: u64 = 4 << 20;

/// The whole file, unless it is larger than `limit` or is not a plain file.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = || format!("{} cannot be read", shown(path));
    // Opening a named pipe would wait for ever.
    let metadata = fs::metadata(path).with_context(unreadable)?;
    if !metadata.is_file() {
        bail!("{} is not a plain file", shown(path));
    }
    let too_large =
        || anyhow!("{} is larger than the limit of {}", shown(path), format_bytes(limit));
    if metadata.len() > limit {
        return Err(too_large());
    }
    // It may be growing.
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

/// A text file, with `\n` line ends and no byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    record::text::decode(&read_limited(path, MAX_TEXT)?)
        .map_err(|why| anyhow!("{}: {why}", shown(path)))
}

pub fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Changes one text file of a tree, if the tree has it.
pub fn edit_text(
    tree: &mut Tree,
    name: &str,
    change: impl Fn(&str) -> Result<String>,
) -> Result<()> {
    if let Some(contents) = tree.get_mut(name) {
        let text = record::text::decode(contents).map_err(|why| anyhow!("{name}: {why}"))?;
        *contents = change(&text)?.into_bytes();
    }
    Ok(())
}
