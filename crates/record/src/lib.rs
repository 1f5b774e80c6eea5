//! The record of a run, and what else the lab and the grader both use. It is internal to the two:
//! exercises do not link it, and its Rust API may change.
//!
//! A record is a file with one [`Event`] a line, in JSON. It is written as the run goes, so a run
//! that dies still has a curve. This crate defines the schema. `python/leaklings/schema.py` mirrors
//! the part that the probe writes, and `tests/probe.rs` holds the two together.

pub mod backtrace;
mod capture;
pub mod cell;
pub mod chart;
mod cost;
mod curve;
mod moment;
mod record;
pub mod remedy;
pub mod script;
mod settings;
mod size;
mod teardown;
pub mod text;
mod training;

pub use capture::*;
pub use cost::{Cost, LineCost, Spending};
pub use curve::{Counters, Curve, Sample};
pub use moment::{CaptureRequest, Moment};
pub use record::{ACCOUNTING, Event, FORMAT, Failure, Record, WrongFormat};
pub use settings::*;
pub use size::{Size, SizeOrZero, format_bytes, unit_for};
pub use teardown::{Cycle, RetainerPath, TeardownReport, Within};
pub use training::{ALL_FILES, Fingerprint, NOT_FINITE, Training, Work, Written, finite};
