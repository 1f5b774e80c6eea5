//! Packs the workbook into the grader, for `grader init` and `grader upgrade`.

// This script takes the few files that it needs as source. With the `files` crate as a dependency,
// a first build would compile serde, the record and rustix twice.
#![allow(dead_code)]

extern crate self as files;

#[path = "src/archive/own.rs"]
mod archive;
#[path = "../crates/files/src/path.rs"]
mod path;
#[path = "src/course/shipped.rs"]
mod shipped;
#[path = "../crates/files/src/tree.rs"]
mod tree;
#[path = "../crates/files/src/walk.rs"]
mod walk;

use {path::*, tree::*, walk::*};

use std::path::PathBuf;
use std::{env, fs};

fn main() -> anyhow::Result<()> {
    // Not `env!`: the workbook may have been moved since this script was compiled.
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let root = package.parent().expect("the grader is in a workbook");
    println!("cargo::rerun-if-changed=build.rs");
    // `cargo run -p grader` must never wait for a rebuild because an exercise or a page changed, so
    // only the builds that get installed follow the files. Even they follow no student's src/.
    let follows_the_files = env::var("PROFILE").is_ok_and(|profile| profile == "release");
    println!("cargo::rustc-env=PACKED_IS_CURRENT={follows_the_files}");
    if follows_the_files {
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
