//! A page for each student, with their curves, and `why` for each lost point.

use super::journal::Journal;
use super::marks::{Marks, Student};
use crate::course::Workbook;
use crate::course::backup::{self, Backup};
use crate::judge::Graded;
use crate::render::report::{self, Entry};
use crate::run::Runner;
use analysis::render::count;
use anyhow::{Context, Result};
use files::shown;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Stores the part of a page that is about one source.
pub(super) fn keep(runner: &Runner, graded: &Graded, path: &Path) -> Result<()> {
    // The run that looks at the memory is slower. If it fails, the mark and the curves still stand.
    let explanation = (!graded.is_fixed()).then(|| runner.explain(graded, None).ok()).flatten();
    files::write(path, serde_json::to_vec(&Entry::new(graded, explanation.flatten().as_ref()))?)
}

/// Returns the number of pages.
pub(super) fn write(
    workbook: &Workbook,
    marks: &Marks,
    journal: &Journal,
    folder: &Path,
) -> Result<usize> {
    let earlier = pages_in(folder)?;
    let mut taken = HashSet::new();
    for student in marks.students.iter().filter(|student| !student.is_absent) {
        let mut entries = Vec::new();
        for mark in &student.exercises {
            let entry = match &mark.key {
                Some(key) => {
                    let stored = std::fs::read(journal.feedback_file(key));
                    serde_json::from_slice(&stored.context("a feedback page has lost a part")?)?
                }
                None => Entry::without_a_run(&mark.name, &mark.reason),
            };
            entries.push(entry.with_points(mark.points, mark.possible));
        }
        let page = report::feedback(&student.person.label(), &summary(student), &entries);
        files::write(&folder.join(file_name(student, &mut taken)), page)?;
    }
    put_away_stale_pages(workbook, &earlier, &taken)?;
    Ok(taken.len())
}

fn pages_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut pages = files::entries(folder)?;
    pages.retain(|path| {
        path.extension().is_some_and(|ending| ending == "html")
            && std::fs::read_to_string(path).is_ok_and(|html| report::is_feedback(&html))
    });
    Ok(pages)
}

/// A page of an earlier marking would be sent out with a mark that no longer holds.
fn put_away_stale_pages(
    workbook: &Workbook,
    earlier: &[PathBuf],
    written: &HashSet<String>,
) -> Result<()> {
    let is_stale = |page: &&PathBuf| !written.contains(&files::name_of(page).to_lowercase());
    let stale = Vec::from_iter(earlier.iter().filter(is_stale));
    let pages = count(stale.len(), "page");
    // A few students who are marked by themselves, as for late work, leave their class's pages valid.
    if 2 * written.len() < earlier.len() && !stale.is_empty() {
        workbook
            .note(&format!("Kept {pages} of feedback from an earlier marking, of other students."));
        return Ok(());
    }
    let number = backup::next_number(&workbook.root, "feedback");
    let backup = Backup::numbered(&workbook.root, "feedback", number);
    stale.into_iter().try_for_each(|page| backup.take(page))?;
    if let Some(kept) = backup.folder_if_used() {
        workbook.note(&format!(
            "Moved {pages} of feedback from an earlier marking to {}.",
            shown(&kept)
        ));
    }
    Ok(())
}

fn summary(student: &Student) -> Vec<String> {
    let mut lines = vec![match student.total() {
        Some(total) => format!("{total} of {} points.", student.possible()),
        None => "There is no total yet, since some of the work is not marked.".to_owned(),
    }];
    lines.extend((student.late == Some(true)).then(|| "Handed in late.".to_owned()));
    lines
        .extend(student.problem.iter().map(|problem| format!("About this submission: {problem}.")));
    lines.extend(student.remarks.iter().map(|remark| format!("{remark}.")));
    lines
}

/// The name and the id, in letters that any file system takes.
fn file_name(student: &Student, taken: &mut HashSet<String>) -> String {
    let label = student.person.label();
    let words = label.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|it| !it.is_empty());
    let stem: String = Vec::from_iter(words).join("_").chars().take(60).collect();
    let names = (1..).map(|copy| match copy {
        1 if !stem.is_empty() => format!("{stem}.html"),
        _ => format!("{stem}_{copy}.html"),
    });
    names.into_iter().find(|name| taken.insert(name.to_lowercase())).expect("it never ends")
}
