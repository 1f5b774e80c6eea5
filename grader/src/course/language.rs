//! How each track's programs are laid out and spoken of.

use std::time::Duration;

#[derive(Debug, PartialEq)]
pub struct Language {
    /// As `--track` takes it.
    pub name: &'static str,
    /// As a sentence has it.
    pub title: &'static str,
    /// The folder of an exercise that holds its starter and its snapshots.
    pub reference_folder: &'static str,
    /// What tells this track's file from another's: `.pytorch` in `attempts.pytorch.toml`.
    infix: &'static str,
    /// The folder of an exercise, and of a solution, that holds the program.
    pub source_folder: &'static str,
    /// The file in that folder where the program starts.
    pub entry_file: &'static str,
    /// What that file has, whatever it has been renamed to, and no other does.
    pub entry_mark: &'static str,
    /// How the names of source files end, with the dot.
    pub extension: &'static str,
    /// The tag of a Markdown code block.
    pub fence: &'static str,
    /// What stands before a file's name in the compiler's messages.
    pub error_pointer: &'static str,
    /// The time for one run, unless `--timeout` is given.
    pub timeout: Duration,
}

pub static RUST: Language = Language {
    name: "rust",
    title: "Rust",
    reference_folder: "reference",
    infix: "",
    source_folder: "src",
    entry_file: "main.rs",
    entry_mark: "fn main(",
    extension: ".rs",
    fence: "rust,ignore",
    error_pointer: "--> ",
    timeout: Duration::from_secs(20),
};

pub static PYTORCH: Language = Language {
    name: "pytorch",
    title: "PyTorch",
    reference_folder: "reference/pytorch",
    infix: ".pytorch",
    source_folder: "pytorch",
    entry_file: "main.py",
    entry_mark: "lab.run(",
    extension: ".py",
    fence: "python",
    error_pointer: "--> ",
    // The same training takes some four times as long here, since every op goes through Python.
    timeout: Duration::from_secs(60),
};

pub static LANGUAGES: [&Language; 2] = [&RUST, &PYTORCH];

/// A workbook is a cargo workspace on every track, since the grader is built in it.
pub const PACKAGE_FILE: &str = "Cargo.toml";
/// Cargo rewrites this by itself.
pub const LOCK_FILE: &str = "Cargo.lock";

impl Language {
    pub fn named(name: &str) -> Option<&'static Self> {
        LANGUAGES.into_iter().find(|language| language.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The name of a file that each track has its own of.
    pub fn file_name(&self, stem: &str, ending: &str) -> String {
        format!("{stem}{}.{ending}", self.infix)
    }

    /// From an exercise's folder.
    pub fn starter_folder(&self) -> String {
        format!("{}/starter", self.reference_folder)
    }

    /// A source file's path as a running program reports it.
    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.source_folder)
    }

    /// The reverse; `None` for a file that is not the program's own.
    pub fn name_in_source<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(self.source_folder)?.strip_prefix('/')
    }
}
