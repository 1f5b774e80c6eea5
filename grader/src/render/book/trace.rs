//! A run's captures, as the book's `steps.js` plays them, and as still pictures.

use crate::course::Source;
use analysis::render::markup::escape;
use record::{Block, Capture, DeviceCapture, Link, Moment, Origin, Segment, format_bytes};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

/// A longer trace is thinned out evenly.
const MOST_FRAMES: usize = 400;
/// A segment is drawn in so many parts.
const PARTS: u64 = 1000;
/// Neighbours of one kind that are narrower than this are drawn as one.
const NARROW: u64 = 12;
const KINDS: [(&str, &str); 6] = [
    ("tensor", "a tensor that the program holds"),
    ("saved", "held by the graph alone"),
    ("gradient", "a gradient"),
    ("working", "in use by the running op"),
    ("workspace", "the workspace"),
    ("free", "free, in the cache"),
];

/// The captures of one program.
pub struct TracedProgram {
    pub name: String,
    pub source: Source,
    pub captures: Vec<Capture>,
}

/// Frames have much in common, so each text is stored once and named by its index.
#[derive(Default)]
struct Texts(Vec<String>);

impl Texts {
    fn index_of(&mut self, text: String) -> usize {
        self.0.iter().position(|known| *known == text).unwrap_or_else(|| {
            self.0.push(text);
            self.0.len() - 1
        })
    }
}

#[derive(Serialize)]
struct Frame {
    /// Allocated without the workspace, for the chart. All the rest are indices of texts.
    bytes: u64,
    event: usize,
    code: usize,
    counters: usize,
    segments: Vec<usize>,
    saved: Vec<usize>,
}

/// One block of HTML: the frames, and each program's peak for a reader with scripts off.
pub fn player(traced: &[TracedProgram]) -> String {
    let mut texts = Texts::default();
    let mut programs = Vec::new();
    let mut stills = String::new();
    for TracedProgram { name, source, captures } in traced {
        let height = |index: &usize| {
            let capture = &captures[*index];
            (capture.moment == Moment::OutOfMemory, capture.devices[0].counters.allocated)
        };
        let Some(peak) = (0..captures.len()).rev().max_by_key(height) else { continue };
        stills += &still(
            &format!("{name}, at its peak. {}", event(&captures[peak])),
            &captures[peak],
            largest(captures),
        );

        let stride = captures.len().div_ceil(MOST_FRAMES);
        let is_kept =
            |&at: &usize| at % stride == 0 || at == peak || captures[at].allocation.is_none();
        let kept = Vec::from_iter((0..captures.len()).filter(is_kept));
        let frames =
            Vec::from_iter(kept.iter().map(|&at| frame(&captures[at], source, &mut texts)));
        let peak = kept.iter().position(|&at| at == peak);
        programs.push(json!({ "name": name, "peak": peak, "frames": frames }));
    }
    // Neither the browser nor mdBook may take a program's text for its own markup.
    let trace = json!({ "programs": programs, "texts": texts.0 }).to_string();
    let trace = trace.replace('<', "\\u003c").replace("{{#", "{{\\u0023");
    format!(
        "<div class=\"steps\">\n<div class=\"stills\">{stills}</div>\n{}\n<script type=\"application/json\">{trace}</script>\n</div>\n",
        legend(&KINDS)
    )
}

/// The segments after each step, under these captions.
pub fn strip(captures: &[Capture], captions: &str) -> String {
    let after_steps = captures.iter().filter(|capture| capture.allocation.is_none());
    let stills = captions
        .lines()
        .zip(after_steps)
        .map(|(caption, capture)| still(caption, capture, largest(captures)));
    let legend = legend(&[("tensor", "in use"), KINDS[5]]);
    format!("<div class=\"strip\">{}{legend}</div>\n", String::from_iter(stills))
}

fn frame(capture: &Capture, source: &Source, texts: &mut Texts) -> Frame {
    let device = &capture.devices[0];
    let code = capture.allocation.as_ref().map(|request| code_around(&request.origin, source));
    let segment = |segment: &Segment| {
        let runs = runs_of(segment).into_iter().map(|(kind, parts)| format!("{kind} {parts}"));
        format!(
            "{},{},{}",
            segment.size,
            format_bytes(segment.size),
            Vec::from_iter(runs).join(",")
        )
    };
    // While the workspace is being taken, it is allocated and not yet counted as one.
    let is_taking_it = capture.allocation.as_ref().is_some_and(|it| it.origin.op == "workspace");
    let has_got_it = is_taking_it && capture.moment != Moment::OutOfMemory;
    let workspace = if has_got_it { capture.bytes_wanted() } else { device.counters.workspace };
    Frame {
        bytes: device.counters.allocated - workspace,
        event: texts.index_of(event(capture)),
        code: texts.index_of(code.unwrap_or_default()),
        counters: texts.index_of(counters(device)),
        segments: device.segments.iter().map(|it| texts.index_of(segment(it))).collect(),
        saved: saved(device).into_iter().map(|row| texts.index_of(row)).collect(),
    }
}

