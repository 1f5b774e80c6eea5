//! Packs the workbook into the grader, for `grader init`.

#[path = "src/tree.rs"]
#[allow(dead_code)]
mod tree;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> std::io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the grader is in a workbook");
    println!("cargo::rerun-if-changed=build.rs");
    // `cargo run -p grader` must never wait for a rebuild because an exercise or a page changed, so
    // only the builds that get installed follow the files. Even they follow no student's src/.
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        for (_, path) in tree::list(root)? {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        // A new exercise comes with a new solution.
        if root.join("solutions").exists() {
            println!("cargo::rerun-if-changed={}", root.join("solutions").display());
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("workbook.bin"), tree::pack(&tree::read(root)?))
}
