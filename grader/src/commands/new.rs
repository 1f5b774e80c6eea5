//! `new`: a small working exercise for the instructor to edit.

use crate::book;
use crate::cli::Options;
use crate::files::{self, shown};
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use anyhow::{Context, Result, bail};

const STARTER: &str = include_str!("../../templates/main.rs");
const BUG: &str = "losses.push(loss);";
const FIX: &str = "losses.push(loss.item()?);";
/// Cargo refuses these as the name of a package or of a program.
const RESERVED: &str = "alloc build core deps examples incremental proc_macro std test abstract as async await become box \
    break const continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where \
    while yield con prn aux nul grader kindling lab record standin";

pub fn run(workbook: &Workbook, options: &Options, slug: &str) -> Result<bool> {
    let slug = &slug.replace('-', "_");
    check_slug(workbook, slug)?;
    if !workbook.root.join("solutions").is_dir() {
        bail!(
            "this workbook is a students' copy, with no solutions/. Add exercises to the instructor's."
        );
    }
    let number =
        workbook.folders.iter().map(|folder| folder.number).max().unwrap_or(0).saturating_add(1);
    let (exercise, solution) =
        (format!("exercises/{number:02}_{slug}"), format!("solutions/{number:02}_{slug}"));
    let package = include_str!("../../templates/Cargo.toml.in");
    let total = "let total: f32 = losses.iter().map(|loss| loss.item()).sum::<Result<_>>()?;";
    let new_files = [
        (format!("{exercise}/Cargo.toml"), package.replace("NAME", slug)),
        (format!("{exercise}/src/main.rs"), STARTER.to_owned()),
        (
            format!("{exercise}/exercise.toml"),
            include_str!("../../templates/exercise.toml").to_owned(),
        ),
        (format!("{solution}/Cargo.toml"), package.replace("NAME", &format!("{slug}_solution"))),
        (
            format!("{solution}/src/main.rs"),
            STARTER.replace(BUG, FIX).replace(total, "let total: f32 = losses.iter().sum();"),
        ),
        (
            format!("{solution}/attempts.toml"),
            include_str!("../../templates/attempts.toml").to_owned(),
        ),
        (
            format!("{solution}/explanation.md"),
            include_str!("../../templates/explanation.md").to_owned(),
        ),
        (book::page_path(slug), include_str!("../../templates/page.md").replace("SLUG", slug)),
    ];
    if let Some((name, _)) = new_files.iter().find(|(name, _)| workbook.root.join(name).exists()) {
        bail!(
            "{} exists already. Move it away, or choose another slug.",
            shown(&workbook.root.join(name))
        );
    }
    for (name, text) in &new_files {
        files::write(&workbook.root.join(name), text)?;
    }
    let to_edit = new_files.iter().filter(|(name, _)| !name.ends_with("Cargo.toml"));
    let mut lines =
        vec![Tone::Heading.line(format!("Added {number:02} {slug}. These are yours to edit:"))];
    lines.extend(
        to_edit
            .map(|(name, _)| Tone::Plain.line(format!("  {}", shown(&workbook.root.join(name))))),
    );
    ui::print(&lines)?;

    let blessed = super::bless::run(
        &Workbook::find(Some(&workbook.root))?,
        options,
        std::slice::from_ref(slug),
    )
    .with_context(|| {
        format!(
            "the files are there, but `{}` has yet to succeed",
            ui::command(&format!("bless {slug}"))
        )
    })?;
    let then = |word: &str, command: &str| {
        Tone::Code.line(format!("{word:7}{}", ui::command(&format!("{command} {slug}"))))
    };
    ui::print(&[
        ui::blank(),
        Tone::Plain.line("After each change:"),
        then("Record", "bless"),
        then("Prove", "verify"),
    ])?;
    Ok(blessed)
}

fn check_slug(workbook: &Workbook, slug: &str) -> Result<()> {
    let plain = slug.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if !plain
        || !slug.starts_with(|c: char| c.is_ascii_lowercase())
        || slug.ends_with('_')
        || slug.len() > 40
    {
        bail!(
            "that cannot be a slug. Use up to 40 small letters, digits and `_`, starting with a letter, as in `kept_masks`."
        );
    }
    if let Some(folder) = workbook.folders.iter().find(|folder| folder.slug == slug) {
        bail!("{} has that slug already. Choose another.", shown(&folder.path));
    }
    // `cargo run -p SLUG` must be unambiguous, and `grade` names its columns by slug.
    let lock = files::read_text(&workbook.root.join("Cargo.lock")).unwrap_or_default();
    let is_column = ["student", "total", "possible", "notes"].contains(&slug);
    let is_package = lock.contains(&format!("name = \"{slug}\"\nversion"))
        && !lock.contains(&format!("name = \"{slug}_solution\""));
    if RESERVED.split_whitespace().any(|word| word == slug)
        || slug.ends_with("_solution")
        || is_column
        || is_package
    {
        bail!(
            "the name {slug:?} is taken by Rust, by cargo or by the workbook itself. Choose another slug."
        );
    }
    Ok(())
}
