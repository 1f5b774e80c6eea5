//! Phrases that messages have in common.

use super::{Language, RUST};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// What `--track` and `--python` said. Every command that a message suggests has to say it again.
static CHOICE: OnceLock<Choice> = OnceLock::new();

pub struct Choice {
    pub track: &'static Language,
    /// The workbook's own, for which no `--track` is needed.
    pub usual_track: &'static Language,
    pub python: Option<PathBuf>,
}

pub fn note_choice(choice: Choice) {
    let _ = CHOICE.set(choice);
}

/// What a user types before a subcommand. This form works in every workbook.
pub const COMMAND: &str = "cargo run -p grader --";

/// A grader command as the user would type it.
pub fn bare_command(arguments: &str) -> String {
    format!("{COMMAND} {arguments}")
}

/// The same, for the track that the user is on.
pub fn command(arguments: &str) -> String {
    command_in(CHOICE.get().map_or(&RUST, |choice| choice.track), arguments)
}

pub fn command_in(language: &Language, arguments: &str) -> String {
    let mut command = bare_command(arguments);
    let choice = CHOICE.get();
    if language != choice.map_or(&RUST, |choice| choice.usual_track) {
        command += &format!(" --track {}", language.name);
    }
    if let Some(python) = choice.and_then(|it| it.python.as_ref()).filter(|_| *language != RUST) {
        command += &format!(" --python {}", quoted(python));
    }
    command
}

/// A path as one word of a shell's command.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
