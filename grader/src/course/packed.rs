//! The copy of the workbook that `build.rs` has put inside the grader.

use super::release::Release;
use super::shipped;
use crate::archive;
use anyhow::Result;
use files::Tree;
use std::path::Path;

const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/workbook.zip"));

/// Those of its files whose names are wanted.
pub fn workbook(is_wanted: impl Fn(&str) -> bool) -> Result<Tree> {
    archive::unzip(PACKED, is_wanted)
}

/// A development build does not follow changes to its checkout (see build.rs), so it reads that,
/// unless the checkout is gone or has moved on to another release.
pub fn whole_workbook() -> Result<Tree> {
    let is_usable = |root: &&Path| {
        root.join("exercises").is_dir()
            && Release::of_folder(root) == Some(Release::of_this_grader())
    };
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().filter(is_usable);
    match checkout.filter(|_| env!("PACKED_IS_CURRENT") == "false") {
        Some(root) => shipped::read(root),
        None => workbook(|_| true),
    }
}
