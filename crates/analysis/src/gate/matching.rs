//! Finds each holder of one run in another, whose code has been edited.
//!
//! Line numbers and file names change with any edit, so a holder is known by its op, its variable
//! and the words of its line. The strictest rule pairs what it can, and leaves the rest to the next.

use crate::why::{Holding, Kind, Source};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// One holder in both runs. A side is empty if it is new or gone, and has several if its line was cut up.
#[derive(Default)]
pub struct Match<'a> {
    pub before: Vec<&'a Holding>,
    pub after: Vec<&'a Holding>,
}

/// A holding, with what is compared worked out once.
struct Row<'a> {
    holding: &'a Holding,
    path: String,
    words: Vec<&'a str>,
}

type Rule = fn(&Row<'_>, &Row<'_>) -> bool;

const SAME_LINE: [Rule; 4] = [
    // Where a line is there twice, this sets aside the one that has not changed.
    |a, b| a.has_op_of(b) && a.has_text_of(b) && a.path == b.path && a.has_tensors_of(b),
    |a, b| a.has_op_of(b) && a.has_text_of(b) && a.path == b.path,
    // The variable was renamed, or another reaches the tensors first.
    |a, b| a.has_op_of(b) && a.has_text_of(b) && a.has_tensors_of(b),
    |a, b| a.has_op_of(b) && a.has_text_of(b),
];
const EDITED_LINE: Rule = |a, b| a.has_op_of(b) && a.is_like(b);
const REWRITTEN_LINE: [Rule; 5] = [
    |a, b| a.has_op_of(b) && a.path == b.path && a.has_tensors_of(b),
    |a, b| a.has_op_of(b) && a.path == b.path,
    // The op itself was edited, as from `zeros` to `ones`.
    |a, b| a.path == b.path && a.holding.saved == b.holding.saved && a.is_like(b),
    // An activation is listed under its own name if it has one, and otherwise under the op that saved it.
    |a, b| a.is(Kind::SavedActivations) && b.is(Kind::SavedActivations) && a.has_tensors_of(b),
    // A model's state has one path, whichever line has made it.
    |a, b| a.is_model_state() && a.holding.kind == b.holding.kind && a.path == b.path,
];

/// Every holding of either run is in exactly one match.
pub fn matches<'a>(before: &'a [Holding], after: &'a [Holding]) -> Vec<Match<'a>> {
    let mut left = [before, after].map(|all| Vec::from_iter(all.iter().map(Row::of)));
    let mut matches = Vec::new();
    let as_a_match =
        |[a, b]: &[Row<'a>; 2]| Match { before: vec![a.holding], after: vec![b.holding] };
    for rule in SAME_LINE {
        matches.extend(take_pairs(&mut left, rule).iter().map(as_a_match));
    }
    for pair in take_pairs(&mut left, EDITED_LINE) {
        let mut found = as_a_match(&pair);
        take_pieces(&mut left[1], &pair[0], &mut found.after);
        if found.after.len() == 1 {
            take_pieces(&mut left[0], &pair[1], &mut found.before);
        }
        matches.push(found);
    }
    for rule in REWRITTEN_LINE {
        matches.extend(take_pairs(&mut left, rule).iter().map(as_a_match));
    }
    let [gone, new] = left;
    matches.extend(gone.iter().map(|it| Match { before: vec![it.holding], after: Vec::new() }));
    matches.extend(new.iter().map(|it| Match { before: Vec::new(), after: vec![it.holding] }));
    matches
}

/// Takes out the pairs that the rule allows, the likeliest first.
fn take_pairs<'a>(left: &mut [Vec<Row<'a>>; 2], rule: Rule) -> Vec<[Row<'a>; 2]> {
    let mut candidates = Vec::new();
    for (i, a) in left[0].iter().enumerate() {
        for (j, b) in left[1].iter().enumerate().filter(|(_, b)| rule(a, b)) {
            let (one, other) = (&a.holding.source, &b.holding.source);
            let distance = one.line.zip(other.line).map(|(one, other)| one.abs_diff(other));
            let likeness = (a.path == b.path, a.percent_alike(b), a.has_tensors_of(b));
            candidates.push((Reverse(likeness), one.file != other.file, distance, i, j));
        }
    }
    candidates.sort_unstable();

    let [mut before, mut after] =
        std::mem::take(left).map(|rows| Vec::from_iter(rows.into_iter().map(Some)));
    let mut pairs = Vec::new();
    for (.., i, j) in candidates {
        if before[i].is_some() && after[j].is_some() {
            pairs.extend(before[i].take().zip(after[j].take()).map(<[_; 2]>::from));
        }
    }
    *left = [before, after].map(|rows| Vec::from_iter(rows.into_iter().flatten()));
    pairs
}

