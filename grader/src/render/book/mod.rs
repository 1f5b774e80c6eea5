//! The parts of the book that are made from the exercises: plots, listings and the contents.
//!
//! An exercise's page includes them by slug, so renumbering touches no page.

mod twin;

use super::markup::{escape, escape_markdown};
use super::{plot, svg};
use crate::course::{Exercise, PYTORCH, RUST, Reference, Workbook};
use crate::files;
use crate::judge::{Focus, Standard};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const SUMMARY: &str = "book/src/SUMMARY.md";
pub const GENERATED: &str = "book/src/generated";
const COURSE_START: &str = "<!-- course: `grader book` writes this part -->\n";
const COURSE_END: &str = "<!-- /course -->\n";
const ANSWER_START: &str = "<!-- answer -->";
const ANSWER_END: &str = "<!-- /answer -->";

/// From the workbook's root.
pub fn page_path(slug: &str) -> String {
    format!("book/src/exercises/{slug}.md")
}

/// All that a handout's book has of an exercise: its page, what that includes, and its plot.
pub fn files_of_the_question(slug: &str) -> [String; 3] {
    [page_path(slug), format!("{GENERATED}/{slug}.md"), format!("{GENERATED}/{slug}.svg")]
}

/// Brings the generated files of these exercises, and the contents, up to date. Returns those that
/// were stale; with `write` off, they stay so.
pub fn refresh(workbook: &Workbook, exercises: &[Exercise], write: bool) -> Result<Vec<PathBuf>> {
    let mut wanted = BTreeMap::new();
    for exercise in exercises {
        wanted.extend(question_files(exercise)?);
        wanted.extend(answer_file(exercise)?);
    }
    let _lock = workbook.lock();
    let summary = files::read_text(&workbook.root.join(SUMMARY))?;
    // An exercise that is still being written must not stop the work on another.
    let readable = workbook
        .folders
        .iter()
        .filter_map(|folder| workbook.exercise_on_any_track(&folder.slug).ok());
    wanted.insert(SUMMARY.to_owned(), with_course(&summary, &readable.collect::<Vec<_>>())?);

    let mut stale = Vec::new();
    for (name, text) in wanted {
        let path = workbook.root.join(name);
        if files::read_text(&path).ok().as_ref() != Some(&text) {
            if write {
                files::write(&path, text)?;
            }
            stale.push(path);
        }
    }
    let is_orphan = |path: &PathBuf| {
        let name = files::name_of(path);
        let slug = name.split('.').next().unwrap_or_default();
        !slug.is_empty() && workbook.folders.iter().all(|folder| folder.slug != slug)
    };
    for orphan in files::entries(&workbook.root.join(GENERATED))
        .unwrap_or_default()
        .into_iter()
        .filter(is_orphan)
    {
        if write {
            std::fs::remove_file(&orphan)?;
        }
        stale.push(orphan);
    }
    Ok(stale)
}

/// `SUMMARY.md` with these exercises as its course.
pub fn with_course(summary: &str, exercises: &[Exercise]) -> Result<String> {
    let parts = summary
        .split_once(COURSE_START)
        .and_then(|(before, rest)| Some((before, rest.split_once(COURSE_END)?.1)));
    let (before, after) = parts
        .with_context(|| format!("{SUMMARY} needs these two lines:\n{COURSE_START}{COURSE_END}"))?;
    let mut course = String::new();
    let mut chapter = String::new();
    for Exercise { number, slug, manifest, .. } in exercises {
        if chapter != manifest.chapter.0 {
            chapter.clone_from(&manifest.chapter.0);
            course += &format!("\n# {}\n\n", escape_markdown(&chapter));
        }
        course += &format!(
            "- [{number:02} {}](exercises/{slug}.md)\n",
            escape_markdown(&manifest.title.0)
        );
    }
    Ok(format!("{before}{COURSE_START}{course}\n{COURSE_END}{after}"))
}

/// The page without its answer sections; `None` if one is not closed.
pub fn without_answers(page: &str) -> Option<String> {
    let mut sections = page.split(ANSWER_START);
    let mut kept = sections.next()?.to_owned();
    for section in sections {
        kept += section.split_once(ANSWER_END)?.1;
    }
    (!kept.contains(ANSWER_END) && !kept.contains(".answer.md")).then_some(kept)
}

fn anchored(name: &str, text: &str) -> String {
    format!("<!-- ANCHOR: {name} -->\n{}\n<!-- ANCHOR_END: {name} -->\n", text.trim_end())
}

