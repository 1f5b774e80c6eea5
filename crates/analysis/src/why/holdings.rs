//! The memory of one moment as a flat table, which can be stored, compared and drawn.

use super::{Explanation, Kind};
use record::cell::{self, file_and_line};
use record::{Block, Link, Origin, Root, format_bytes};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Gives the code on a line of one of the user's files.
pub type Code<'a> = &'a dyn Fn(&str, u32) -> Option<String>;

const WORKING_MEMORY: &str = "working memory";

/// The tensors that one variable keeps in one way, from one op on one line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holding {
    pub bytes: u64,
    pub kind: Kind,
    /// As in `meter.history[*]`. A snapshot knows no variables.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// What the op has saved them as, such as `input`. `None` if the op made them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<String>,
    #[serde(flatten)]
    pub source: Source,
    /// In brief, as in `8 × float32 [64, 512]`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tensors: String,
    /// A line that stores to the variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_at: Option<Source>,
    /// All of `tensors`, each with its bytes.
    #[serde(skip)]
    pub shapes: Vec<(String, u64)>,
}

/// An op, and the user's line that called it. Any part may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// For a notebook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub op: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

impl Source {
    pub fn of(origin: &Origin) -> Self {
        Self { op: origin.op.clone(), ..Self::at(&origin.file, origin.line) }
    }

    fn at(file: &str, line: u32) -> Self {
        let (file, cell) = cell::split(file).map_or((file, None), |(it, cell)| (it, Some(cell)));
        let line = (!file.is_empty()).then_some(line);
        Self { file: file.to_owned(), cell, line, ..Self::default() }
    }

    /// As the probe names it.
    fn file_with_cell(&self) -> String {
        self.cell.map_or(self.file.clone(), |cell| format!("{} cell {cell}", self.file))
    }

    pub fn read_code(&mut self, code: Code<'_>) {
        self.code = self.line.and_then(|line| code(&self.file_with_cell(), line));
    }

    /// `train.py:41`, or the file alone.
    pub fn place(&self) -> String {
        self.line.map_or(self.file.clone(), |line| file_and_line(&self.file_with_cell(), line))
    }

    /// `Linear at train.py:41`
    pub fn op_and_place(&self) -> String {
        match self.file.as_str() {
            "" => self.op.clone(),
            _ => format!("{} at {}", self.op, self.place()),
        }
    }
}

impl Holding {
    /// For bytes that are no tensor's.
    pub fn overhead(kind: Kind, bytes: u64) -> Self {
        Self { kind, bytes, ..Self::default() }
    }

    pub fn read_code(&mut self, code: Code<'_>) {
        self.source.read_code(code);
        self.set_at.iter_mut().for_each(|source| source.read_code(code));
    }

    /// How the op comes into it: `Linear at train.py:41 saved its input`.
    pub fn what_the_op_did(&self) -> String {
        let op = self.source.op_and_place();
        match &self.saved {
            Some(slot) if slot.starts_with("leaf") => format!("a {slot}, from {op}"),
            Some(slot) if slot.starts_with("ctx.") => format!("{op} keeps {slot}"),
            Some(slot) => format!("{op} saved its {slot}"),
            None => format!("made by {op}"),
        }
    }

    /// From the variable to the memory, as `why` has it.
    pub fn description(&self) -> String {
        let path = &self.path;
        match self.kind {
            Kind::Workspace | Kind::Rounding => self.kind.name().to_owned(),
            _ if path.is_empty() => self.what_the_op_did(),
            _ if self.saved.is_some() => format!("{path} → grad_fn → {}", self.what_the_op_did()),
            Kind::Parameters | Kind::Gradients | Kind::OptimizerState => path.clone(),
            _ if self.source.op.is_empty() => path.clone(),
            _ => format!("{path}, from {}", self.source.op_and_place()),
        }
    }
}

/// What the blocks of one holding have in common. Its order is that of the table, which so stays
/// the same when sizes change and lines shift.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: Kind,
    path: String,
    source: Source,
    saved: Option<String>,
}

/// They add up to the requested bytes. The code of their lines is not yet read.
pub fn holdings(explanation: &Explanation) -> Vec<Holding> {
    let (capture, device) = (&explanation.capture, explanation.on_device());
    let mut groups = BTreeMap::<Key, Vec<&Block>>::new();
    for block in device.blocks() {
        if let Some(key) = key_of(block, &capture.roots) {
            groups.entry(key).or_default().push(block);
        }
    }
    let all = groups.into_iter().map(|(key, blocks)| holding(key, &blocks, &capture.roots));
    let mut all = Vec::from_iter(all.filter(|it| it.bytes > 0));

    // The op that made a peak has already freed its scratch when the probe looks.
    let seen = all.iter().map(|it| it.bytes).sum();
    if let scratch @ 1.. = device.counters.requested.saturating_sub(seen) {
        let running = capture.allocation.as_ref().map(|it| Source::of(&it.origin));
        let (path, source) = (WORKING_MEMORY.to_owned(), running.unwrap_or_default());
        match all.iter_mut().find(|it| it.path == path && it.source == source) {
            Some(working) => {
                working.bytes += scratch;
                working.shapes.push(("scratch".to_owned(), scratch));
            }
            None => all.push(Holding { bytes: scratch, path, source, ..Holding::default() }),
        }
    }
    all
}

/// `None` for a free block.
fn key_of(block: &Block, roots: &[Root]) -> Option<Key> {
    let (kind, made_by) = (Kind::of(block, roots), Source::of(block.origin.as_ref()?));
    let variable = block.root.and_then(|root| roots.get(root)?.variable.as_ref());
    let path = variable.map(|it| it.path.clone()).unwrap_or_default();
    let (path, source, saved) = match &block.link {
        Link::Workspace => (String::new(), Source::default(), None),
        Link::None => (WORKING_MEMORY.to_owned(), made_by, None),
        Link::Buffer { .. } => (path, made_by, None),
        Link::Gradient => (format!("{path} → grad"), made_by, None),
        Link::Leaf => (format!("{path} → grad_fn → leaves"), made_by, None),
        Link::Saved { by, slot, .. } => (path, Source::of(by), Some(slot.clone())),
    };
    Some(Key { kind, path, source, saved })
}

fn holding(Key { kind, path, source, saved }: Key, blocks: &[&Block], roots: &[Root]) -> Holding {
    let bytes = blocks.iter().map(|block| block.requested).sum();
    if kind == Kind::Workspace {
        return Holding::overhead(kind, bytes);
    }
    let mut by_shape = BTreeMap::<String, (usize, u64)>::new();
    for Block { shape, requested, .. } in blocks {
        let shape = shape.as_ref().map_or_else(|| format_bytes(*requested), ToString::to_string);
        let (count, bytes) = by_shape.entry(shape).or_default();
        (*count, *bytes) = (*count + 1, *bytes + requested);
    }
    let shapes = by_shape.into_iter().map(|(shape, (n, bytes))| (format!("{n} × {shape}"), bytes));
    let mut shapes = Vec::from_iter(shapes);
    shapes.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let tensors = match blocks.len() {
        _ if shapes.len() == 1 => shapes[0].0.clone(),
        all => format!("{all} tensors, among them {}", shapes[0].0),
    };
    let store = |block: &&Block| roots.get(block.root?)?.variable.as_ref()?.set_at.first();
    let set_at = blocks.iter().find_map(store).map(|it| Source::at(&it.file, it.line));
    Holding { bytes, kind, path, saved, source, tensors, set_at, shapes }
}
