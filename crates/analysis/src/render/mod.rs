//! Makes findings and explanations into text, JSON, SVG and HTML.

pub mod gate;
pub mod html;
pub mod job_page;
pub mod json;
mod line;
pub mod live_html;
pub mod live_json;
pub mod markup;
pub mod remedies;
pub mod svg;
pub mod why;

pub use line::{Line, Tone, WIDTH, bar, blank, count, excerpt, printable};
