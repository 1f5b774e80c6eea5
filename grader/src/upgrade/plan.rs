//! Which files an upgrade writes, and which it removes. Nothing here changes the workbook.

use super::comparison::Comparison;
use super::earlier::Earlier;
use super::{merge, stock};
use crate::course::release::{Release, is_tooling};
use crate::course::{LOCK_FILE, PACKAGE_FILE, Workbook, case, packed};
use crate::render::book;
use crate::run::packages;
use anyhow::{Context, Result};
use files::Tree;

#[derive(Default)]
pub struct Plan {
    pub write: Tree,
    pub remove: Vec<String>,
    /// What the owner should know.
    pub notes: Vec<String>,
    /// The files whose edits by the owner will be only in the backup.
    pub lost_edits: Vec<String>,
}

impl Plan {
    pub fn new(workbook: &Workbook, from: Release) -> Result<Self> {
        let new = packed::whole_workbook()?;
        let Earlier { rules, files: old } = Earlier::read(from, &new)?;
        let mut files = Comparison { root: workbook.root.clone(), old, new };
        let notes = stock::settle(workbook, &mut files, &rules)?;
        files.leave_removed_folders();

        let mut plan = Self { notes, ..Self::default() };
        plan.rename_clashing_packages(workbook, &files)?;
        plan.remove_crates(&mut files)?;
        for name in files.old.keys().filter(|name| !files.new.contains_key(*name)) {
            plan.consider_removing(&files, name);
        }
        for name in files.new.keys().filter(|name| !files.is_up_to_date(name)) {
            plan.consider_writing(&files, name).with_context(|| {
                format!("{name} cannot be brought up to date. Correct it, or restore it from git")
            })?;
        }
        let manifest = String::from_utf8_lossy(&plan.write[PACKAGE_FILE]);
        let exists = |name: &str| plan.write.contains_key(name) || files.exists(name);
        let manifest = merge::without_missing_members(&manifest, &exists)?;
        plan.write.insert(PACKAGE_FILE.to_owned(), manifest.into_bytes());
        Ok(plan)
    }

    /// An exercise's package is named after its slug, and a new crate may have that name. Cargo
    /// builds nothing in a workspace where two packages have one name.
    fn rename_clashing_packages(&mut self, workbook: &Workbook, files: &Comparison) -> Result<()> {
        let is_taken = |slug: &str| {
            slug == case::FOLDER || files.new.contains_key(&format!("crates/{slug}/{PACKAGE_FILE}"))
        };
        for folder in workbook.folders.iter().filter(|folder| is_taken(&folder.slug)) {
            let name = format!("exercises/{}/{PACKAGE_FILE}", files::name_of(&folder.path));
            let package = format!("{}_exercise", folder.slug);
            let mut manifest = packages::parse(&name, &files.text(&name)?)?;
            manifest["package"]["name"] = toml_edit::value(&package);
            self.write.insert(name, manifest.to_string().into_bytes());
            self.notes.push(format!(
                "renamed: the package of {} is now {package}, since a crate has its name",
                folder.slug
            ));
        }
        Ok(())
    }

    /// A crate that is gone goes whole. Cargo builds nothing while its folder is there, as it would
    /// be for the sake of one stray file.
    fn remove_crates(&mut self, files: &mut Comparison) -> Result<()> {
        let gone = files.old.keys().filter(|name| !files.new.contains_key(*name));
        let folders = gone.filter_map(|name| packages::crate_of_manifest(name)).map(String::from);
        for folder in Vec::from_iter(folders) {
            if files.exists(&folder) {
                self.lost_edits.extend(files.has_edits(&folder)?.then(|| folder.clone()));
                self.remove.push(folder.clone());
            }
            files.old.retain(|name, _| !name.starts_with(&format!("{folder}/")));
        }
        Ok(())
    }

    /// For a file that this release no longer has.
    fn consider_removing(&mut self, files: &Comparison, name: &str) {
        // Such as a twin. It breaks nothing, and the instructor's own pages may show it.
        let is_beside_a_solution = name.starts_with("solutions/") && name.split('/').count() == 3;
        if !files.exists(name) || is_beside_a_solution {
            return;
        }
        if files.is_edited(name) {
            if !is_tooling(name) {
                return;
            }
            self.lost_edits.push(name.to_owned());
        }
        self.remove.push(name.to_owned());
    }

    /// For a file that is not as this release has it.
    fn consider_writing(&mut self, files: &Comparison, name: &str) -> Result<()> {
        let is_generated = name == LOCK_FILE || name.starts_with(book::GENERATED);
        let mut contents = files.new[name].clone();
        if !files.is_edited(name) || is_generated {
            // It holds nobody's work.
        } else if must_be_the_releases(files, name) {
            self.lost_edits.extend(files.exists(name).then(|| name.to_owned()));
            if name == PACKAGE_FILE {
                contents = merge::workspace(&files.text(name)?, str::from_utf8(&contents)?)?.into();
            }
        } else if !files.exists(name) || !files.has_the_release_changed(name) {
            return Ok(());
        } else if let Some(merged) = self.merged(files, name)? {
            self.notes.push(format!("merged with your edits: {name}"));
            contents = merged.into_bytes();
        } else {
            self.notes.push(format!("kept as you changed it: {name}"));
            return Ok(());
        }
        self.write.insert(name.to_owned(), contents);
        Ok(())
    }

    fn merged(&self, files: &Comparison, name: &str) -> Result<Option<String>> {
        let new = String::from_utf8_lossy(&files.new[name]);
        if name.starts_with("exercises/") && name.ends_with("/exercise.toml") {
            return merge::manifest(&files.text(name)?, &new).map(Some);
        }
        if name != book::SUMMARY {
            return Ok(None);
        }
        let is_new = |page: &str| {
            let name = format!("book/src/{page}");
            files.new.contains_key(&name) && !files.old.contains_key(&name)
        };
        let is_gone = |page: &str| self.remove.contains(&format!("book/src/{page}"));
        // The exercises' own lines are written afterwards.
        let new = book::without_course(&new)?;
        Ok(Some(merge::contents(&files.text(name)?, &new, &is_new, &is_gone)))
    }
}

fn must_be_the_releases(files: &Comparison, name: &str) -> bool {
    // It names the styles and the scripts that the release's pages need.
    is_tooling(name) || name == book::SETTINGS && files.has_the_release_changed(name)
}
