//! The autograder zip for Gradescope.

use super::handout::contents;
use crate::archive;
use crate::course::{Exercise, PYTORCH, Workbook};
use anyhow::Result;
use files::Tree;

const SCRIPTS: [(&str, &str); 2] = [
    ("setup.sh", include_str!("../../templates/setup.sh")),
    ("run_autograder", include_str!("../../templates/run_autograder")),
];

/// The students' Python is marked only on the PyTorch track, whose image is gigabytes larger.
pub fn zip(workbook: &Workbook, exercises: &[Exercise]) -> Result<Vec<u8>> {
    for exercise in exercises {
        exercise.solution_folder()?;
    }
    let mut tree = Tree::new();
    for (name, contents) in contents::for_marking(workbook, exercises)? {
        if *workbook.language == PYTORCH || !is_of_the_pytorch_version(&name) {
            tree.insert(format!("workbook/{name}"), contents);
        }
    }
    for (name, script) in SCRIPTS {
        // A checkout on Windows may have changed the line ends, which bash would not forgive.
        let script = script.replace('\r', "").replace("@TRACK@", workbook.language.name);
        tree.insert(name.to_owned(), script.into_bytes());
    }
    archive::zip(&tree)
}

fn is_of_the_pytorch_version(name: &str) -> bool {
    match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["exercises" | "solutions", _, inside] => [PYTORCH.source_folder, PYTORCH.reference_folder]
            .iter()
            .any(|folder| inside.starts_with(&format!("{folder}/"))),
        _ => false,
    }
}
