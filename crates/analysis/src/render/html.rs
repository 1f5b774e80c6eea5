//! The parts of a page that needs no network and runs no script.

use super::markup::{escape, with_code};
use super::why;
use record::{Block, Segment, format_bytes};

const MOST_SEGMENTS: usize = 40;

pub fn document(title: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<main id=\"top\">\n<h1>{title}</h1>\n\
         {body}</main>\n</html>\n",
        style = include_str!("report.css"),
    )
}

pub fn preformatted(heading: &str, text: &str) -> String {
    format!("<h3>{heading}</h3>\n<pre tabindex=\"0\">{}</pre>\n", escape(text.trim_end()))
}

/// Each line is a block, so that on a phone it wraps under its own text and not under the sizes.
pub fn holders(text: &str) -> String {
    let line = |line: &str| format!("<span>{}</span>\n", with_code(line));
    let lines: String = text.trim_end().lines().map(line).collect();
    format!("<h3>What holds the memory</h3>\n<pre class=\"holders\">{lines}</pre>\n")
}

pub fn segment_map(segments: &[Segment]) -> String {
    let largest = segments.iter().map(|segment| segment.size).max().unwrap_or(1) as f64;
    let mut html = "<h3>The segments at that moment</h3>\n<p>Solid parts are in use, and hatched parts are free.</p>\n".to_owned();
    for segment in segments.iter().take(MOST_SEGMENTS) {
        // Neighbours in use are drawn as one, since a thousand small blocks are thinner than a pixel.
        let runs = segment.blocks.chunk_by(|a, b| a.origin.is_some() == b.origin.is_some());
        let draw = |run: &[Block]| {
            let bytes = run.iter().map(|block| block.size).sum::<u64>();
            let class = if run[0].origin.is_some() { "used" } else { "free" };
            format!(
                "<span class=\"{class}\" style=\"flex:{bytes}\" title=\"{} {class}\"></span>",
                format_bytes(bytes)
            )
        };
        html += &format!(
            "<div class=\"segment\"><small>{}{}, {}</small><div style=\"width:{:.1}%\">{}</div></div>\n",
            format_bytes(segment.size),
            if segment.expandable { ", expandable" } else { "" },
            escape(&why::pin_text(segment)),
            100.0 * segment.size as f64 / largest,
            runs.map(draw).collect::<String>()
        );
    }
    if let Some(rest @ [_, ..]) = segments.get(MOST_SEGMENTS..) {
        html += &format!(
            "<p>And {} more, with {}.</p>\n",
            rest.len(),
            format_bytes(rest.iter().map(|segment| segment.size).sum())
        );
    }
    html
}
