//! The grader, as a library under its own program. Its commands and their JSON are promised to
//! last; this Rust API is not.
//!
//! It is the course and the class. `analysis` explains a record, and `profiler` runs a user's own job.
//! Each module uses only those listed before it, and only `commands` prints.
//!
//! 1. `archive`: zips and tars
//! 2. `course`: the workbook, its exercises and all that is stored about them
//! 3. `judge`: from a record and a reference to findings
//! 4. `run`: from a program to its record
//! 5. `render`: text, JSON, HTML and the book's generated parts
//! 6. `class`: an instructor's work
//! 7. `upgrade`: from a workbook of an earlier release to one of this
//! 8. `commands`: arguments in, text out

mod archive;
mod class;
pub mod commands;
mod course;
mod judge;
mod render;
mod run;
mod upgrade;

/// For the tests of the course, which assert the snapshots with insta.
#[doc(hidden)]
pub use course::table;
