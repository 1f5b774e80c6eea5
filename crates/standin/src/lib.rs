//! Builds a stand-in for `libcuda.so` and `libcublas.so`, so that tests can execute the CUDA back
//! end, host code and kernel source alike, without a GPU.
//!
//! It cannot show races, stream order, a GPU's rounding or speed. It is never offered as a device,
//! and its results are not GPU results.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};

const KERNELS: &str = include_str!("../../kindling/backend/src/cuda/kernels.cu");
const SOURCES: [(&str, &str); 5] = [
    ("kernels.cu", KERNELS),
    ("driver.cpp", include_str!("../driver/driver.cpp")),
    ("memory.h", include_str!("../driver/memory.h")),
    ("threads.h", include_str!("../driver/threads.h")),
    ("cublas.h", include_str!("../driver/cublas.h")),
];

/// The folder to put on `LD_LIBRARY_PATH`, for a test that is marked `#[needs(standin)]`.
pub fn folder() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build().unwrap_or_else(|why| panic!("no CUDA stand-in: {why}")))
}

/// Runs the calling test binary again, with its `cuda` device on the stand-in, once for each order
/// of a block's threads: a missing barrier may show in only one. The second time, cuBLAS has no `bf16`.
///
/// Tests with `cpu_only` or `stand_in` in their name are left out; the caller must be one of them.
pub fn rerun_tests() {
    let folder = folder();
    for (order, fault) in [("forward", ""), ("reverse", "no-bf16")] {
        let output = Command::new(env::current_exe().expect("a test has a path"))
            .args(["--skip", "stand_in", "--skip", "cpu_only", "--test-threads", "1"])
            .env("LD_LIBRARY_PATH", folder)
            .env("KINDLING_TEST_DEVICE", "cuda")
            .env("STANDIN_ORDER", order)
            .env("STANDIN_FAULT", fault)
            .env("KINDLING_CUBLAS", folder.join("libcublas.so.12"))
            .output()
            .expect("a test can run itself");
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
        let ran_some = !stdout.contains(" 0 passed");
        assert!(
            output.status.success() && ran_some,
            "with threads in {order} order:\n{stdout}\n{stderr}"
        );
    }
}

/// Builds the libraries, unless these very sources have been built before.
pub fn build() -> io::Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return Err(io::Error::other("it needs Linux"));
    }
    let mut hasher = DefaultHasher::new();
    SOURCES.hash(&mut hasher);
    let beside_this_program = env::current_exe()?.with_file_name("stand-ins");
    let folder = beside_this_program.join(format!("{:016x}", hasher.finish()));
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    // One library has the symbols of both. The second name is made last, and so marks it as whole.
    if !folder.join("libcublas.so.12").exists() {
        compile(&folder)?;
        fs::hard_link(folder.join("libcuda.so"), folder.join("libcublas.so.12"))?;
    }
    Ok(folder)
}

fn compile(folder: &Path) -> io::Result<()> {
    for (name, text) in SOURCES {
        fs::write(folder.join(name), text)?;
    }
    let names = KERNELS.lines().filter_map(|line| line.strip_prefix("KERNEL ")?.split_once('('));
    let entries: String = names.map(|(name, _)| format!("ENTRY({name})\n")).collect();
    fs::write(folder.join("entries.h"), entries)?;
    // Fortified `longjmp` refuses to switch between the threads' stacks.
    let output = Command::new("g++")
        .args(["-std=c++17", "-O3", "-shared", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"])
        .args(["-Wl,-z,nodelete", "driver.cpp", "-o", "libcuda.so"])
        .current_dir(folder)
        .output()
        .map_err(|error| io::Error::other(format!("g++ did not start ({error})")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr)))
}