/// An include of a real file, from the generated folder.
fn include(exercise_or_solution: &Path, file: &str) -> String {
    let parent = exercise_or_solution.parent().map(files::name_of).unwrap_or_default();
    format!("{{{{#include ../../../{parent}/{}/{file}}}}}", files::name_of(exercise_or_solution))
}

/// What a page shows before the answer, and its plot.
pub fn question_files(exercise: &Exercise) -> Result<[(String, String); 2]> {
    let versions = recorded_versions(exercise);
    let exercise = &versions[0];
    let Exercise { number, slug, manifest, path, .. } = exercise;
    let reference = Reference::load(exercise)?;
    let standard = Standard { reference: &reference, manifest };
    let focus = Focus::of_starter(standard);
    let curves = vec![
        (svg::BUGGY, plot::panel(focus, "buggy", &reference.buggy)),
        (svg::FIXED, plot::panel(focus, "fixed", &reference.fixed)),
    ];
    let plot = svg::plot(
        &plot::title(focus, manifest),
        focus.counter.is_in_bytes(),
        curves,
        focus.budget(standard),
    );

    let mut head = format!(
        "# {number:02} {}\n\nAbout {} minutes.",
        escape_markdown(&manifest.title.0),
        manifest.minutes.0
    );
    for (index, Exercise { language, .. }) in versions.iter().enumerate() {
        let file = format!(
            "exercises/{}/{}",
            exercise.folder_name(),
            language.path_of(language.entry_file)
        );
        let track =
            if **language == RUST { String::new() } else { format!(" --track {}", language.name) };
        head += &match index {
            0 => format!(" Edit `{file}`, and run `cargo run -p grader -- check {number}{track}`."),
            _ => format!(
                " In {}, edit `{}/`, and add `{}`.",
                language.title,
                language.source_folder,
                track.trim()
            ),
        };
    }
    let mut symptom = format!(
        "> {}\n\n<figure>\n{{{{#include {slug}.svg}}}}\n</figure>\n",
        escape_markdown(exercise.symptom())
    );
    for version in &versions {
        let language = version.language;
        for file in
            version.starter()?.files.keys().filter(|file| file.ends_with(language.extension))
        {
            let code = include(path, &format!("{}/{file}", language.starter_folder()));
            let (title, name, fence) = (language.title, escape(file), language.fence);
            symptom += &format!(
                "\n<details><summary>The program in {title}: {name}</summary>\n\n````{fence}\n{code}\n````\n\n</details>\n"
            );
        }
    }
    let text = anchored("head", &head) + &anchored("symptom", &symptom);
    let [_, included, picture] = files_of_the_question(slug);
    Ok([(included, text), (picture, plot + "\n")])
}

/// Those that have been blessed, with Rust's first; or else this one, whose error will say so.
fn recorded_versions(exercise: &Exercise) -> Vec<Exercise> {
    let mut versions = exercise.versions();
    versions.retain(|version| version.starter_folder().exists());
    if versions.is_empty() { vec![exercise.clone()] } else { versions }
}

/// Why the solution works, and its diff.
fn fix(version: &Exercise, solution: &Path) -> Result<String> {
    let diff = version.starter()?.diff(&version.solution_source()?).replace("{{#", "\\{{#");
    let explanation = include(solution, &files::name_of(&version.explanation_file()?));
    Ok(format!("{explanation}\n\n````diff\n{diff}````"))
}

fn answer_file(exercise: &Exercise) -> Result<Option<(String, String)>> {
    let Some(solution) = &exercise.solution else { return Ok(None) };
    let versions = recorded_versions(exercise);
    // Pages include this part by the name `twin`, whatever is in it.
    let twin = match &versions[..] {
        [rust, pytorch] => {
            format!("{}\n\n{}", fix(pytorch, solution)?, twin::of_tracks(rust, pytorch)?)
        }
        [only] if *only.language == PYTORCH => {
            "This exercise is written in PyTorch alone.".to_owned()
        }
        _ if solution.join("twin.py").exists() => {
            let code = include(solution, "twin.py");
            format!("````python\n{code}\n````\n\n{}", twin::of_recording(&versions[0], solution)?)
        }
        _ => "This exercise has no PyTorch version.".to_owned(),
    };
    let fix = fix(&versions[0], solution)?;
    Ok(Some((
        format!("{GENERATED}/{}.answer.md", exercise.slug),
        anchored("fix", &fix) + &anchored("twin", &twin),
    )))
}
