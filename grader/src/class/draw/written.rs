//! The files of a drawn exercise.

use super::Request;
use super::plan::Plan;
use super::signs::Fault;
use super::trial::{Recorded, Version};
use crate::course::case::Change;
use crate::course::toml_file::FORMAT;
use crate::course::{Language, PACKAGE_FILE, PYTORCH, RUST, attempts};
use crate::run::packages;
use anyhow::Result;
use files::Tree;

const CHAPTER: &str = "Blind cases";
const POINTS: u32 = 10;
const MINUTES: u32 = 40;
/// By the usual limit, one entry of a large leak would leave room for the whole of a small one.
const MAY_KEEP: &str = "256 B";
const SYMPTOM: &str = "It needs more memory than it should, for one reason or for two. The training and the results must stay as they are.";
const FIRST_HINT: &str = "Read the curve before the code. Does it rise, does it peak, and does it come down at the end? Then ask `why`, and ask again after each fix.";

/// What goes into its folder in `exercises/`, and into that in `solutions/`.
pub struct Drawn {
    pub exercise: Tree,
    pub solution: Tree,
    /// Where there are two, how each shows on each track.
    pub faults: Vec<Fault>,
}

/// One sentence or more from each fault.
fn of_each(plan: &Plan<'_>, text: fn(&Change) -> &str, between: &str) -> String {
    Vec::from_iter(plan.faults.iter().map(|fault| text(fault).trim())).join(between)
}

pub fn manifest(
    plan: &Plan<'_>,
    languages: &[&Language],
    budget: u64,
    with_hints: bool,
) -> Result<String> {
    let number =
        if plan.faults.len() == 1 { "There is one fault." } else { "There are two faults." };
    let mut hints = vec![
        FIRST_HINT.to_owned(),
        format!("{number} {}", of_each(plan, |fault| &fault.hint, " ")),
        of_each(plan, |fault| &fault.explanation, " "),
    ];
    hints.retain(|_| with_hints);
    let title = plan.case.title.to_string();
    let symptom = format!("{} {SYMPTOM}", plan.case.story);
    let budget = format!("{} KiB", budget >> 10);
    let for_pytorch = hints.clone();
    let mut table = toml::toml! {
        format = FORMAT
        title = title
        chapter = CHAPTER
        symptom = symptom
        hints = hints
        points = POINTS
        minutes = MINUTES
        budget = budget
        may_keep = MAY_KEEP
    };
    if languages.contains(&&PYTORCH) && languages.contains(&&RUST) {
        table.insert("pytorch".to_owned(), toml::toml! { hints = for_pytorch }.into());
    }
    Ok(toml::to_string_pretty(&table)?)
}

pub fn files_of(plan: &Plan<'_>, recorded: &Recorded, request: &Request<'_>) -> Result<Drawn> {
    let languages = Vec::from_iter(recorded.versions.iter().map(|it| it.starter.language));
    let manifest = manifest(plan, &languages, recorded.budget, request.with_hints)?;
    let packages =
        if languages.contains(&&RUST) { packages::manifests } else { packages::placeholders };
    let [mut exercise, mut solution] = packages(request.slug)
        .map(|text| Tree::from([(PACKAGE_FILE.to_owned(), text.into_bytes())]));
    exercise.insert("exercise.toml".to_owned(), manifest.into_bytes());

    for Version { starter, solution: fixed, reference, alone, .. } in &recorded.versions {
        let language = starter.language;
        exercise.extend(starter.below(language.source_folder));
        exercise.extend(starter.below(&language.starter_folder()));
        for (name, text) in reference.to_files()? {
            exercise.insert(format!("{}/{name}", language.reference_folder), text.into_bytes());
        }

        solution.extend(fixed.below(language.source_folder));
        let explanation = of_each(plan, |fault| &fault.explanation, "\n\n") + "\n";
        solution.insert(language.file_name("explanation", "md"), explanation.into_bytes());
        let half_fixes = plan.faults.iter().zip(alone).map(|(fault, verdict)| {
            (format!("fix all but this: {}", fault.name), *verdict, fault.edits(language).to_vec())
        });
        let attempts = attempts::to_text(half_fixes.collect())?;
        solution.insert(language.file_name("attempts", "toml"), attempts.into_bytes());
    }
    let faults = recorded.versions.iter().flat_map(|version| version.faults.clone()).collect();
    Ok(Drawn { exercise, solution, faults })
}
