//! The test set's accuracy and perplexity.

use crate::model::VOCABULARY;
use kindling::{INFER, Result, Tensor};

pub struct Scores {
    pub accuracy: f32,
    pub perplexity: f32,
}

/// How many of `[tokens, vocabulary]` logits are highest at their target.
fn count_right(logits: &Tensor, targets: &Tensor) -> Result<usize> {
    let guesses = logits.argmax(1, false)?.to_indices()?;
    Ok(guesses.iter().zip(targets.to_indices()?).filter(|(guess, word)| *guess == word).count())
}

/// Sums over tokens, so that a long batch counts for more than a short one.
#[derive(Default)]
pub struct Scorecard {
    tokens: usize,
    right: usize,
    loss: f32,
}

impl Scorecard {
    pub fn add(&mut self, logits: &Tensor, targets: &Tensor) -> Result<()> {
        let logits = logits.reshape(&[INFER, VOCABULARY])?;
        let targets = targets.reshape(&[INFER])?;
        self.tokens += targets.numel();
        self.right += count_right(&logits, &targets)?;
        self.loss += logits.cross_entropy(&targets)?.item()? * targets.numel() as f32;
        Ok(())
    }

    pub fn scores(&self) -> Result<Scores> {
        let tokens = self.tokens as f32;
        Ok(Scores { accuracy: self.right as f32 / tokens, perplexity: (self.loss / tokens).exp() })
    }
}
