//! The commands for a user's own job. Only this module prints.
//!
//! Each returns whether all was well. `false` is exit status 1, and an error is 2.

#[cfg(feature = "full")]
mod baseline;
#[cfg(feature = "full")]
pub mod check;
#[cfg(feature = "full")]
pub mod compare;
pub mod console;
#[cfg(feature = "full")]
pub mod fit;
pub mod gpus;
#[cfg(feature = "full")]
pub mod job;
#[cfg(feature = "full")]
pub mod live;
pub mod options;
#[cfg(feature = "full")]
mod remedies;
pub mod setup;

use std::process::ExitCode;

/// Prints the error, if there is one.
pub fn exit_status(result: anyhow::Result<bool>) -> ExitCode {
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            console::note(&format!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}
