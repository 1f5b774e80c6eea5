//! Stored TOML files. Each begins with the version of its format.

use anyhow::{Result, anyhow, bail};
use files::{line_of, read_text, shown};
use serde::de::DeserializeOwned;
use std::path::Path;

/// A file from a later release. It must be neither guessed at nor overwritten.
#[derive(Debug)]
pub struct NewerFormat(String);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NewerFormat {}

/// The version of every TOML format that has no later one.
pub const FORMAT: u32 = 1;

/// A TOML file that begins with `format = 1`. An error names the file and the line.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_up_to(path, FORMAT)
}

/// The same for a file of any format from 1 to `newest`.
pub fn read_up_to<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    let text = read_text(path)?;
    check_format(path, &text, newest)?;
    toml::from_str(&text).map_err(|error| toml_error(path, &text, &error))
}

/// This comes first: the keys of a newer format would otherwise look misspelt.
fn check_format(path: &Path, text: &str, newest: u32) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: Option<toml::Spanned<u32>>,
    }
    let Versioned { format } =
        toml::from_str(text).map_err(|error| toml_error(path, text, &error))?;
    let Some(format) = format else {
        bail!("{}, line 1: expected `format = {newest}`", shown(path))
    };
    let place = format!("{}, line {}", shown(path), line_of(text, format.span().start));
    match format.into_inner() {
        0 => bail!("{place}: expected `format = {newest}`"),
        known if known <= newest => Ok(()),
        newer => bail!(NewerFormat(format!(
            "{place}: format {newer} is newer than this grader, which reads format {newest}; update the grader"
        ))),
    }
}

fn toml_error(path: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let line = line_of(text, error.span().map_or(0, |span| span.start));
    let quoted: String = text.lines().nth(line - 1).unwrap_or_default().chars().take(100).collect();
    // What a word processor or a web page puts in is hard to see.
    let advice = match &quoted {
        line if line.contains(['“', '”', '‘', '’']) => {
            " (use straight quotes, not curly ones)"
        }
        line if line.contains('\u{a0}') => " (this line has a no-break space; use a plain one)",
        _ => "",
    };
    let plain = [
        ("f64", "a number"),
        ("i64", "a whole number"),
        ("u32", "a whole number"),
        ("usize", "a whole number"),
    ];
    let message = plain.iter().fold(error.message().trim().to_owned(), |message, (name, words)| {
        message.replace(&format!("expected {name}"), &format!("expected {words}"))
    });
    anyhow!("{}, line {line}: {message}{advice}\n    {quoted}", shown(path))
}
