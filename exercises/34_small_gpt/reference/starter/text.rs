//! The first two chapters of Mark Twain's *The Adventures of Tom Sawyer* (1876), which is in the
//! public domain. A token is a printable ASCII character.

use crate::model::CONTEXT;
use kindling::{Generator, Result, Tensor};

const BOOK: &str = include_str!("tom_sawyer.txt");

pub fn encode(text: &str) -> Vec<i64> {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    line.bytes().map(|byte| i64::from(byte - b' ')).collect()
}

pub fn decode(tokens: &[i64]) -> String {
    tokens.iter().map(|&token| char::from(token as u8 + b' ')).collect()
}

/// The part to train on, and the last fifth, which is held out.
pub fn read() -> (Vec<i64>, Vec<i64>) {
    let mut tokens = encode(BOOK);
    let held_out = tokens.split_off(tokens.len() * 4 / 5);
    (tokens, held_out)
}

/// `[rows, context + 1]`: passages from anywhere in `tokens`.
pub fn passages(tokens: &[i64], rows: usize, rng: &Generator) -> Result<Tensor> {
    let mut chosen = Vec::new();
    for _ in 0..rows {
        let start = rng.below(tokens.len() - CONTEXT);
        chosen.extend(&tokens[start..=start + CONTEXT]);
    }
    Tensor::from_indices(&chosen, &[rows, CONTEXT + 1], rng.device())
}
