//! What the user asked for on the command line.
//!
//! This uses clap's builder, since its derive macros would add a tenth to a student's first build.

mod definition;

pub use definition::definition;

use clap::ArgMatches;
use record::Size;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

/// The options of every command. `definition.rs` says what each means.
#[derive(Clone)]
pub struct Options {
    pub device: DeviceChoice,
    pub workbook: Option<PathBuf>,
    pub timeout: Duration,
    pub memory_limit: Size,
    pub jobs: Option<NonZeroUsize>,
    pub programs: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MarksFormat {
    Csv,
    Json,
    Junit,
    Gradescope,
}

/// The arguments of one command, by their names in [`definition`].
pub struct Arguments(pub ArgMatches);

impl Arguments {
    pub fn options(&self) -> Options {
        Options {
            device: self.value("device"),
            workbook: self.optional("workbook"),
            timeout: self.value("timeout"),
            memory_limit: self.value("memory-limit"),
            jobs: self.optional("jobs"),
            programs: self.optional("programs"),
        }
    }

    /// An argument that is required, or has a default.
    pub fn value<T: Clone + Send + Sync + 'static>(&self, name: &str) -> T {
        self.optional(name).expect("clap has seen to it that there is a value")
    }

    pub fn optional<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Option<T> {
        self.0.get_one(name).cloned()
    }

    pub fn list<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Vec<T> {
        self.0.get_many(name).unwrap_or_default().cloned().collect()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get_flag(name)
    }
}
