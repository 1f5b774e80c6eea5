//! `init`: a fresh workbook, from the copy inside the grader.

use crate::files::{self, shown};
use crate::tree;
use crate::ui::{self, Tone};
use anyhow::{Context, Result, bail};
use std::path::Path;

const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/workbook.bin"));

pub fn run(folder: &Path) -> Result<bool> {
    if folder.exists() && !(folder.is_dir() && files::entries(folder)?.is_empty()) {
        bail!(
            "{} exists and is not an empty folder, so it was left as it is. Name a new one.",
            shown(folder)
        );
    }
    // A development build does not follow changes to its checkout (see build.rs), so it reads that.
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .filter(|root| root.join("exercises").is_dir());
    let workbook = match checkout.filter(|_| cfg!(debug_assertions)) {
        Some(root) => {
            tree::read(root).with_context(|| format!("{} cannot be read", shown(root)))?
        }
        None => tree::unpack(PACKED),
    };
    for (name, contents) in &workbook {
        write_file(&folder.join(name), contents)?;
    }
    let quoted = shlex::try_quote(&shown(folder)).map(String::from).unwrap_or_default();
    ui::print(&[
        Tone::Good.line(format!("The workbook is in {}. To begin:", shown(folder))),
        Tone::Code.line(format!("  cd {quoted}")),
        Tone::Code.line("  grader"),
    ])?;
    Ok(true)
}

/// A new file needs none of the care of replacing one. Scripts are made executable.
fn write_file(path: &Path, contents: &[u8]) -> Result<()> {
    files::create_folder(path.parent().expect("it is in the workbook"))?;
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    if files::is_script(contents) {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o777);
    }
    let written = options
        .write(true)
        .create_new(true)
        .open(path)
        .and_then(|mut file| std::io::Write::write_all(&mut file, contents));
    written.with_context(|| format!("{} cannot be written", shown(path)))
}
