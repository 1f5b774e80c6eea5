//! A user's own job as one HTML page, to send to a colleague.

mod fit;
mod tree;

use super::html::{document, holders, preformatted, segment_map};
use super::markup::{escape, with_code};
use super::why::job::Report;
use super::why::job_charts::charts;
use super::{Line, svg};
use crate::why::{Diagnosis, GpuPeak, Input, OneRank};
use record::chart::Panel;
use record::format_bytes;

/// `remedies` is a ready section of HTML with its own `<h2>`, or is empty.
pub fn page(report: &Report<'_>, remedies: &str) -> String {
    let sections = [
        verdict(report),
        fit::section(report),
        remedies.to_owned(),
        each_gpu(report.diagnosis),
        curves(report.diagnosis),
        tree::section(report),
        in_full(report),
    ];
    document("Leaklings report", &sections.concat())
}

/// The text of lines that are not broken, since the browser does that.
fn unbroken<'a>(report: &Report<'a>, lines: fn(&Report<'a>) -> Vec<Line>) -> Vec<String> {
    let report = Report { width: usize::MAX, lesson: None, ..*report };
    Vec::from_iter(lines(&report).iter().map(|line| with_code(line.text())))
}

/// What was run, and what was found.
fn verdict(report: &Report<'_>) -> String {
    let class = match report.diagnosis.verdict() {
        "steady" => "good",
        "unknown" => "",
        _ => "bad",
    };
    let mut heading = unbroken(report, Report::heading);
    // The first line has the user's own command, whose backticks are the shell's.
    heading[0] = heading[0].replace("<code>", "`").replace("</code>", "`");
    let mut html = format!("<p>{}</p>\n", heading.join("<br>"));
    let mut findings = unbroken(report, Report::findings);
    if !report.diagnosis.has_run() {
        // The rest is what it printed, which is further down.
        findings.truncate(1);
    }
    if let Some((first, rest)) = findings.split_first() {
        html += &format!("<p class=\"answer {class}\">{first}</p>\n");
        html.extend(rest.iter().map(|line| format!("<p>{line}</p>\n")));
    }
    html
}

/// A row for each GPU of each rank, if there is more than one.
fn each_gpu(diagnosis: &Diagnosis) -> String {
    let (title, rows) = match &diagnosis.ranks {
        Some(ranks) => ("Each rank", Vec::from_iter(ranks.all.iter().flat_map(rows_of_a_rank))),
        None => {
            let peaks = diagnosis.peaks(&|_, _| None);
            ("Each GPU", Vec::from_iter(peaks.iter().map(|it| row(it, ""))))
        }
    };
    if rows.len() < 2 {
        return String::new();
    }
    let (verdict, note) = match &diagnosis.ranks {
        Some(ranks) if diagnosis.curve.out_of_memory || !diagnosis.has_run() => (
            "<th>verdict</th>",
            format!("<p>These peaks are up to where rank {} failed.</p>\n", ranks.explained),
        ),
        Some(ranks) => {
            ("<th>verdict</th>", format!("<p>What follows is of rank {}.</p>\n", ranks.explained))
        }
        None => ("", String::new()),
    };
    format!(
        "<h2>{title}</h2>\n<table class=\"gpus\">\n\
         <tr><th>where</th><th class=\"figure\">peak</th><th class=\"figure\">reserved</th>{verdict}</tr>\n\
         {}</table>\n{note}",
        rows.concat()
    )
}

/// One that has failed before it used a GPU has a row too.
fn rows_of_a_rank(one: &OneRank) -> Vec<String> {
    let idle = [GpuPeak { rank: Some(one.rank), device: one.device, ..GpuPeak::default() }];
    let peaks = if one.peaks.is_empty() { &idle[..] } else { &one.peaks };
    peaks.iter().map(|peak| row(peak, one.verdict)).collect()
}

fn row(peak: &GpuPeak, verdict: &str) -> String {
    let [allocated, reserved] = [peak.bytes, peak.reserved].map(format_bytes);
    let verdict = if verdict.is_empty() { String::new() } else { format!("<td>{verdict}</td>") };
    format!(
        "<tr><td>{}</td><td class=\"figure\">{allocated}</td><td class=\"figure\">{reserved}</td>{verdict}</tr>\n",
        escape(&peak.name())
    )
}

fn curves(diagnosis: &Diagnosis) -> String {
    let mut html = String::new();
    for mut chart in charts(diagnosis) {
        let panel = chart.panels.remove(0);
        let title = format!("{} {}", chart.counter, panel.title);
        let peaks = Panel {
            title: "peak".to_owned(),
            levels: panel.peaks.clone(),
            peaks: Vec::new(),
            end: panel.end.map(|(_, peak)| (peak, 0)),
        };
        let levels = Panel {
            title: "level".to_owned(),
            peaks: Vec::new(),
            end: panel.end.map(|(level, _)| (level, 0)),
            ..panel
        };
        let series = [(svg::YOURS, levels), (svg::BUGGY, peaks)];
        let plot = svg::Plot {
            title: title.trim(),
            is_in_bytes: chart.bytes,
            series: series.map(|(pen, panel)| svg::Series { pen, panel, death: None }).into(),
            budget: None,
            duration: chart.duration.as_deref(),
        };
        html += &format!("<figure>{}</figure>\n", plot.draw());
    }
    if html.is_empty() {
        return html;
    }
    format!("<h2>The curves</h2>\n<div class=\"plots\">{html}</div>\n")
}

/// All that `why` prints, the segments, and the script's own output.
fn in_full(report: &Report<'_>) -> String {
    let diagnosis = report.diagnosis;
    let text = Vec::from_iter(report.body().iter().map(|line| line.text().to_owned())).join("\n");
    let mut html = format!("<h2>In full</h2>\n{}", holders(&text));
    if let Some(explanation) = diagnosis.explanation() {
        html += &segment_map(&explanation.on_device().segments);
    }
    if let Input::Script { output, .. } = &diagnosis.input
        && !output.trim().is_empty()
    {
        html += &preformatted("What the script printed", output);
    }
    html
}
