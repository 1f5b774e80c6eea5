//! Stands in for the program of an exercise that has no Rust version.
