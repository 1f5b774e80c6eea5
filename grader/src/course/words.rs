//! Phrases that messages have in common.

use super::{Language, RUST};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// What `--track` and `--python` said. Every command that a message suggests has to say it again.
static CHOICE: OnceLock<(&Language, Option<PathBuf>)> = OnceLock::new();

pub fn note_choice(language: &'static Language, python: Option<&Path>) {
    let _ = CHOICE.set((language, python.map(Path::to_owned)));
}

/// What a user types before a subcommand. This form works in every workbook.
pub const COMMAND: &str = "cargo run -p grader --";

/// A grader command as the user would type it.
pub fn bare_command(arguments: &str) -> String {
    format!("{COMMAND} {arguments}")
}

/// The same, for the track that the user is on.
pub fn command(arguments: &str) -> String {
    command_in(CHOICE.get().map_or(&RUST, |(language, _)| language), arguments)
}

pub fn command_in(language: &Language, arguments: &str) -> String {
    let mut command = bare_command(arguments);
    if *language != RUST {
        command += &format!(" --track {}", language.name);
        if let Some((_, Some(python))) = CHOICE.get() {
            command += &format!(" --python {}", quoted(python));
        }
    }
    command
}

/// A path as one word of a shell's command.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
