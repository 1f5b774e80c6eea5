//! What lies in a folder or a zip, below any folders that only wrap it.

use crate::archive::unpack::{self, Allowance};
use anyhow::{Context, Result};
use files::{name_of, shown};
use std::path::{Path, PathBuf};

/// For a whole class's zip. Each student's own archives have a smaller one.
const ALLOWANCE: Allowance = Allowance::new(8 << 30, 200_000);

pub struct Listing {
    /// A folder or a zip.
    path: PathBuf,
    /// How many folders wrap the entries in a zip.
    depth: usize,
    pub names: Vec<String>,
}

impl Listing {
    /// A lone entry is looked into, unless `is_somebodys` holds of its name. Nothing is unpacked.
    pub fn of(path: &Path, is_somebodys: &dyn Fn(&str) -> bool) -> Self {
        if !path.is_dir() {
            return Self::of_a_zip(path, is_somebodys);
        }
        match &visible_in(path)[..] {
            [only] if !only.is_symlink() && !is_somebodys(&name_of(only)) => {
                Self::of(only, is_somebodys)
            }
            entries => {
                let names = entries.iter().map(|entry| name_of(entry)).collect();
                Self { path: path.to_owned(), depth: 0, names }
            }
        }
    }

    fn of_a_zip(path: &Path, is_somebodys: &dyn Fn(&str) -> bool) -> Self {
        let mut paths = unpack::names_in_zip(path);
        paths.retain(|parts| !parts.iter().any(|part| files::is_tools_own(part)));
        let mut depth = 0;
        loop {
            let mut names = Vec::from_iter(paths.iter().filter_map(|it| it.get(depth).cloned()));
            names.sort();
            names.dedup();
            match &names[..] {
                [only] if !is_somebodys(only) => depth += 1,
                _ => return Self { path: path.to_owned(), depth, names },
            }
        }
    }

    /// A zip is unpacked in `scratch`.
    pub fn entries(&self, scratch: &Path) -> Result<Vec<PathBuf>> {
        if self.path.is_dir() {
            return Ok(visible_in(&self.path));
        }
        unpack::unpack(&self.path, scratch, &mut { ALLOWANCE }, files::is_tools_own).with_context(
            || {
                let zip = shown(&self.path);
                format!("{zip} cannot be unpacked; download it again, or unpack it yourself")
            },
        )?;
        let mut entries = visible_in(scratch);
        for _ in 0..self.depth {
            entries = entries.iter().flat_map(|wrapper| visible_in(wrapper)).collect();
        }
        Ok(entries)
    }
}

fn visible_in(folder: &Path) -> Vec<PathBuf> {
    let mut entries = files::entries(folder).unwrap_or_default();
    entries.retain(|entry| !files::is_tools_own(&name_of(entry)));
    entries
}
