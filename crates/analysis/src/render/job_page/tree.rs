//! The holders at the peak, as bars that open level by level: kind, variable, line and tensors.
//!
//! `<details>` opens with no script, and from the keyboard. Every bar is on the scale of the whole peak.

use crate::render::markup::escape;
use crate::render::why::job::Report;
use crate::why::{Holding, Kind, Source};
use record::format_bytes;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The rest of a level is folded into one more row.
const MOST_ROWS: usize = 10;

struct Node {
    label: String,
    code: Option<String>,
    bytes: u64,
    children: Vec<Node>,
}

pub fn section(report: &Report<'_>) -> String {
    let diagnosis = report.diagnosis;
    let moments = [
        (diagnosis.needed(), "at the peak, given the room"),
        (diagnosis.peak.as_ref(), "at the peak"),
        (diagnosis.oom(), "when it ran out"),
        // All that a snapshot with no history has.
        (diagnosis.segments.as_ref().filter(|_| diagnosis.script.is_none()), "at the end"),
    ];
    let Some((moment, when)) = moments.iter().find_map(|(it, when)| Some(((*it)?, when))) else {
        return String::new();
    };
    let mut peak = diagnosis.peak_at(moment);
    peak.holders.iter_mut().for_each(|holding| holding.read_code(report.code));
    let all = Vec::from_iter(&peak.holders);
    let (counter, nodes) = match diagnosis.script {
        Some(_) => {
            let kinds = grouped(&all, |it| it.kind).into_iter();
            (
                "allocated",
                Vec::from_iter(kinds.map(|(kind, group)| (kind, of_a_kind(kind, &group)))),
            )
        }
        // A snapshot knows neither kinds nor variables.
        None => {
            let lines = folded(all.iter().map(|it| of_a_line(it)).collect());
            ("requested", Vec::from_iter(lines.into_iter().map(|it| (Kind::Rest, it))))
        }
    };

    let during = peak.during.map(|it| format!(", in {}", escape(&it.op_and_place())));
    let mut html = format!(
        "<h2>The holders {when}</h2>\n<p>{} is {counter}{}. Open a row to see its parts, which add up to it.</p>\n\
         <div class=\"tree\" data-bytes=\"{}\">\n",
        format_bytes(peak.bytes),
        during.unwrap_or_default(),
        peak.bytes
    );
    for (kind, node) in &nodes {
        draw(&mut html, node, colour(*kind), peak.bytes);
    }
    html + "</div>\n"
}

/// The largest group first.
fn grouped<'a, K: Ord>(
    all: &[&'a Holding],
    key: impl Fn(&'a Holding) -> K,
) -> Vec<(K, Vec<&'a Holding>)> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for &holding in all {
        groups.entry(key(holding)).or_default().push(holding);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, group)| Reverse(group.iter().map(|it| it.bytes).sum::<u64>()));
    groups
}

fn of_a_kind(kind: Kind, holdings: &[&Holding]) -> Node {
    if matches!(kind, Kind::Workspace | Kind::Rounding) {
        return Node::leaf(kind.name(), holdings.iter().map(|it| it.bytes).sum());
    }
    let variables = grouped(holdings, |it| it.path.as_str());
    let variables = variables.iter().map(|(path, lines)| of_a_variable(path, lines));
    Node::of(kind.name(), folded(variables.collect()))
}

fn of_a_variable(path: &str, lines: &[&Holding]) -> Node {
    let quote = |it: &Source| Some(format!("{}  {}", it.place(), it.code.as_ref()?));
    let code = lines.iter().find_map(|it| quote(it.set_at.as_ref()?));
    let name = if path.is_empty() { "no variable" } else { path };
    Node { code, ..Node::of(name, folded(lines.iter().map(|it| of_a_line(it)).collect())) }
}

fn of_a_line(holding: &Holding) -> Node {
    let tensors = holding.shapes.iter().map(|(shape, bytes)| Node::leaf(shape, *bytes));
    Node {
        code: holding.source.code.clone(),
        children: folded(tensors.collect()),
        ..Node::leaf(&holding.what_the_op_did(), holding.bytes)
    }
}

impl Node {
    fn leaf(label: &str, bytes: u64) -> Self {
        Self { label: label.to_owned(), code: None, bytes, children: Vec::new() }
    }

    fn of(label: &str, children: Vec<Self>) -> Self {
        let bytes = children.iter().map(|it| it.bytes).sum();
        Self { children, ..Self::leaf(label, bytes) }
    }
}

/// The largest first, and the smallest under one row.
fn folded(mut nodes: Vec<Node>) -> Vec<Node> {
    nodes.sort_by_key(|it| Reverse(it.bytes));
    if nodes.len() > MOST_ROWS + 1 {
        let rest = nodes.split_off(MOST_ROWS);
        nodes.push(Node::of(&format!("{} smaller ones", rest.len()), rest));
    }
    nodes
}

fn draw(html: &mut String, node: &Node, colour: &str, peak: u64) {
    let Node { label, code, bytes, children } = node;
    let code = code.as_ref().map(|it| format!("<code>{}</code>", escape(it)));
    let row = format!(
        "<span class=\"figure\">{}</span> <span class=\"name\">{}</span> {}\
         <span class=\"bar {colour}\" style=\"width:{:.2}%\"></span>",
        format_bytes(*bytes),
        escape(label),
        code.unwrap_or_default(),
        100.0 * *bytes as f64 / peak.max(1) as f64
    );
    if children.is_empty() {
        *html += &format!("<div class=\"row\" data-bytes=\"{bytes}\">{row}</div>\n");
        return;
    }
    *html += &format!("<details data-bytes=\"{bytes}\"><summary class=\"row\">{row}</summary>\n");
    children.iter().for_each(|child| draw(html, child, colour, peak));
    *html += "</details>\n";
}

/// A class of the style sheet.
fn colour(kind: Kind) -> &'static str {
    match kind {
        Kind::Parameters => "parameters",
        Kind::Gradients => "gradients",
        Kind::OptimizerState => "state",
        Kind::SavedActivations => "activations",
        Kind::Rest => "tensors",
        Kind::Workspace | Kind::Rounding => "overhead",
    }
}
