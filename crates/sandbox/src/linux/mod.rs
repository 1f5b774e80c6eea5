//! All that needs Linux.

mod calls;
#[allow(unsafe_code)]
mod confinement;
mod filter;
mod network;
#[allow(unsafe_code)]
mod notifications;
// Shared as a file, so that the preloaded library need not link Landlock and seccomp.
#[path = "../../preload/src/overlay.rs"]
mod overlay;
mod supervisor;

pub use confinement::Restrictions;
pub use overlay::Overlay;
pub use supervisor::{Blocked, Supervision, Target};