/// A formatter cuts a long line into several, each with some of its tensors, and so may a person.
/// Where the words differ, a row is a piece only if the `whole` still lacks bytes, so that a new line stands out.
fn take_pieces<'a>(left: &mut Vec<Row<'a>>, whole: &Row<'a>, pieces: &mut Vec<&'a Holding>) {
    left.retain(|row| {
        let (found, wanted) = (pieces.iter().map(|it| it.bytes).sum::<u64>(), whole.holding.bytes);
        let fills_a_gap = (found + row.holding.bytes).abs_diff(wanted) < found.abs_diff(wanted);
        let is_a_piece = EDITED_LINE(whole, row) && (fills_a_gap || row.is_cut_from(whole));
        pieces.extend(is_a_piece.then_some(row.holding));
        !is_a_piece
    });
}

impl<'a> Row<'a> {
    fn of(holding: &'a Holding) -> Self {
        Self { holding, path: without_places(&holding.path), words: words(&holding.source) }
    }

    fn is(&self, kind: Kind) -> bool {
        self.holding.kind == kind
    }

    fn is_model_state(&self) -> bool {
        self.is(Kind::Parameters) || self.is(Kind::Gradients) || self.is(Kind::OptimizerState)
    }

    fn has_op_of(&self, other: &Self) -> bool {
        let (a, b) = (self.holding, other.holding);
        // The workspace and the rounding have no op.
        a.source.op == b.source.op
            && a.saved == b.saved
            && (!a.source.op.is_empty() || a.kind == b.kind)
    }

    fn has_text_of(&self, other: &Self) -> bool {
        !self.words.is_empty() && self.words == other.words
    }

    fn has_tensors_of(&self, other: &Self) -> bool {
        let (a, b) = (self.holding, other.holding);
        a.bytes == b.bytes
            && (a.tensors == b.tensors || a.tensors.is_empty() || b.tensors.is_empty())
    }

    fn is_like(&self, other: &Self) -> bool {
        are_alike(&self.words, &other.words)
    }

    fn is_cut_from(&self, whole: &Self) -> bool {
        !self.words.is_empty() && whole.words.windows(self.words.len()).any(|it| it == self.words)
    }

    fn percent_alike(&self, other: &Self) -> usize {
        let (shared, [a, b]) = shared_words(&self.words, &other.words);
        200 * shared / (a + b).max(1)
    }
}

/// Whether two ops are the same one, as far as can be told.
pub fn is_the_same_op(a: &Source, b: &Source) -> bool {
    a.op == b.op && (a.code.is_none() || b.code.is_none() || are_alike(&words(a), &words(b)))
}

/// Whether the shorter line has over half of its words in the other.
fn are_alike(a: &[&str], b: &[&str]) -> bool {
    let (shared, [a, b]) = shared_words(a, b);
    2 * shared > a.min(b)
}

/// How many different words both have, and how many each has.
fn shared_words(a: &[&str], b: &[&str]) -> (usize, [usize; 2]) {
    let (a, b) = (BTreeSet::from_iter(a), BTreeSet::from_iter(b));
    (a.intersection(&b).count(), [a.len(), b.len()])
}

/// The names and numbers on a line. Spaces, quotes, commas and comments are a formatter's business.
pub fn words(source: &Source) -> Vec<&str> {
    let code = source.code.as_deref().unwrap_or_default();
    words_in(code.split(" #").next().unwrap_or(code))
}

pub fn words_in(text: &str) -> Vec<&str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty()).collect()
}

/// `Out[2] (in cell 3)` is `Out[3] (in cell 4)` once a cell is put above it. An index, as in `layers[3]`, stays.
fn without_places(path: &str) -> String {
    let mut kept = String::new();
    for letter in path.chars() {
        let is_in_a_place = [".py:", "line ", "cell ", "Out["].iter().any(|it| kept.ends_with(it));
        if !(is_in_a_place && letter.is_ascii_digit()) {
            kept.push(letter);
        }
    }
    kept
}
