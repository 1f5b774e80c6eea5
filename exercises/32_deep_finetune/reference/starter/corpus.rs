//! Stands in for real text: each common word is mostly followed by one other.

use crate::model::VOCABULARY;
use kindling::{Generator, Result, Tensor};

const COMMON_WORDS: usize = 48;

/// Each is `[rows, length]`. A target is the word after its input.
pub struct Batch {
    pub inputs: Tensor,
    pub targets: Tensor,
}

pub struct Corpus {
    rng: Generator,
    successor: Vec<usize>,
}

impl Corpus {
    pub fn new(rng: Generator) -> Self {
        Self { successor: rng.permutation(COMMON_WORDS), rng }
    }

    pub fn batch(&self, rows: usize, length: usize) -> Result<Batch> {
        let (mut inputs, mut targets) = (Vec::new(), Vec::new());
        let mut word = 0;
        for _ in 0..rows * length {
            inputs.push(word as i64);
            let any = self.rng.below(VOCABULARY);
            word = if any.is_multiple_of(5) { any } else { self.successor[word % COMMON_WORDS] };
            targets.push(word as i64);
        }
        let upload = |words| Tensor::from_indices(words, &[rows, length], self.rng.device());
        Ok(Batch { inputs: upload(&inputs)?, targets: upload(&targets)? })
    }
}
