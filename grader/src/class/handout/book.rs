//! The book without its answers, the instructor's guide and the other exercises' pages.
//!
//! Only what the table of contents leads to is copied, so a draft or a backup beside a page is not.

use crate::course::Exercise;
use crate::render::book;
use anyhow::{Context, Result};
use files::Tree;

/// The folder that links are relative to.
const PAGES: &str = "book/src/";

pub fn for_students(mut whole: Tree, exercises: &[Exercise]) -> Result<Tree> {
    whole.retain(|name, _| name.starts_with("book/"));
    list(&mut whole, exercises)?;
    files::edit_text(&mut whole, book::SUMMARY, |summary| {
        let is_for_students =
            |line: &&str| !line.contains("](instructors/") && *line != "# For instructors";
        Ok(summary.lines().filter(is_for_students).map(|line| format!("{line}\n")).collect())
    })?;
    let summary = text_of(whole.get(book::SUMMARY));
    let is_a_page = |name: &str| {
        let is_listed = |page| summary.contains(&format!("]({page})"));
        name == book::SUMMARY || name.strip_prefix(PAGES).is_some_and(is_listed)
    };
    let (mut tree, mut rest): (Tree, Tree) =
        whole.into_iter().partition(|(name, _)| is_a_page(name));

    let gone = rest.keys().filter(|name| name.ends_with(".md"));
    let gone = Vec::from_iter(gone.filter_map(|name| name.strip_prefix(PAGES)));
    for page in Vec::from_iter(tree.keys().cloned()) {
        files::edit_text(&mut tree, &page, |text| {
            let question = book::without_answers(text).with_context(|| {
                format!(
                    "{page} must keep its answer between `<!-- answer -->` and `<!-- /answer -->`"
                )
            })?;
            Ok(unlink(&question, &page, &gone))
        })?;
    }
    tree.extend(rest.remove_entry(book::SETTINGS));

    // Then the pictures, the listings and the styles that those name.
    let named: String = tree.values().map(|contents| text_of(Some(contents))).collect();
    let included = Vec::from_iter(
        named.split("{{#include").skip(1).filter_map(|rest| rest.split("}}").next()),
    );
    for (name, contents) in rest {
        let path = name.strip_prefix(PAGES).or(name.strip_prefix("book/")).unwrap_or(&name);
        let is_needed = match path.ends_with(".md") {
            true => included.iter().any(|target| has_path(target, path)),
            false => has_path(&named, path),
        };
        if is_needed {
            tree.insert(name, contents);
        }
    }
    for exercise in exercises {
        tree.extend(book::question_files(exercise)?.map(|(name, text)| (name, text.into_bytes())));
    }
    Ok(tree)
}

/// Makes the pages that list the course list these exercises.
pub fn list(tree: &mut Tree, exercises: &[Exercise]) -> Result<()> {
    for (page, with_exercises) in book::LISTS {
        files::edit_text(tree, page, |text| with_exercises(text, exercises))?;
    }
    Ok(())
}

fn text_of(contents: Option<&Vec<u8>>) -> String {
    contents.and_then(|contents| record::text::decode(contents).ok()).unwrap_or_default()
}

/// Whether a text names this file: by its path or, as from the same folder, by its name alone.
fn has_path(text: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let words = text.split(|c: char| c.is_whitespace() || "()\"'<>{}:=".contains(c));
    words.map(|word| word.trim_start_matches(['.', '/'])).any(|word| word == path || word == name)
}

/// Turns each link to a page that is `gone` into its plain text.
fn unlink(text: &str, page: &str, gone: &[&str]) -> String {
    let folder = page.trim_start_matches(PAGES).rsplit_once('/').map_or("", |(folder, _)| folder);
    let is_gone = |target: &str| {
        let target = target.split('#').next().unwrap_or_default();
        let from_root =
            target.strip_prefix("../").map_or_else(|| format!("{folder}/{target}"), String::from);
        gone.contains(&from_root.trim_start_matches('/'))
    };
    let mut pieces = text.split("](");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match (piece.split_once(')'), kept.rfind('[')) {
            (Some((target, rest)), Some(opening)) if is_gone(target) => {
                kept.remove(opening);
                kept += rest;
            }
            _ => kept += &format!("]({piece}"),
        }
    }
    kept
}
