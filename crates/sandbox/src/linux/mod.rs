//! All that needs Linux.

mod calls;
#[allow(unsafe_code)]
mod confinement;
mod filter;
mod network;
#[allow(unsafe_code)]
mod notifications;
// That library cannot depend on a crate, so the two share the file.
#[path = "../../preload/src/overlay.rs"]
mod overlay;
mod supervisor;

pub use confinement::Restrictions;
pub use overlay::Overlay;
pub use supervisor::{Blocked, Supervision, Target};
