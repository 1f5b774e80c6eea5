//! What a job needs, as a bar against its card.

use super::unbroken;
use crate::render::why::job::Report;
use crate::why::{Answer, Fit, Input, Peak, Trial};
use record::format_bytes;

/// A stretch of the bar: its class in the style sheet, its name and its bytes.
type Stretch = (&'static str, &'static str, u64);

pub fn section(report: &Report<'_>) -> String {
    let diagnosis = report.diagnosis;
    let Input::Script { trial, .. } = &diagnosis.input else { return String::new() };
    if !diagnosis.has_run() {
        return String::new();
    }
    let mut html = "<h2>The fit</h2>\n".to_owned();
    let (Some(trial), Some(fit)) = (trial, Fit::of(diagnosis)) else {
        return html
            + "<p>No card was named. Add <code>--gpu NAME</code> to see whether it fits one.</p>\n";
    };
    let class = match fit.answer {
        Answer::Fits => "good",
        Answer::DoesNotFit => "bad",
        Answer::Unknown => "",
    };
    let sentences = unbroken(report, Report::fit);
    let Some((answer, reasons)) = sentences.split_first() else { return String::new() };
    html += &format!("<p class=\"answer {class}\">{answer}</p>\n");
    if let (Some(peak), Some(needs)) = (trial.whole, fit.needs) {
        let stretches = stretches(trial, peak, needs);
        html += &bar(&stretches, needs, fit.available);
        html += &legend(&stretches, needs, fit.available);
    }
    html + &format!("<p>{}</p>\n", reasons.join(" "))
}

/// They add up to `needs`.
fn stretches(Trial { budget, .. }: &Trial, peak: Peak, needs: u64) -> Vec<Stretch> {
    let growth = needs.saturating_sub(peak.reserved + budget.outside().usual);
    let mut all = vec![
        ("tensors", "allocated at the peak", peak.allocated),
        ("cache", "reserved besides that", peak.reserved.saturating_sub(peak.allocated)),
        ("growth", "its growth, up to its last step", growth),
        ("context", "the CUDA context, an estimate", budget.context.usual),
        ("nccl", "NCCL's buffers, an estimate", budget.nccl.usual),
        ("guests", "other ranks on this GPU", budget.guests.usual),
    ];
    all.retain(|(_, _, bytes)| *bytes > 0);
    all
}

/// Two bars on one scale. The legend has the same figures, so a screen reader is spared them.
fn bar(stretches: &[Stretch], needs: u64, available: u64) -> String {
    let width = |bytes: u64| 100.0 * bytes as f64 / needs.max(available).max(1) as f64;
    let draw = |(class, _, bytes): &Stretch| {
        format!("<span class=\"{class}\" style=\"width:{:.2}%\"></span>", width(*bytes))
    };
    format!(
        "<div class=\"fit\" aria-hidden=\"true\"><small>It needs</small><div>{}</div>\
         <small>It has</small><div>{}</div></div>\n",
        String::from_iter(stretches.iter().map(draw)),
        draw(&("card", "", available))
    )
}

fn legend(stretches: &[Stretch], needs: u64, available: u64) -> String {
    let row = |class: &str, name: &str, bytes: u64| {
        format!(
            "<tr data-bytes=\"{bytes}\"><td><span class=\"key {class}\"></span></td>\
             <td class=\"figure\">{}</td><td>{name}</td></tr>\n",
            format_bytes(bytes)
        )
    };
    let parts = stretches.iter().map(|(class, name, bytes)| row(class, name, *bytes));
    format!(
        "<table class=\"needs\">\n<tbody>{}</tbody>\n<tfoot>{}{}</tfoot></table>\n",
        String::from_iter(parts),
        row("", "needed in all", needs),
        row("card", "available", available)
    )
}
