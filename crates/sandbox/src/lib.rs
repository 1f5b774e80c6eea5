#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub use linux::{Blocked, Overlay, Restrictions, Supervision, Target};

use std::path::PathBuf;

/// All that a program may reach. It has no network.
#[derive(Clone, Default)]
pub struct Confinement {
    /// Files and folders that it may read and run. Any that are missing are passed over.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// A linker has to make its output executable, and runs none of the code that it links.
    pub may_set_permissions: bool,
}

/// Other systems have neither Landlock nor seccomp.
#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub fn check() -> std::io::Result<()> {
        Err(std::io::Error::other("that needs Linux"))
    }

    pub fn apply_to(&self, _: &mut std::process::Command) -> std::io::Result<()> {
        Self::check()
    }
}
