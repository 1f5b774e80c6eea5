//! Holds the grader's source to the layers that `src/lib.rs` describes.

use std::fs;
use std::path::Path;
use walkdir::WalkDir;

const LAYERS: [&str; 9] =
    ["files", "course", "judge", "why", "run", "snapshot", "render", "class", "commands"];

struct Line {
    /// Below `src/`.
    file: String,
    number: usize,
    code: String,
}

impl Line {
    fn layer(&self) -> usize {
        let folder = self.file.split('/').next().unwrap();
        let position = LAYERS.iter().position(|layer| *layer == folder);
        position.unwrap_or_else(|| panic!("{} is in no layer", self.file))
    }

    fn is_in(&self, folders: &[&str]) -> bool {
        folders.iter().any(|folder| self.file.starts_with(&format!("{folder}/")))
    }

    fn has_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.code.contains(word))
    }
}

/// Fails with each line of code that `is_wrong` picks. Comments and unit tests are left out.
#[track_caller]
fn assert_no_line(is_wrong: impl Fn(&Line) -> bool) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut seen = 0;
    let mut wrong = Vec::new();
    for entry in WalkDir::new(&source).min_depth(2) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|ending| ending != "rs") || path.ends_with("tests.rs") {
            continue;
        }
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap().replace('\\', "/");
        for (number, code) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            let line = Line { file: file.clone(), number, code: code.trim().to_owned() };
            seen += 1;
            if !line.code.starts_with("//") && is_wrong(&line) {
                wrong.push(format!("{}:{}: {}", line.file, line.number, line.code));
            }
        }
    }
    assert!(seen > 0, "no source was found");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_layer_uses_only_those_before_it() {
    assert_no_line(|line| {
        let uses = |layer: &&str| line.has_any(&[&format!("crate::{layer}")]);
        // These two forms could reach another layer without naming it so.
        line.has_any(&["crate::{", "super::super"]) || LAYERS[line.layer() + 1..].iter().any(uses)
    });
}

#[test]
fn only_commands_print() {
    let printing = ["print!(", "println!(", "dbg!(", "stdout()", "stderr()"];
    assert_no_line(|line| !line.is_in(&["commands"]) && line.has_any(&printing));
}

#[test]
fn judging_and_explaining_touch_nothing_outside() {
    let outside = ["fs::", "env::", "process::", "time::", "thread::", "files::", "::load("];
    assert_no_line(|line| line.is_in(&["judge", "why"]) && line.has_any(&outside));
}

#[test]
fn only_the_rust_track_knows_the_layout_and_the_tools_of_rust() {
    let rust = ["main.rs", ".rs\"", "\"src", " src/", "Cargo.", "\"cargo\"", "rustc", "kindling"];
    // These two name each track's files, and the workbook's own.
    let lists = ["course/language.rs", "course/shipped.rs"];
    let is_exempt = |line: &Line| line.is_in(&["run/rust"]) || lists.contains(&&*line.file);
    assert_no_line(|line| !is_exempt(line) && line.has_any(&rust));
}