fn event(capture: &Capture) -> String {
    let Some(request) = &capture.allocation else {
        return match capture.steps {
            Some(before) => format!("Step {} is over.", before + 1),
            None => "The first step is about to begin.".to_owned(),
        };
    };
    let verb = if capture.moment == Moment::OutOfMemory { "is refused" } else { "takes" };
    format!("{} {verb} {}.", op_at(&request.origin), format_bytes(capture.bytes_wanted()))
}

fn op_at(Origin { op, file, line }: &Origin) -> String {
    format!("{op} at {}:{line}", file.rsplit('/').next().unwrap_or(file))
}

fn counters(device: &DeviceCapture) -> String {
    let record::Counters { allocated, reserved, .. } = device.counters;
    format!("{} allocated, {} reserved", format_bytes(allocated), format_bytes(reserved))
}

/// Five lines, with the origin's in the middle.
fn code_around(Origin { file, line, .. }: &Origin, source: &Source) -> String {
    let text = source.text(file.split_once('/').map_or(file, |(_, name)| name));
    let lines = Vec::from_iter(["", ""].into_iter().chain(text.lines()).chain(["", ""]));
    let first = (*line as usize).saturating_sub(1);
    let around = lines.get(first..first + 5).unwrap_or_default();
    let written = around.iter().filter(|line| !line.is_empty());
    let indent = written.map(|line| line.len() - line.trim_start_matches(' ').len()).min();
    let trimmed = around.iter().map(|line| line.get(indent.unwrap_or(0)..).unwrap_or_default());
    Vec::from_iter(trimmed).join("\n")
}

/// What only the graph keeps, with the most first.
fn saved(device: &DeviceCapture) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    for block in device.blocks() {
        if let Link::Saved { by, slot, .. } = &block.link {
            *counts.entry((by, slot, block.requested)).or_default() += 1;
        }
    }
    let mut rows = Vec::from_iter(counts);
    rows.sort_by_key(|((_, _, size), count)| std::cmp::Reverse(size * count));
    let row = |((by, slot, size), count): ((&Origin, &String, u64), u64)| {
        format!("{count} × {}: the {slot} of {}", format_bytes(size), op_at(by))
    };
    rows.into_iter().map(row).collect()
}

fn kind_of(block: &Block) -> &'static str {
    match block.link {
        _ if block.origin.is_none() => "free",
        Link::Buffer { .. } => "tensor",
        Link::Saved { .. } | Link::Leaf => "saved",
        Link::Gradient => "gradient",
        Link::Workspace => "workspace",
        Link::None => "working",
    }
}

/// The kind and the width of each block, or of each run of narrow ones.
fn runs_of(segment: &Segment) -> Vec<(&'static str, u64)> {
    let width = |bytes: u64| (bytes * PARTS).div_ceil(segment.size);
    let go_together = |a: &Block, b: &Block| {
        kind_of(a) == kind_of(b) && width(a.size) < NARROW && width(b.size) < NARROW
    };
    let run = |run: &[Block]| (kind_of(&run[0]), width(run.iter().map(|block| block.size).sum()));
    segment.blocks.chunk_by(go_together).map(run).collect()
}

/// The bytes of the largest segment, which sets the scale of them all.
fn largest(captures: &[Capture]) -> u64 {
    let segments = captures.iter().flat_map(|capture| &capture.devices[0].segments);
    segments.map(|segment| segment.size).max().unwrap_or(1)
}

fn still(caption: &str, capture: &Capture, largest: u64) -> String {
    let device = &capture.devices[0];
    let bar = |segment: &Segment| {
        let block = |(kind, parts)| format!("<i class=\"{kind}\" style=\"flex:{parts}\"></i>");
        format!(
            "<div class=\"segment\" style=\"--bytes:{}\"><div>{}</div>{}</div>",
            segment.size,
            String::from_iter(runs_of(segment).into_iter().map(block)),
            format_bytes(segment.size)
        )
    };
    format!(
        "<p>{} <span class=\"counters\">{}</span></p><div class=\"segments\" style=\"--largest:{largest}\">{}</div>",
        escape(caption),
        counters(device),
        String::from_iter(device.segments.iter().map(bar))
    )
}

fn legend(kinds: &[(&str, &str)]) -> String {
    let item = |(kind, meaning): &(_, _)| format!("<span><i class=\"{kind}\"></i>{meaning}</span>");
    format!("<p class=\"legend\">{}</p>", String::from_iter(kinds.iter().map(item)))
}
