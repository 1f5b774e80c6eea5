//! Packs the workbook into the grader, for `grader init` and `grader upgrade`.

#[allow(dead_code)]
#[path = "src/archive/own.rs"]
mod archive;
#[path = "src/course/shipped.rs"]
mod shipped;

use std::path::PathBuf;
use std::{env, fs};

fn main() -> anyhow::Result<()> {
    // Not `env!`: the workbook may have been moved since this script was compiled.
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let root = package.parent().expect("the grader is in a workbook");
    println!("cargo::rerun-if-changed=build.rs");
    // `cargo run -p grader` must never wait for a rebuild because an exercise or a page changed, so
    // only the builds that get installed follow the files. Even they follow no student's src/.
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        for (_, path) in shipped::list(root)? {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        // A new exercise comes with a new solution.
        if root.join("solutions").exists() {
            println!("cargo::rerun-if-changed={}", root.join("solutions").display());
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    Ok(fs::write(out.join("workbook.zip"), archive::zip(&shipped::read(root)?)?)?)
}
