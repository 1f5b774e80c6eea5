//! What an exercise's page includes: its heading, symptom, plots and listings, and its fix.

use super::{GENERATED, files_of_the_question, page_path, twin, without_answers};
use crate::course::{Exercise, PYTORCH, RUST, Reference};
use crate::judge::{Focus, Standard};
use crate::render::plot;
use analysis::findings::{Counter, Thirds};
use analysis::render::markup::{escape, escape_markdown};
use analysis::render::svg;
use anyhow::Result;
use record::{Curve, Sample};
use std::path::Path;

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

    let mut head = format!(
        "# {number:02} {}\n\nAbout {} minutes.",
        escape_markdown(&manifest.title.0),
        manifest.minutes.0
    );
    for (index, version) in versions.iter().enumerate() {
        let language = &version.language;
        let others = if version.starter()?.has_modules() { " and the files beside it" } else { "" };
        let file = format!(
            "exercises/{}/{}",
            exercise.folder_name(),
            language.path_of(language.entry_file)
        );
        let track =
            if **language == RUST { String::new() } else { format!(" --track {}", language.name) };
        head += &match index {
            0 => format!(
                " Edit `{file}`{others}, and run `cargo run -p grader -- check {number}{track}`."
            ),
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
    symptom += &format!("\n{}\n", figures(&reference));
    let text = anchored("head", &head)
        + &anchored("symptom", &symptom)
        + &anchored("story", &story(exercise));
    let [_, included, picture] = files_of_the_question(slug);
    Ok([(included, text), (picture, plots(standard))])
}

/// Where the allocator is part of the story, allocated memory is shown beside reserved.
fn plots(standard: Standard<'_>) -> String {
    let Standard { reference, manifest } = standard;
    let focus = Focus::of_starter(standard);
    let counters = match focus.counter == Counter::Reserved || reference.buggy.out_of_memory {
        true => vec![Counter::Allocated, Counter::Reserved],
        false => vec![focus.counter],
    };
    let draw = |counter: Counter| {
        let focuses = Focus { counter, ..focus }.on_each_device(manifest);
        let titles = Vec::from_iter(focuses.iter().map(|&focus| plot::title(focus, manifest)));
        let plots = focuses.iter().zip(&titles).map(|(&focus, title)| svg::Plot {
            title,
            is_in_bytes: counter.is_in_bytes(),
            series: vec![
                plot::series(focus, svg::BUGGY, "buggy", &reference.buggy),
                plot::series(focus, svg::FIXED, "fixed", &reference.fixed),
            ],
            budget: focus.budget(standard),
            duration: None,
        });
        svg::side_by_side(plots.collect()) + "\n"
    };
    counters.into_iter().map(draw).collect()
}

/// The numbers that a page's question may ask for: allocated bytes, without the workspace.
fn figures(reference: &Reference) -> String {
    let of = |curve: &Curve| {
        let level = |sample: Option<&Sample>| {
            sample.map_or(0, |it| it.device(0).allocated - it.device(0).workspace) as i64
        };
        let peak = curve.highest(|it| it.device(0).peak_allocated - it.device(0).workspace) as i64;
        let last = level(curve.samples.last());
        [
            ("start", level(curve.samples.first())),
            ("growth", Thirds::of(Counter::Allocated, curve, 0).per_step() as i64),
            ("level", last),
            ("peak", peak),
            ("spike", peak - last),
            ("end", level(curve.end.as_ref())),
        ]
    };
    let mut attributes = String::new();
    for ((name, buggy), (_, fixed)) in of(&reference.buggy).into_iter().zip(of(&reference.fixed)) {
        let extra = buggy - fixed;
        attributes += &format!(
            r#" data-buggy-{name}="{buggy}" data-fixed-{name}="{fixed}" data-extra-{name}="{extra}""#
        );
    }
    format!("<div class=\"figures\" hidden{attributes}></div>")
}

/// Its title, what its page says before the symptom, and the symptom.
fn story(exercise: &Exercise) -> String {
    let Exercise { number, slug, manifest, path, .. } = exercise;
    let page = files::read_text(&path.join("../..").join(page_path(slug))).unwrap_or_default();
    let page = without_answers(&page).unwrap_or_default();
    let after_the_head = page.lines().skip(1);
    let lines = after_the_head.take_while(|line| !line.starts_with("{{#include"));
    format!(
        "## {number:02} {} {{#{slug}}}\n\n{}\n\n> {}\n\n[Open it]({slug}.md)",
        escape_markdown(&manifest.title.0),
        Vec::from_iter(lines).join("\n").trim(),
        escape_markdown(exercise.symptom())
    )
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

pub(super) fn answer_file(exercise: &Exercise) -> Result<Option<(String, String)>> {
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
    let reference = Reference::load(&versions[0])?;
    let focus = Focus::of_starter(Standard { reference: &reference, manifest: &exercise.manifest });
    let buggy = plot::series(focus, svg::BUGGY, "", &reference.buggy);
    let (curve, is_cut) = svg::sparkline(&buggy, &plot::panel(focus, "", &reference.fixed));
    let counter = escape(&plot::title(focus, &exercise.manifest));
    let peaks = if focus.peaks { ", with peaks" } else { "" };
    let cut = if is_cut { ", axis cut" } else { "" };
    let shape = format!("{curve}<small>{counter}{peaks}{cut}</small>");
    Ok(Some((
        format!("{GENERATED}/{}.answer.md", exercise.slug),
        anchored("fix", &fix) + &anchored("twin", &twin) + &anchored("shape", &shape),
    )))
}
