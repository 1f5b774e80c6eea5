//! The commands that only `leaklings` has, and the Python package's own names.
#![cfg(target_os = "linux")]

mod gate;
mod guide;
mod largest;
mod live;
mod page;
mod project;
mod pytest;
mod remedies;
