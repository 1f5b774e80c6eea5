//! The PyTorch track on a release other than the pinned one, which `TEST_PYTHON` names.
//!
//! Releases differ in their ops' buffers, so a curve need not be the reference's. The verdicts must be.

use crate::stock;
use crate::workbook::{Output, Workbook};
use std::ffi::OsString;
use std::process::Command;

/// These need PyTorch 2.11 or later.
const FIRST_WITH_RANKS: u32 = 35;

fn workbook() -> Option<Workbook> {
    let has_ranks = "import torch; print(torch.__version__ >= '2.11')";
    let has_ranks = Output::of(Command::new(python()).args(["-c", has_ranks])).expect(0, &[]);
    let numbers =
        stock::numbers().filter(|&it| it < FIRST_WITH_RANKS || has_ranks.stdout == "True\n");
    Workbook::with(&Vec::from_iter(stock::sample(numbers)))
}

fn python() -> OsString {
    std::env::var_os("TEST_PYTHON").expect("TEST_PYTHON names the release")
}

fn on_the_release(workbook: &Workbook, arguments: &[&str]) -> Output {
    let mut command = workbook.command(arguments);
    Output::of(command.args(["--track", "pytorch", "--timeout", "120", "--python"]).arg(python()))
}

fn verdicts(check: Output) -> Vec<String> {
    let exercises = check.json()["exercises"].take();
    let exercises = exercises.as_array().unwrap().iter();
    exercises
        .map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["verdict"].as_str().unwrap()))
        .collect()
}

#[test]
#[ignore = "scripts/check-pytorch runs it"]
fn starters_and_solutions_get_the_same_verdicts() {
    let Some(workbook) = workbook() else { return };
    let pinned = workbook.run("check --json --track pytorch --timeout 120").expect(1, &[]);
    let starters = on_the_release(&workbook, &["check", "--json"]).expect(1, &[]);
    assert_eq!(verdicts(starters), verdicts(pinned));
    on_the_release(&workbook, &["check", "--solutions"]).expect(0, &[]);
}

#[test]
#[ignore = "scripts/check-pytorch runs it"]
fn attempts_get_the_same_verdicts() {
    let Some(workbook) = workbook() else { return };
    on_the_release(&workbook, &["verify"]).expect(0, &["sound on cpu"]);
}
