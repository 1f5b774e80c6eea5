//! The copy of the workbook that `build.rs` has put inside the grader.

use crate::archive;
use anyhow::Result;
use files::Tree;

const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/workbook.zip"));

/// Those of its files whose names are wanted.
pub fn workbook(is_wanted: impl Fn(&str) -> bool) -> Result<Tree> {
    archive::unzip(PACKED, is_wanted)
}
