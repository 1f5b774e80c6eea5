//! Brings a workbook of an earlier release up to this one. No other module knows what those stored.
//!
//! It first plans every change and stores the plan. Each step after that can be repeated.

mod comparison;
mod earlier;
mod journal;
mod merge;
mod plan;
mod references;
mod stock;
mod verdicts;

pub use journal::Journal;
pub use references::Renewal;

use crate::course::release::{self, Release};
use crate::course::words::bare_command;
use crate::course::{Exercise, LANGUAGES, PACKAGE_FILE, Reference, Workbook};
use crate::render::book;
use crate::run::{Options, packages};
use anyhow::{Context, Result, ensure};
use files::shown;
use plan::Plan;
use profiler::DeviceChoice;
use std::path::PathBuf;

/// What an upgrade has done.
pub struct Upgrade {
    pub journal: Journal,
    pub renewals: Vec<Renewal>,
    /// How many of a student's programs were judged again.
    pub checked: usize,
    /// `None` if nothing was replaced.
    pub backup: Option<PathBuf>,
}

/// `None` if there is nothing to do.
pub fn run(workbook: &Workbook, options: &Options) -> Result<Option<Upgrade>> {
    release::ensure_not_newer(workbook)?;
    ensure!(
        !workbook.is_a_handout(),
        "{} was left as it is.\n{}",
        shown(&workbook.root),
        release::how_to_update(workbook)
    );
    let _lock = files::lock(&workbook.state_folder().join("upgrade.lock"))?;
    let journal = match Journal::open(workbook)? {
        Some(journal) => {
            workbook.note("Finishing the upgrade that was interrupted.");
            Some(journal)
        }
        // Another grader may have changed it while this one waited for the lock.
        None => begin(&workbook.reopened()?)?,
    };
    journal.map(|journal| finish(workbook, options, journal)).transpose()
}

fn begin(workbook: &Workbook) -> Result<Option<Journal>> {
    let from = Release::of_folder(&workbook.root).with_context(|| {
        let manifest = shown(&workbook.root.join(PACKAGE_FILE));
        format!("{manifest} does not say which release this is. Restore it from git or from a fresh copy")
    })?;
    let plan = if from < Release::of_this_grader() {
        Plan::new(workbook, from)?
    } else if references::outdated(workbook).is_empty() {
        return Ok(None);
    } else {
        // `git pull` has brought the release's files, and not the references of the owner's exercises.
        Plan::default()
    };
    Journal::begin(workbook, from, plan, verdicts::judged(workbook)?).map(Some)
}

fn finish(workbook: &Workbook, options: &Options, journal: Journal) -> Result<Upgrade> {
    journal.apply(workbook)?;
    let workbook = &workbook.reopened()?;
    let backup = journal.backup(workbook);
    packages::update_lock_file(workbook);

    // The byte counts are the same on every device.
    let options = &Options { device: DeviceChoice::Cpu, ..options.clone() };
    let renewals = references::renew_all(workbook, options, &backup)?;
    // The workbook is usable without these two, so neither may keep the upgrade from its end.
    if let Err(error) = redraw_the_book(workbook) {
        let book = bare_command("book");
        workbook
            .warn(&format!("the book was not redrawn: {error:#}\nMend that, and run `{book}`."));
    }
    let mut checked = 0;
    for language in LANGUAGES {
        let judged = journal.judged.get(language.name).map_or(&[][..], Vec::as_slice);
        match verdicts::restore(&workbook.in_language(language), options, judged, &backup) {
            Ok(count) => checked += count,
            Err(error) => workbook.warn(&format!(
                "some {} exercises show as changed until you check them again: {error:#}",
                language.title
            )),
        }
    }
    journal.close(workbook)?;
    Ok(Upgrade { journal, renewals, checked, backup: backup.folder_if_used() })
}

fn redraw_the_book(workbook: &Workbook) -> Result<()> {
    if workbook.root.join(book::SUMMARY).exists() {
        let is_recorded =
            |it: &Exercise| it.versions().iter().all(|it| Reference::load(it).is_ok());
        let mut exercises = workbook.readable_exercises();
        exercises.retain(is_recorded);
        book::refresh(workbook, &exercises, true)?;
    }
    Ok(())
}
