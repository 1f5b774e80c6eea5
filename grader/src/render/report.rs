//! One HTML page that needs no network and runs no script.

use super::markup::escape;
use super::{plot, svg, verdict, why};
use crate::judge::{Counter, Focus, Graded};
use crate::why::Explanation;
use record::{Block, Curve, Segment, format_bytes};
use serde::{Deserialize, Serialize};

const MOST_SEGMENTS: usize = 40;

/// One exercise's part of the page.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    is_fixed: bool,
    /// Its cells in the index.
    cells: String,
    section: String,
}

impl Entry {
    pub fn new(graded: &Graded, explanation: Option<&Explanation>) -> Self {
        let slug = escape(&graded.exercise.slug);
        // A long name may break after an underscore, and nowhere else.
        let label = escape(&graded.exercise.label()).replace('_', "_<wbr>");
        Self {
            is_fixed: graded.is_fixed(),
            cells: format!("<td><a href=\"#{slug}\">{label}</a></td><td>{}</td>", badge(graded)),
            section: section(graded, explanation),
        }
    }

    pub fn without_a_run(name: &str, reason: &str) -> Self {
        let cells =
            format!("<td>{}</td><td class=\"reason\">{}</td>", escape(name), escape(reason));
        Self { is_fixed: false, cells, section: String::new() }
    }

    pub fn with_points(mut self, points: Option<f64>, possible: f64) -> Self {
        let points = points.map_or("?".to_owned(), |points| points.to_string());
        self.cells += &format!("<td>{points}&nbsp;of&nbsp;{possible}</td>");
        self
    }
}

pub fn page(entries: &[Entry], device: &str) -> String {
    let fixed = entries.iter().filter(|entry| entry.is_fixed).count();
    let index = index_and_sections(entries, "");
    document(
        "Leaklings report",
        &format!("<p>{fixed} of {} fixed, on the {device} device.</p>\n{index}", entries.len()),
    )
}

/// For one student. Each entry has its points.
pub fn feedback(student: &str, summary: &[String], entries: &[Entry]) -> String {
    let summary: String = summary.iter().map(|line| format!("<p>{}</p>\n", escape(line))).collect();
    document(
        &format!("Feedback for {student}"),
        &(summary + &index_and_sections(entries, "<th>Points</th>")),
    )
}

fn index_and_sections(entries: &[Entry], more_headings: &str) -> String {
    let rows: String = entries.iter().map(|entry| format!("<tr>{}</tr>\n", entry.cells)).collect();
    let sections: String = entries.iter().map(|entry| entry.section.as_str()).collect();
    format!(
        "<table><tr><th>Exercise</th><th>Verdict</th>{more_headings}</tr>\n{rows}</table>\n{sections}"
    )
}

pub(super) fn document(title: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<main id=\"top\">\n<h1>{title}</h1>\n\
         {body}</main>\n</html>\n",
        style = include_str!("../../templates/report.css"),
    )
}

fn badge(graded: &Graded) -> String {
    let (class, mark) = if graded.is_fixed() { ("good", '✓') } else { ("bad", '✗') };
    format!("<strong class=\"{class}\">{mark}&nbsp;{}</strong>", graded.verdict())
}

pub(super) fn preformatted(heading: &str, text: &str) -> String {
    format!("<h3>{heading}</h3>\n<pre tabindex=\"0\">{}</pre>\n", escape(text.trim_end()))
}

/// Each line is a block, so that on a phone it wraps under its own text and not under the sizes.
pub(super) fn holders(text: &str) -> String {
    let line = |line: &str| format!("<span>{}</span>\n", escape(line));
    let lines: String = text.trim_end().lines().map(line).collect();
    format!("<h3>What holds the memory</h3>\n<pre class=\"holders\">{lines}</pre>\n")
}

fn section(graded: &Graded, explanation: Option<&Explanation>) -> String {
    let messages = graded.findings.iter().map(|finding| &finding.message).chain(&graded.notes);
    let findings: String = messages.map(|text| format!("<li>{}</li>", escape(text))).collect();
    let mut html = format!(
        "<section id=\"{}\">\n<h2>{}</h2>\n<blockquote>{}</blockquote>\n<p>{} Budget: {}.</p>\n<ul>{findings}</ul>\n<div class=\"plots\">{}</div>\n",
        escape(&graded.exercise.slug),
        escape(verdict::heading(graded).text()),
        escape(graded.exercise.symptom()),
        badge(graded),
        verdict::budget(graded),
        plots(graded),
    );
    if let Some(message) = graded.run.compiler_message() {
        html += &preformatted("The compiler's message", message);
    }
    if let Some(explanation) = explanation {
        // So wide that nothing is wrapped here: the browser knows the real width.
        let lines = why::lines(
            graded,
            Some(explanation),
            why::Room { width: 2000, height: 60, cuts_code: false },
        );
        html += &holders(&Vec::from_iter(lines.iter().map(|line| line.text())).join("\n"));
        html += &segment_map(&explanation.on_device().segments);
    }
    if !graded.run.output.trim().is_empty() {
        html += &preformatted("What the program printed", &graded.run.output);
    }
    html + "<p><a href=\"#top\">Back to the top</a></p>\n</section>\n"
}

fn plots(graded: &Graded) -> String {
    let mut focuses = Vec::new();
    if let counter @ (Counter::Nodes | Counter::HostHeap | Counter::Hooks) = graded.focus().counter
    {
        focuses.push(Focus { counter, device: 0, peaks: false });
    }
    for device in 0..graded.exercise.manifest.device_count() {
        focuses.push(Focus { counter: Counter::Allocated, device, peaks: false });
        focuses.push(Focus { counter: Counter::Allocated, device, peaks: true });
        focuses.push(Focus { counter: Counter::Reserved, device, peaks: true });
    }
    focuses.into_iter().map(|focus| figure(graded, focus)).collect()
}

fn figure(graded: &Graded, focus: Focus) -> String {
    let peak = if focus.peaks { "peak " } else { "" };
    let plot = svg::Plot {
        title: &format!("{peak}{}", plot::title(focus, &graded.exercise.manifest)),
        is_in_bytes: focus.counter.is_in_bytes(),
        series: vec![
            series(focus, svg::YOURS, "yours", graded.curve()),
            series(focus, svg::BUGGY, "buggy", &graded.reference.buggy),
            series(focus, svg::FIXED, "fixed", &graded.reference.fixed),
        ],
        budget: focus.budget(graded.standard()),
        duration: None,
    };
    format!("<figure>{}</figure>\n", plot.draw())
}

/// Three curves with both levels and peaks would be a tangle, so a plot of peaks has only those.
fn series(focus: Focus, pen: svg::Pen, title: &str, curve: &Curve) -> svg::Series {
    let mut series = plot::series(focus, pen, title, curve);
    if focus.peaks {
        series.panel.levels = std::mem::take(&mut series.panel.peaks);
        series.panel.end = series.panel.end.map(|(_, peak)| (peak, 0));
    }
    series
}

pub(super) fn segment_map(segments: &[Segment]) -> String {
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
            "<div class=\"segment\"><small>{}, {}</small><div style=\"width:{:.1}%\">{}</div></div>\n",
            format_bytes(segment.size),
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
