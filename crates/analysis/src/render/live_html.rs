//! The answer of `leaklings.why()` as a notebook's output.
//!
//! It is part of another's page, so it has no style sheet, and takes its text's colour from the theme.
//! All text is in `<pre>`, where Jupyter does not take a `$` for the start of a formula.

use super::markup::escape;
use super::why::live::Report;
use super::{Line, Tone, svg};
use crate::why::Split;
use crate::why::live::DeviceHolders;
use record::chart::{Chart, Panel};
use record::format_bytes;

const TEXT: &str = "margin:0 0 0.8em;padding:0;border:0;background:none;color:inherit;\
    line-height:1.4;white-space:pre-wrap;overflow-wrap:anywhere";

/// `report` must be too wide to break any line, since the browser does that.
pub fn answer(report: &Report<'_>) -> String {
    let bars = String::from_iter(report.devices.iter().map(bar));
    let plot = report.chart().map(plot).unwrap_or_default();
    let [heading, body] = [report.heading(), report.body()].map(|lines| text(&lines));
    format!("<div class=\"leaklings\" style=\"max-width:60rem\">{heading}{bars}{plot}{body}</div>")
}

fn text(lines: &[Line]) -> String {
    format!("<pre style=\"{TEXT}\">{}</pre>", String::from_iter(lines.iter().map(line)))
}

fn line(line: &Line) -> String {
    let tone = match line.tone() {
        Tone::Plain => "",
        Tone::Heading => "font-weight:bold",
        Tone::Faint => "opacity:0.75",
        Tone::Good => "color:color-mix(in srgb,#1a9a76 70%,currentColor)",
        Tone::Bad => "color:color-mix(in srgb,#e0501a 75%,currentColor)",
        Tone::Code => "color:color-mix(in srgb,#2f86d0 70%,currentColor)",
    };
    // A row wraps under its own text, and not under the sizes.
    let has_a_margin = line.text().get(9..11) == Some("  ");
    let hang = if has_a_margin { "padding-left:11ch;text-indent:-11ch;" } else { "" };
    let text = escape(line.text());
    format!("<span style=\"display:block;min-height:1.4em;{hang}{tone}\">{text}</span>")
}

/// What one device's reserved bytes are for.
fn bar(device: &DeviceHolders) -> String {
    let split = Split::of(&device.explanation);
    let counters = device.explanation.on_device().counters;
    let likely_workspaces = device.unreached.likely_workspaces;
    let parts = [
        (split.parameters, "parameters", "#2f86d0"),
        (split.gradients, "gradients", "#56b4e9"),
        (split.optimizer_state, "optimizer state", "#1a9a76"),
        (split.saved_activations, "saved activations", "#d9622b"),
        (split.rest.saturating_sub(likely_workspaces), "other tensors", "#e6b400"),
        (split.workspace + likely_workspaces, "workspaces", "#b57edc"),
        (counters.reserved.saturating_sub(counters.requested), "reserved and unused", "#8885"),
    ];
    let (mut bar, mut legend) = (String::new(), Vec::new());
    for (bytes, name, colour) in parts.into_iter().filter(|(bytes, ..)| *bytes > 0) {
        let label = format!("{name} {}", format_bytes(bytes));
        bar +=
            &format!("<span title=\"{label}\" style=\"flex:{bytes};background:{colour}\"></span>");
        legend.push(format!(
            "<span style=\"white-space:pre\"><span style=\"color:{colour}\">■</span> {label}</span>"
        ));
    }
    format!(
        "<div style=\"display:flex;gap:1px;height:1.2em;margin-bottom:0.3em\">{bar}</div>\
         <pre style=\"{TEXT}\">{}</pre>",
        legend.join("  ")
    )
}

fn plot(mut chart: Chart) -> String {
    let Panel { title, levels, peaks, end } = chart.panels.remove(0);
    let series = |pen, name: &str, levels, end: Option<u64>| {
        let end = end.map(|bytes| (bytes, 0));
        let panel = Panel { title: name.to_owned(), levels, peaks: Vec::new(), end };
        svg::Series { pen, panel, death: None }
    };
    let title = format!("{} {title}", chart.counter);
    let plot = svg::Plot {
        title: title.trim_end(),
        is_in_bytes: true,
        series: vec![
            series(svg::YOURS, "level", levels, end.map(|(level, _)| level)),
            series(svg::BUGGY, "peak", peaks, end.map(|(_, peak)| peak)),
        ],
        budget: None,
        duration: chart.duration.as_deref(),
    };
    plot.draw()
}
