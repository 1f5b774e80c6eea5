//! Exercises as one HTML page: a report, or a student's feedback.

use super::why;
use super::{plot, price, verdict};
use crate::judge::{Focus, Graded};
use analysis::findings::{Counter, Verdict};
use analysis::render::html::{document, holders, preformatted, segment_map};
use analysis::render::markup::{escape, with_code};
use analysis::render::svg;
use analysis::render::why::Room;
use analysis::why::Explanation;
use record::Curve;
use serde::{Deserialize, Serialize};

const FEEDBACK: &str = "Feedback for";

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
            format!("<td>{}</td><td class=\"reason\">{}</td>", escape(name), with_code(reason));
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
    let summary: String =
        summary.iter().map(|line| format!("<p>{}</p>\n", with_code(line))).collect();
    document(
        &format!("{FEEDBACK} {student}"),
        &(summary + &index_and_sections(entries, "<th>Points</th>")),
    )
}

/// Whether this is a page that [`feedback`] has made.
pub fn is_feedback(html: &str) -> bool {
    html.contains(&format!("<main id=\"top\">\n<h1>{FEEDBACK} "))
}

fn index_and_sections(entries: &[Entry], more_headings: &str) -> String {
    let rows: String = entries.iter().map(|entry| format!("<tr>{}</tr>\n", entry.cells)).collect();
    let sections: String = entries.iter().map(|entry| entry.section.as_str()).collect();
    format!(
        "<table><tr><th>Exercise</th><th>Verdict</th>{more_headings}</tr>\n{rows}</table>\n{sections}"
    )
}

fn badge(graded: &Graded) -> String {
    let (class, mark) = if graded.is_fixed() { ("good", '✓') } else { ("bad", '✗') };
    format!("<strong class=\"{class}\">{mark}&nbsp;{}</strong>", graded.verdict())
}

fn section(graded: &Graded, explanation: Option<&Explanation>) -> String {
    let messages = graded.findings.iter().map(|finding| &finding.message).chain(&graded.notes);
    let price = price::sentence(graded);
    let item = |text: &String| format!("<li>{}</li>", with_code(text));
    let findings: String = messages.chain(&price).map(item).collect();
    // Beside any other failure, the peak's budget would read as its reason.
    let is_of_the_peak = graded.findings.iter().any(|it| it.verdict == Verdict::PeakTooHigh);
    let budget = match is_of_the_peak || graded.is_fixed() || graded.curve().out_of_memory {
        true => format!("<p>Budget: {}.</p>\n", verdict::budget(graded)),
        false => String::new(),
    };
    let mut html = format!(
        "<section id=\"{}\">\n<h2>{}</h2>\n<blockquote>{}</blockquote>\n<p>{}</p>\n<ul>{findings}</ul>\n{budget}<div class=\"plots\">{}</div>\n",
        escape(&graded.exercise.slug),
        escape(verdict::heading(graded).text()),
        with_code(graded.exercise.symptom()),
        badge(graded),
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
            Room { width: 2000, height: 60, cuts_code: false },
        );
        let text = Vec::from_iter(lines.iter().map(|line| line.text())).join("\n");
        // A table's columns must not wrap, so it has a box of its own.
        let table = text.rsplit_once("\n\n").filter(|_| !explanation.each_device.is_empty());
        html += &holders(table.map_or(&text, |(details, _)| details));
        html.extend(table.map(|(_, table)| preformatted("The devices, side by side", table)));
        html += &segment_map(&explanation.on_device().segments);
    }
    if !graded.run.output.trim().is_empty() {
        html += &preformatted("What the program printed", &graded.run.output);
    }
    html + "<p><a href=\"#top\">Back to the top</a></p>\n</section>\n"
}

fn plots(graded: &Graded) -> String {
    let mut focuses = Vec::new();
    let measured = graded.findings.iter().filter_map(|finding| Some(finding.measure?.counter));
    let counters = Vec::from_iter(measured.chain([graded.focus().counter]));
    for counter in [Counter::Nodes, Counter::HostHeap, Counter::Hooks] {
        if counters.contains(&counter) {
            focuses.push(Focus { counter, device: 0, peaks: false });
        }
    }
    let of_every_run =
        [(Counter::Allocated, false), (Counter::Allocated, true), (Counter::Reserved, true)];
    focuses.extend(of_every_run.map(|(counter, peaks)| Focus { counter, device: 0, peaks }));
    let figures = focuses.into_iter().map(|focus| figure(graded, focus));
    close_up(graded).into_iter().chain(figures).collect()
}

fn close_up(graded: &Graded) -> Option<String> {
    let plot::CloseUp { title, is_in_bytes, panel } = plot::close_up(graded)?;
    let series = vec![svg::Series { pen: svg::YOURS, panel, death: None }];
    let plot = svg::Plot { title: &title, is_in_bytes, series, budget: None, duration: None };
    Some(format!("<figure>{}</figure>\n", plot.draw()))
}

/// With a plot for each device, where the counter is a device's.
fn figure(graded: &Graded, focus: Focus) -> String {
    let manifest = &graded.exercise.manifest;
    let peak = if focus.peaks { "peak " } else { "" };
    let focuses = focus.on_each_device(manifest);
    let titles =
        Vec::from_iter(focuses.iter().map(|&it| format!("{peak}{}", plot::title(it, manifest))));
    let plots = focuses.iter().zip(&titles).map(|(&focus, title)| svg::Plot {
        title,
        is_in_bytes: focus.counter.is_in_bytes(),
        series: vec![
            series(focus, svg::YOURS, "yours", graded.curve()),
            series(focus, svg::BUGGY, "buggy", &graded.reference.buggy),
            series(focus, svg::FIXED, "fixed", &graded.reference.fixed),
        ],
        budget: focus.budget(graded.standard()),
        duration: None,
    });
    format!("<figure>{}</figure>\n", svg::side_by_side(plots.collect()))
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
