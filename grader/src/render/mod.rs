//! Makes the course's results into text, JSON, SVG and HTML. It returns them, and prints nothing.

#[cfg(feature = "full")]
pub mod book;
pub mod course;
pub mod diff;
pub mod json;
pub mod plot;
pub mod price;
#[cfg(feature = "full")]
pub mod report;
pub mod verdict;
pub mod why;
