//! A user's own job as one HTML page.

use super::html::{document, holders, preformatted, segment_map};
use super::markup::escape;
use super::why::job::Report;
use super::why::job_charts::charts;
use super::{Line, svg};
use crate::why::Input;
use record::chart::Panel;

pub fn page(report: &Report<'_>) -> String {
    let diagnosis = report.diagnosis;
    let text = |lines: Vec<Line>| Vec::from_iter(lines.iter().map(Line::text)).join("\n");
    let (class, mark) = match diagnosis.verdict() {
        "steady" => ("good", '✓'),
        "unknown" => ("", '?'),
        _ => ("bad", '✗'),
    };
    let mut html = format!(
        "<p>{}</p>\n<p><strong class=\"{class}\">{mark}&nbsp;{}</strong></p>\n<div class=\"plots\">",
        escape(&text(report.heading())).replace('\n', "<br>"),
        diagnosis.verdict()
    );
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
    html += "</div>\n";
    html += &holders(&text(report.body()));
    if let Some(explanation) = diagnosis.explanation() {
        html += &segment_map(&explanation.on_device().segments);
    }
    if let Input::Script { output, .. } = &diagnosis.input
        && !output.trim().is_empty()
    {
        html += &preformatted("What the script printed", output);
    }
    document("Leaklings report", &html)
}
