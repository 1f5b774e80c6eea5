//! The profiler's kit, with what an exercise needs besides.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use profiler::kit;
use std::path::{Path, PathBuf};

static COURSE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../python/leaklings_course");
const LAB: &[u8] = include_bytes!("../../../../pytorch/lab.py");

/// Unpacks it below `parent`, where it lasts, or mends it there. Returns its folder.
pub fn install(parent: &Path) -> Result<PathBuf> {
    let mut contents = kit::contents();
    kit::add_package(&mut contents, "leaklings_course", &COURSE);
    contents.insert(format!("{}/leaklings_course/lab.py", kit::PACKAGES), LAB.to_vec());

    let parts = contents.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
    let folder = parent.join(format!("kit-{}", &files::digest(parts)[..16]));
    for (name, bytes) in contents {
        files::update(&folder.join(name), &bytes)?;
    }
    Ok(folder)
}
