//! Adds a small working exercise for the instructor to edit, or its version on another track.

use crate::course::{Exercise, Manifest, PACKAGE_FILE, PYTORCH, Workbook};
use crate::render::book;
use crate::run::{packages, track};
use anyhow::{Result, bail};
use files::shown;
use std::path::PathBuf;
use toml_edit::{DocumentMut, Item, Table};

const MAX_SLUG: usize = 40;
const MANIFEST: &str = "exercise.toml";
const PAGE: &str = include_str!("../../templates/page.md");

/// Writes its files, and returns its number and the files that are the instructor's to edit.
pub fn add(workbook: &Workbook, slug: &str) -> Result<(u32, Vec<PathBuf>)> {
    let existing = existing(workbook, slug)?;
    if existing.is_none() {
        check_slug(workbook, slug)?;
    }
    if workbook.is_a_handout() {
        bail!(
            "this workbook is a students' copy, with no solutions/. Add exercises to the instructor's."
        );
    }
    let number = existing.as_ref().map_or(workbook.next_number(), |it| it.number);
    let folders = match &existing {
        Some(exercise) => [exercise.path.clone(), exercise.solution_folder()?.to_owned()],
        None => ["exercises", "solutions"]
            .map(|parent| workbook.root.join(parent).join(format!("{number:02}_{slug}"))),
    };
    let manifest = folders[0].join(MANIFEST);

    let template = track(workbook.language).template(slug);
    let mut new_files = Vec::new();
    for (folder, own) in folders.iter().zip([template.exercise, template.solution]) {
        new_files.extend(own.into_iter().map(|(name, text)| (folder.join(name), text)));
    }
    if existing.is_none() {
        new_files.push((manifest.clone(), template.manifest.to_owned()));
        let page = PAGE.replace("SLUG", slug);
        new_files.push((workbook.root.join(book::page_path(slug)), page));
    }
    let packages = folders.iter().map(|folder| folder.join(PACKAGE_FILE));
    let placeholders = Vec::from_iter(packages.zip(packages::placeholders(slug)));
    if existing.is_none() && *workbook.language == PYTORCH {
        new_files.extend(placeholders.clone());
    }

    let is_a_placeholder = |path: &PathBuf| {
        files::read_text(path).is_ok_and(|text| placeholders.contains(&(path.clone(), text)))
    };
    if let Some((path, _)) =
        new_files.iter().find(|(path, _)| path.exists() && !is_a_placeholder(path))
    {
        bail!("{} exists already. Move it away, or choose another slug.", shown(path));
    }
    if existing.is_some_and(|exercise| exercise.manifest.pytorch.is_none()) {
        let text = with_hints_for_each(workbook, &files::read_text(&manifest)?, template.manifest)?;
        new_files.push((manifest, text));
    }
    for (path, text) in &new_files {
        files::write(path, text)?;
    }
    let paths = new_files.into_iter().map(|(path, _)| path);
    Ok((number, paths.filter(|path| !path.ends_with(PACKAGE_FILE)).collect()))
}

/// Whether the starter is as `new` wrote it.
pub fn has_the_templates_program(exercise: &Exercise) -> bool {
    let language = exercise.language;
    let template = track(language).template(&exercise.slug);
    let starter = exercise.starter().map(|source| source.text(language.entry_file));
    let is_it = |(_, text): &(String, String)| starter.as_ref().is_ok_and(|own| is_same(own, text));
    template.exercise.iter().any(is_it)
}

/// The parts of an exercise's prose that are as `new` wrote them.
pub fn prose_of_the_template(workbook: &Workbook, exercise: &Exercise) -> Vec<String> {
    let template = track(exercise.language).template(&exercise.slug);
    let manifest = Manifest::parse(template.manifest).expect("the template is well formed");
    let original = Exercise { manifest, ..exercise.clone() };
    let read = |path: PathBuf| files::read_text(&path).unwrap_or_default();
    let explanation = exercise.explanation_file().map(read).unwrap_or_default();
    let page = read(workbook.root.join(book::page_path(&exercise.slug)));

    let last_hint = |exercise: &Exercise| exercise.hints().last().map(|hint| hint.to_string());
    let story = PAGE.lines().find(|line| line.ends_with('.')).expect("the page has a story");
    let parts = [
        ("the title", exercise.manifest.title.0 == original.manifest.title.0),
        ("the symptom", exercise.symptom() == original.symptom()),
        ("the last hint", last_hint(exercise) == last_hint(&original)),
        ("the explanation", template.solution.iter().any(|(_, text)| is_same(&explanation, text))),
        ("the page's story", page.contains(story)),
    ];
    parts
        .iter()
        .filter(|(_, is_unchanged)| *is_unchanged)
        .map(|(name, _)| name.to_string())
        .collect()
}

/// But for line ends and layout.
fn is_same(a: &str, b: &str) -> bool {
    a.split_whitespace().eq(b.split_whitespace())
}

/// The exercise of this slug on another track.
fn existing(workbook: &Workbook, slug: &str) -> Result<Option<Exercise>> {
    let Some(folder) = workbook.folders.iter().find(|folder| folder.slug == slug) else {
        return Ok(None);
    };
    let exercise = workbook.exercise_on_any_track(slug)?;
    if exercise.language == workbook.language {
        bail!("{} has that slug already. Choose another.", shown(&folder.path));
    }
    Ok(Some(exercise))
}

/// Adds the template's hints to a manifest. Rust's are at the top, and PyTorch's in its own table.
fn with_hints_for_each(workbook: &Workbook, manifest: &str, template: &str) -> Result<String> {
    let mut manifest: DocumentMut = manifest.parse()?;
    let mut hints = template.parse::<DocumentMut>()?["hints"].clone();
    if *workbook.language != PYTORCH {
        std::mem::swap(&mut hints, &mut manifest["hints"]);
    }
    let mut table = Table::new();
    table["hints"] = hints;
    manifest["pytorch"] = Item::Table(table);
    Ok(manifest.to_string())
}

fn check_slug(workbook: &Workbook, slug: &str) -> Result<()> {
    let is_plain = slug.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && slug.starts_with(|c: char| c.is_ascii_lowercase())
        && !slug.ends_with('_');
    if !is_plain || slug.len() > MAX_SLUG {
        bail!(
            "that cannot be a slug. Use up to {MAX_SLUG} small letters, digits and `_`, starting with a letter, as in `kept_masks`."
        );
    }
    // `grade` names its other columns by slug.
    let is_a_column =
        ["student", "total", "possible", "notes", "id", "late", "same_as"].contains(&slug);
    if is_a_column || packages::is_name_taken(workbook, slug) {
        bail!(
            "the name {slug:?} is taken by Rust, by cargo or by the workbook itself. Choose another slug."
        );
    }
    Ok(())
}
