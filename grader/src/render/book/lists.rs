//! The two pages that list the exercises.

use super::SUMMARY;
use crate::course::Exercise;
use analysis::render::markup::escape_markdown;
use anyhow::{Context, Result};

/// Search indexes this in place of the exercises' own pages, which have their answers too.
const STORIES: &str = "book/src/exercises/all-stories.md";
const START: &str = "<!-- course: `grader book` writes this part -->\n";
const END: &str = "<!-- /course -->\n";

/// From a page's text to the same with these exercises as its course.
type WithExercises = fn(&str, &[Exercise]) -> Result<String>;

pub const LISTS: [(&str, WithExercises); 2] = [(SUMMARY, contents), (STORIES, stories)];

fn contents(page: &str, exercises: &[Exercise]) -> Result<String> {
    let mut course = String::new();
    let mut chapter = "";
    for Exercise { number, slug, manifest, .. } in exercises {
        if chapter != manifest.chapter.0 {
            chapter = &manifest.chapter.0;
            course += &format!("\n# {}\n\n", escape_markdown(chapter));
        }
        let title = escape_markdown(&manifest.title.0);
        course += &format!("- [{number:02} {title}](exercises/{slug}.md)\n");
    }
    with_course(SUMMARY, page, &course)
}

fn stories(page: &str, exercises: &[Exercise]) -> Result<String> {
    let include = |it: &Exercise| format!("\n{{{{#include ../generated/{}.md:story}}}}\n", it.slug);
    with_course(STORIES, page, &String::from_iter(exercises.iter().map(include)))
}

/// One of the [`LISTS`] with no exercises in it.
pub fn without_course(page: &str) -> Result<String> {
    with_course("the page", page, "")
}

fn with_course(name: &str, page: &str, course: &str) -> Result<String> {
    let around = |(before, rest)| Some((before, str::split_once(rest, END)?.1));
    let (before, after) = page
        .split_once(START)
        .and_then(around)
        .with_context(|| format!("{name} needs these two lines:\n{START}{END}"))?;
    Ok(format!("{before}{START}{course}\n{END}{after}"))
}
