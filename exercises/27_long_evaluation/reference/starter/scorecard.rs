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

#[derive(Default)]
pub struct Scorecard {
    logits: Vec<Tensor>,
    targets: Vec<Tensor>,
}

impl Scorecard {
    pub fn add(&mut self, logits: &Tensor, targets: &Tensor) -> Result<()> {
        self.logits.push(logits.detach().reshape(&[INFER, VOCABULARY])?);
        self.targets.push(targets.reshape(&[INFER])?);
        Ok(())
    }

    /// Batches differ in length, so the scores are taken over all the tokens together.
    pub fn scores(&self) -> Result<Scores> {
        let logits = Tensor::cat(&self.logits, 0)?;
        let targets = Tensor::cat(&self.targets, 0)?;
        let right = count_right(&logits, &targets)?;
        let loss = logits.cross_entropy(&targets)?.item()?;
        Ok(Scores { accuracy: right as f32 / targets.numel() as f32, perplexity: loss.exp() })
    }
}
