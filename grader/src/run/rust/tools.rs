//! Finding cargo and rustc.

use crate::course::Workbook;
use anyhow::{Context, Result};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Tools {
    pub cargo: PathBuf,
    /// The compiler that this cargo uses. It may be rustup's proxy.
    pub rustc: PathBuf,
}

impl Tools {
    pub fn find() -> Result<Self> {
        let cargo = find_cargo()?;
        let beside_cargo = Some(cargo.with_file_name(rustc_name())).filter(|path| path.is_file());
        let given = env::var_os("RUSTC").map(PathBuf::from);
        let rustc = given.or(beside_cargo).unwrap_or_else(|| rustc_name().into());
        Ok(Self { cargo, rustc })
    }

    /// The compiler behind the proxy, which is slow and needs its environment.
    pub fn real_rustc(&self, workbook: &Workbook) -> Result<PathBuf> {
        let sysroot = ask(workbook, &self.rustc, "--print=sysroot")?;
        let real = Path::new(&sysroot).join("bin").join(rustc_name());
        Ok(if real.is_file() { real } else { self.rustc.clone() })
    }
}

fn rustc_name() -> String {
    format!("rustc{}", env::consts::EXE_SUFFIX)
}

/// The one that started us, or else the first on the `PATH`.
fn find_cargo() -> Result<PathBuf> {
    let given = env::var_os("CARGO").map(PathBuf::from);
    let name = given.clone().unwrap_or_else(|| format!("cargo{}", env::consts::EXE_SUFFIX).into());
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places =
        given.into_iter().chain(env::split_paths(&path).map(|folder| folder.join(&name)));
    places.find(|place| place.is_file()).with_context(|| {
        format!(
            "cargo was not found (looked for `{}`), and the exercises cannot be built without it.\n\
             Install Rust from https://rustup.rs, and then open a new terminal.",
            name.display()
        )
    })
}

/// The folders of programs and libraries in the installation that a tool is part of.
pub fn installed_with(tool: &Path) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).find_map(|folder| folder.join(tool).canonicalize().ok());
    let prefix = found.as_ref().and_then(|tool| tool.parent()?.parent());
    let folders = prefix.map(|it| ["bin", "lib", "lib64", "libexec"].map(|name| it.join(name)));
    folders.into_iter().flatten().collect()
}

/// A tool's answer. It is asked in the workbook, since rustup picks a toolchain by the folder.
pub fn ask(workbook: &Workbook, tool: &Path, question: &str) -> Result<String> {
    let output = Command::new(tool).arg(question).current_dir(&workbook.root).output().ok();
    let output = output.filter(|output| output.status.success()).with_context(|| {
        format!("{} does not run; install Rust from https://rustup.rs", tool.display())
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn rust_flags() -> String {
    env::var("RUSTFLAGS").unwrap_or_default()
}

/// An argument with a path in the middle, which need not be UTF-8.
pub fn joined(start: &str, path: &Path, end: &str) -> OsString {
    OsString::from_iter([start.as_ref(), path.as_os_str(), end.as_ref()])
}
