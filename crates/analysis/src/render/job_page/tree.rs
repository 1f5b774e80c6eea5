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
const MOST_ROWS: usize = 12;

struct Node {
    /// HTML.
    label: String,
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
    for (index, (kind, node)) in nodes.iter().enumerate() {
        draw(&mut html, node, colour(*kind), peak.bytes, index == 0);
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
    let label = escape(kind.name());
    if matches!(kind, Kind::Workspace | Kind::Rounding) {
        return Node::leaf(label, holdings.iter().map(|it| it.bytes).sum());
    }
    let of_a_variable = |(path, lines): (&str, Vec<&Holding>)| {
        let name = if path.is_empty() { "no variable" } else { path };
        let set_at = lines.iter().find_map(|it| it.set_at.as_ref()).map(quote).unwrap_or_default();
        Node::of(escape(name) + &set_at, lines.into_iter().map(of_a_line).collect())
    };
    Node::of(
        label,
        grouped(holdings, |it| it.path.as_str()).into_iter().map(of_a_variable).collect(),
    )
}

fn of_a_line(holding: &Holding) -> Node {
    let code = holding.source.code.as_deref().map(|it| format!("<code>{}</code>", escape(it)));
    let label = escape(&holding.what_the_op_did()) + &code.unwrap_or_default();
    let tensors = holding.shapes.iter().map(|(shape, bytes)| Node::leaf(escape(shape), *bytes));
    Node { children: folded(tensors.collect()), ..Node::leaf(label, holding.bytes) }
}

fn quote(source: &Source) -> String {
    let code = source.code.as_deref().unwrap_or_default();
    format!("<code>{}  {}</code>", escape(&source.place()), escape(code))
}

impl Node {
    fn leaf(label: String, bytes: u64) -> Self {
        Self { label, bytes, children: Vec::new() }
    }

    fn of(label: String, children: Vec<Self>) -> Self {
        Self { label, bytes: children.iter().map(|it| it.bytes).sum(), children: folded(children) }
    }
}

/// The largest first, and the smallest under one row.
fn folded(mut nodes: Vec<Node>) -> Vec<Node> {
    nodes.sort_by_key(|it| Reverse(it.bytes));
    if nodes.len() > MOST_ROWS + 1 {
        let children = nodes.split_off(MOST_ROWS);
        let bytes = children.iter().map(|it| it.bytes).sum();
        nodes.push(Node { label: format!("{} smaller ones", children.len()), bytes, children });
    }
    nodes
}

/// The way to the largest line is open at first, since that is where most readers would go.
fn draw(html: &mut String, node: &Node, colour: &str, peak: u64, is_the_largest: bool) {
    let Node { label, bytes, children } = node;
    let row = format!(
        "<span class=\"figure\">{}</span> <span class=\"name\">{label}</span>\
         <span class=\"bar {colour}\" style=\"width:{:.2}%\"></span>",
        format_bytes(*bytes),
        100.0 * *bytes as f64 / peak.max(1) as f64
    );
    if children.is_empty() {
        *html += &format!("<div class=\"row\" data-bytes=\"{bytes}\">{row}</div>\n");
        return;
    }
    let has_more_levels = children.iter().any(|it| !it.children.is_empty());
    let open = if is_the_largest && has_more_levels { " open" } else { "" };
    *html +=
        &format!("<details data-bytes=\"{bytes}\"{open}><summary class=\"row\">{row}</summary>\n");
    for (index, child) in children.iter().enumerate() {
        draw(html, child, colour, peak, is_the_largest && index == 0);
    }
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
