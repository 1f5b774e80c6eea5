//! `report`: one HTML page that needs no network and runs no script.

use super::check::{Reuse, Task};
use crate::cli::Options;
use crate::files::{self, shown};
use crate::judge::{Counter, Graded, memory};
use crate::markup::escape;
use crate::run::Runner;
use crate::ui::plot::Focus;
use crate::ui::{self, Tone, verdict};
use crate::why::{self, Explanation};
use crate::workbook::Workbook;
use crate::{parallel, svg};
use anyhow::Result;
use record::chart::Panel;
use record::{Block, Curve, Segment, format_bytes};
use std::path::Path;

const MOST_SEGMENTS: usize = 40;

pub fn run(workbook: &Workbook, options: &Options, names: &[String], out: &Path) -> Result<bool> {
    let tasks = Task::all(workbook.select(names)?)?;
    let runner = Runner::new(workbook, options)?.shared_by(tasks.len());
    let parts = parallel::map("Reporting", &tasks, runner.jobs(), |task| {
        let graded = task.grade(workbook, &runner, Reuse::Yes, None)?;
        let explanation = why::explain(&runner, &graded, None)?;
        Ok((graded.is_fixed(), index_row(&graded), section(&graded, explanation.as_ref())))
    })?;
    let fixed = parts.iter().filter(|(fixed, ..)| *fixed).count();
    let (rows, sections): (String, String) =
        parts.into_iter().map(|(_, row, section)| (row, section)).unzip();
    let page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>Leaklings report</title>\n<style>\n{style}</style>\n<main>\n<h1>Leaklings report</h1>\n\
         <p>{fixed} of {total} fixed, on the {device} device.</p>\n\
         <table><tr><th>Exercise</th><th>Verdict</th></tr>\n{rows}</table>\n{sections}</main>\n</html>\n",
        style = include_str!("../../templates/report.css"),
        total = tasks.len(),
        device = runner.device,
    );
    files::write(out, page)?;
    ui::print(&[Tone::Good.line(format!("Wrote {}. Open it in a browser.", shown(out)))])?;
    Ok(true)
}

fn badge(graded: &Graded) -> String {
    let (class, mark) = if graded.is_fixed() { ("good", '✓') } else { ("bad", '✗') };
    format!("<strong class=\"{class}\">{mark}&nbsp;{}</strong>", graded.verdict())
}

fn index_row(graded: &Graded) -> String {
    let (slug, label) = (escape(&graded.exercise.slug), escape(&graded.exercise.label()));
    format!("<tr><td><a href=\"#{slug}\">{label}</a></td><td>{}</td></tr>\n", badge(graded))
}

fn preformatted(heading: &str, text: &str) -> String {
    format!("<h3>{heading}</h3>\n<pre tabindex=\"0\">{}</pre>\n", escape(text.trim_end()))
}

fn section(graded: &Graded, explanation: Option<&Explanation>) -> String {
    let findings: String = graded
        .findings
        .iter()
        .map(|finding| format!("<li>{}</li>", escape(&finding.message)))
        .collect();
    let mut html = format!(
        "<section id=\"{}\">\n<h2>{}</h2>\n<blockquote>{}</blockquote>\n<p>{} Budget: {}.</p>\n<ul>{findings}</ul>\n<div class=\"plots\">{}</div>\n",
        escape(&graded.exercise.slug),
        escape(verdict::heading(graded).text()),
        escape(&graded.exercise.manifest.symptom.0),
        badge(graded),
        verdict::budget(graded),
        plots(graded),
    );
    if let Some(message) = graded.run.compiler_message() {
        html += &preformatted("The compiler's message", message);
    }
    if let Some(explanation) = explanation {
        let lines = why::lines(graded, Some(explanation), 100, 60);
        html += &preformatted(
            "What holds the memory",
            &lines.iter().map(|line| line.text()).collect::<Vec<_>>().join("\n"),
        );
        html += &segment_map(&explanation.scene.devices[explanation.device].segments);
    }
    if !graded.run.output.trim().is_empty() {
        html += &preformatted("What the program printed", &graded.run.output);
    }
    html + "</section>\n"
}

fn plots(graded: &Graded) -> String {
    let (manifest, reference) = (&graded.exercise.manifest, &graded.reference);
    // With `of_peaks`, the line is each step's peak, not the level between steps.
    let plot = |counter, device, of_peaks: bool| {
        let focus = Focus { counter, device, peaks: of_peaks };
        let panel = |title, curve: &Curve| {
            let panel = focus.panel(title, curve);
            if of_peaks {
                Panel {
                    levels: panel.peaks,
                    peaks: Vec::new(),
                    end: panel.end.map(|(_, peak)| (peak, 0)),
                    ..panel
                }
            } else {
                panel
            }
        };
        let curves = [
            (svg::YOURS, "yours", &graded.run.curve),
            (svg::BUGGY, "buggy", &reference.buggy),
            (svg::FIXED, "fixed", &reference.fixed),
        ];
        let title = format!("{}{}", if of_peaks { "peak " } else { "" }, focus.title(manifest));
        let budget = memory::budget(counter, device, reference, manifest).filter(|_| of_peaks);
        let curves =
            curves.into_iter().map(|(pen, title, curve)| (pen, panel(title, curve))).collect();
        format!(
            "<figure>{}</figure>\n",
            svg::plot(&title, counter != Counter::Nodes, curves, budget)
        )
    };
    let telling = Some(Focus::of(graded).counter)
        .filter(|counter| matches!(counter, Counter::Nodes | Counter::HostHeap));
    let of_device = |device| {
        [(Counter::Allocated, false), (Counter::Allocated, true), (Counter::Reserved, true)]
            .map(|(c, peaks)| plot(c, device, peaks))
    };
    telling
        .map(|counter| plot(counter, 0, false))
        .into_iter()
        .chain((0..manifest.devices.0.len()).flat_map(of_device))
        .collect()
}

fn segment_map(segments: &[Segment]) -> String {
    let largest = segments.iter().map(|segment| segment.size).max().unwrap_or(1) as f64;
    let mut html = "<h3>The segments at that moment</h3>\n<p>Solid parts are in use, and hatched parts are free.</p>\n".to_owned();
    for segment in segments.iter().take(MOST_SEGMENTS) {
        // Neighbours in use are drawn as one, since a thousand small blocks are thinner than a pixel.
        let runs = segment.blocks.chunk_by(|a, b| a.origin.is_some() == b.origin.is_some());
        let draw = |run: &[Block]| {
            let (bytes, class) = (
                run.iter().map(|block| block.size).sum::<u64>(),
                if run[0].origin.is_some() { "used" } else { "free" },
            );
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
