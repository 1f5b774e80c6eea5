//! Stands in for real text: each passage counts through the vocabulary, in strides of its own.

use crate::model::{CONTEXT, VOCABULARY};
use kindling::{Device, Generator, Result, Tensor};

/// `[rows, CONTEXT + 1]` tokens, on the host.
pub fn passages(rows: usize, data: &Generator) -> Result<Tensor> {
    let mut tokens = Vec::new();
    for _ in 0..rows {
        let (start, stride) = (data.below(VOCABULARY), 1 + data.below(3));
        tokens.extend((0..=CONTEXT).map(|place| ((start + place * stride) % VOCABULARY) as i64));
    }
    Tensor::from_indices(&tokens, &[rows, CONTEXT + 1], &Device::host())
}
