//! Packs two zips into the grader: the workbook, for `grader init`, and the kit for PyTorch scripts.

// The part of the grader that lists a workbook's files and zips them.
#[allow(dead_code)]
#[path = "src/files"]
mod files {
    pub mod archive;
    mod path;
    mod walk;

    pub use archive::Tree;
    pub use path::{name_of, shown};
    pub use walk::{Links, Step, is_clutter, walk};
}
#[path = "src/course/shipped.rs"]
mod shipped;

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

/// The crates that are preloaded under a script, and the names of their files.
const LIBRARIES: [(&str, &str); 2] =
    [("nullcuda", "libcuda.so.1"), ("sandbox/preload", "libsandbox.so")];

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
    let workbook = files::archive::zip(&shipped::read(root)?)?;
    fs::write(out.join("workbook.zip"), workbook)?;
    Ok(fs::write(out.join("kit.zip"), files::archive::zip(&kit(root, &out)?)?)?)
}

fn kit(root: &Path, out: &Path) -> anyhow::Result<files::Tree> {
    let mut kit = files::Tree::new();
    for package in ["leaklings", "leaklings_course"] {
        for (name, path) in files_in(&root.join("python").join(package))? {
            kit.insert(format!("leaklings_probe/{package}/{name}"), fs::read(path)?);
        }
    }
    let lab = root.join("pytorch/lab.py");
    println!("cargo::rerun-if-changed={}", lab.display());
    kit.insert("leaklings_probe/leaklings_course/lab.py".to_owned(), fs::read(lab)?);
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        let compilers =
            LIBRARIES.map(|(name, file)| compile(&root.join("crates").join(name), &out.join(file)));
        for ((name, file), compiler) in LIBRARIES.into_iter().zip(compilers) {
            anyhow::ensure!(compiler?.wait()?.success(), "crates/{name} does not compile");
            kit.insert(format!("{name}/{file}"), fs::read(out.join(file))?);
        }
    }
    Ok(kit)
}

/// With their names below the folder. A change to one of them runs this script again.
fn files_in(folder: &Path) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    files::walk(folder, files::Links::Follow, |entry| {
        if files::is_clutter(&entry.name) {
            return Ok(files::Step::Skip);
        }
        if !entry.is_folder {
            println!("cargo::rerun-if-changed={}", entry.path.display());
            found.push((entry.relative, entry.path));
        }
        Ok(files::Step::Enter)
    })?;
    Ok(found)
}

/// Stable cargo cannot give one package another's shared library, so this calls rustc by itself.
fn compile(package: &Path, library: &Path) -> anyhow::Result<Child> {
    files_in(&package.join("src"))?;
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets it"));
    rustc.arg(package.join("src/lib.rs")).arg("-o").arg(library);
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--target", &env::var("TARGET")?]);
    rustc.args(["-Copt-level=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    // PyTorch also opens the driver by its name, and must find this very library.
    rustc.arg(format!("-Clink-arg=-Wl,-soname,{}", files::name_of(library)));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.spawn()?)
}
