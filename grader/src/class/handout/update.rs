//! A student brings a newer handout into the one that has their work.

use super::{Handout, Ledger, install};
use crate::archive::unpack::{self, Allowance};
use crate::course::{HANDOUT_LEDGER, Workbook, shipped};
use crate::render::book;
use anyhow::{Context, Result, bail, ensure};
use files::{Links, ScratchFolder, Step, shown};
use std::path::{Path, PathBuf};

const ALLOWANCE: Allowance = Allowance::new(256 << 20, 20_000);
/// How far down in a folder or a zip the handout may be.
const MAX_DEPTH: usize = 3;

pub fn from(workbook: &Workbook, path: &Path) -> Result<Handout> {
    ensure!(
        workbook.is_a_handout(),
        "{} is a whole workbook, with its solutions. `update` is for a handout: go into that, or name it with `--workbook DIR`.",
        shown(&workbook.root)
    );
    ensure!(path.exists(), "there is no {}. Name the newer handout's folder or zip.", shown(path));
    let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-update-")
        .context("no scratch folder can be made")?;
    let mut folder = path.to_owned();
    if !path.is_dir() {
        folder = scratch.path().join("unpacked");
        let is_clutter = |name: &str| ["target", ".git", "__MACOSX"].contains(&name);
        unpack::unpack(path, &folder, &mut { ALLOWANCE }, is_clutter)
            .with_context(|| format!("{} cannot be unpacked", shown(path)))?;
    }
    let Some(root) = root_in(&folder)? else {
        bail!("{} holds no handout, which has the folders exercises/ and crates/.", shown(path));
    };
    ensure!(
        root.canonicalize()? != workbook.root.canonicalize()?,
        "that is this very handout. Go into the one with your work, or name it with `--workbook DIR`."
    );
    let newer = Workbook::find(Some(&root), workbook.language, workbook.listener)?;
    ensure!(newer.is_a_handout(), "{} has solutions, so it is no handout.", shown(path));
    let exercises = newer.select_on_any_track(&[])?;
    let mut tree = shipped::read(&root)?;

    // A handout need not repeat earlier weeks. Their exercises stay, and so must their pages.
    let mut all = exercises.clone();
    for folder in workbook.folders.iter().filter(|it| newer.folder_with(&it.slug).is_none()) {
        all.push(workbook.exercise_on_any_track(&folder.slug)?);
        for name in book::files_of_the_question(&folder.slug) {
            if let Ok(contents) = std::fs::read(workbook.root.join(&name)) {
                tree.insert(name, contents);
            }
        }
    }
    all.sort_by_key(|exercise| exercise.number);
    super::book::list(&mut tree, &all)?;

    // Copying a folder by hand often loses the hidden ledger. Then whatever differs is kept.
    let has_a_ledger = workbook.root.join(HANDOUT_LEDGER).exists();
    let ledger =
        if has_a_ledger { Ledger::open(&workbook.root)? } else { Ledger::empty(&workbook.root) };
    let _lock = workbook.lock()?;
    Ok(Handout { exercises: all.len(), ..install(ledger, &tree, &exercises)? })
}

fn root_in(folder: &Path) -> Result<Option<PathBuf>> {
    let mut root = Workbook::is_root(folder).then(|| folder.to_owned());
    files::walk(folder, Links::Keep, |entry| {
        if root.is_some() || entry.depth > MAX_DEPTH || files::is_tools_own(&entry.name) {
            return Ok(Step::Skip);
        }
        root = Workbook::is_root(&entry.path).then_some(entry.path);
        Ok(Step::Enter)
    })?;
    Ok(root)
}
