//! The workbook, its exercises, and all that is stored about them.

#[cfg(feature = "full")]
pub mod attempts;
pub mod backup;
pub mod case;
pub mod edit;
mod exercise;
mod language;
mod last_watched;
#[cfg(feature = "full")]
pub mod lesson;
mod manifest;
#[cfg(feature = "full")]
pub mod packed;
mod progress;
mod reference;
pub mod release;
#[cfg(feature = "full")]
pub mod shipped;
mod source;
pub mod table;
pub mod toml_file;
pub mod usual_track;
pub mod words;
mod workbook;

pub use exercise::Exercise;
pub use language::{LANGUAGES, LOCK_FILE, Language, PACKAGE_FILE, PYTORCH, RUST};
pub use last_watched::LastWatched;
pub use manifest::{Judged, Manifest, Tolerance};
pub use progress::{Progress, Status};
pub use reference::{Costs, Expected, Reference};
pub use source::{MAX_BYTES as MAX_SOURCE_BYTES, Source};
pub use workbook::{HANDOUT_LEDGER, Workbook, parse_name};
