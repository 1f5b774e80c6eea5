//! Finds out what this machine has, of all that a test may need.

use std::env;
use std::path::Path;
use std::process::Command;

/// Prints the folder of a Python's packages, and then their names.
const LIST_PACKAGES: &str = "import pkgutil, sys, sysconfig; sys.path.pop(0); \
    print(sysconfig.get_path('purelib'), *(it.name for it in pkgutil.iter_modules()), sep='\\n')";

fn main() {
    println!("cargo::rerun-if-env-changed=TEST_REQUIRE_ALL");
    let requires_all = env::var_os("TEST_REQUIRE_ALL").is_some();
    println!("cargo::rustc-env=REQUIRES_ALL={requires_all}");
    let present = if requires_all { Vec::new() } else { present() };
    println!("cargo::rustc-env=PRESENT={}", present.join(","));
}

fn present() -> Vec<String> {
    let mut present = python_packages().unwrap_or_default();
    let found = [
        ("pytorch", present.iter().any(|name| name == "torch")),
        ("standin", cfg!(target_os = "linux") && is_on_the_path("g++")),
        (
            "chromium",
            ["chromium", "chromium-browser", "google-chrome"].into_iter().any(is_on_the_path),
        ),
    ];
    for (need, is_present) in found {
        if is_present {
            present.push(need.to_owned());
        } else {
            // It may be installed at any time. Cargo always looks again if a watched file is missing.
            watch(Path::new("look-again"));
        }
    }
    present
}

fn python_packages() -> Option<Vec<String>> {
    let python = nvidia::own_pytorch()?.join("bin/python");
    let output = Command::new(python).args(["-B", "-c", LIST_PACKAGES]).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut lines = text.lines();
    watch(Path::new(lines.next()?));
    Some(lines.map(String::from).collect())
}

fn is_on_the_path(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
