//! An instructor's work: writing exercises, proving them sound, handing them out and marking them.

pub mod bless;
pub mod draw;
pub mod exam;
pub mod feedback;
pub mod gradescope;
pub mod handout;
mod journal;
pub mod marking;
pub mod marks;
pub mod new_exercise;
pub mod people;
mod soundness;
mod submission;
pub mod traces;
pub mod verify;
