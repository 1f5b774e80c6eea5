//! For a report: the answer, and then each remedy as a row that opens.

use super::{Sheet, cells, indented};
use crate::remedies::{Outcome, Remedy};
use crate::render::Tone;
use crate::render::markup::{escape, with_code};
use crate::why::Answer;

/// One `<section>`, which runs no script and needs only the styles of `report.css`.
pub fn html(sheet: &Sheet<'_>) -> String {
    let remedies = sheet.remedies;
    let mut html = "<section id=\"remedies\">\n<h2>Remedies</h2>\n".to_owned();
    html.extend(sheet.leak().map(|leak| paragraph(Tone::Bad, &leak)));
    let (tone, conclusion) = sheet.conclusion();
    html += &paragraph(tone, &conclusion);
    if remedies.job.failure.is_none() {
        html += &format!("<p><strong>as it is</strong>: {}</p>\n", headline(&remedies.job, None));
    }
    // A table's five columns would not fit a phone, and a summary's text wraps.
    for (index, remedy) in remedies.tried.iter().enumerate() {
        html += &format!(
            "<details{}>\n<summary><strong>{}</strong>: {}</summary>\n{}</details>\n",
            if remedies.answer == Some(index) { " open" } else { "" },
            escape(&remedy.change.name()),
            headline(&remedy.outcome, Some(sheet.effect(&remedy.outcome))),
            details(sheet, remedy)
        );
    }
    let item = |(names, reason): (String, String)| {
        format!("<li class=\"reason\">{}: {}</li>\n", escape(&names), with_code(&reason))
    };
    let items = String::from_iter(sheet.skipped().into_iter().map(item));
    if !items.is_empty() {
        html += &format!("<h3>Left out</h3>\n<ul>\n{items}</ul>\n");
    }
    html + "</section>\n"
}

fn headline(outcome: &Outcome, effect: Option<String>) -> String {
    let [allocated, ..] = cells(outcome);
    let effect = effect.map_or(String::new(), |effect| format!(" ({effect})"));
    let fit = match outcome.answer() {
        Some(Answer::Fits) => ", <span class=\"good\">fits</span>",
        Some(Answer::DoesNotFit) => ", <span class=\"bad\">does not fit</span>",
        Some(Answer::Unknown) => ", fit unknown",
        None => "",
    };
    format!("{}{effect}{fit}", allocated.replace(' ', "&nbsp;"))
}

fn details(sheet: &Sheet<'_>, remedy: &Remedy) -> String {
    let code = |text: &str| format!("<pre tabindex=\"0\">{}</pre>\n", escape(text));
    let mut html = paragraph(Tone::Plain, &sheet.figures(&remedy.outcome));
    html += &paragraph(Tone::Plain, &sheet.small_print(remedy));
    for insertion in remedy.change.insertions() {
        html += &paragraph(Tone::Plain, &sheet.place(&insertion));
        html += &code(&indented(&insertion).join("\n"));
    }
    if let Some(command) = &remedy.command {
        html += &(paragraph(Tone::Plain, "Start it with:") + &code(command));
    }
    html
}

fn paragraph(tone: Tone, text: &str) -> String {
    let class = match tone {
        Tone::Good => " good",
        Tone::Bad => " bad",
        _ => "",
    };
    format!("<p class=\"reason{class}\">{}</p>\n", with_code(text))
}
