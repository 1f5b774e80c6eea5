//! Trains a small language model, and follows how its guess for one prompt settles.

use kindling::nn::{Embedding, LayerNorm, Linear, Module, Parts};
use kindling::optim::Optimizer;
use kindling::{Generator, INFER, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const WORDS: usize = 256;
const WIDTH: usize = 16;
const LENGTH: usize = 16;
const BATCH: usize = 32;
const STEPS: usize = 20;

fn main() -> ExitCode {
    lab::run(train)
}

/// One attention layer, from `[sentences, length]` words to `[sentences * length, words]` scores.
struct LanguageModel {
    words: Embedding,
    query: Linear,
    key: Linear,
    value: Linear,
    norm: LayerNorm,
    head: Linear,
    /// Stops a word from attending to those after it.
    mask: Tensor,
}

impl LanguageModel {
    fn new(rng: &Generator) -> Result<Self> {
        let square = || Linear::new(WIDTH, WIDTH, rng).map(Linear::without_bias);
        let hide = |cell| if cell % LENGTH > cell / LENGTH { -1e4 } else { 0.0 };
        let mask: Vec<_> = (0..LENGTH * LENGTH).map(hide).collect();
        Ok(Self {
            words: Embedding::new(WORDS, WIDTH, rng)?,
            query: square()?,
            key: square()?,
            value: square()?,
            norm: LayerNorm::new(WIDTH, rng.device())?,
            head: Linear::new(WIDTH, WORDS, rng)?,
            mask: Tensor::from_slice(&mask, &[LENGTH, LENGTH], rng.device())?,
        })
    }
}

impl Module for LanguageModel {
    fn forward(&self, sentences: &Tensor) -> Result<Tensor> {
        let x = self.words.forward(sentences)?;
        let affinity = self.query.forward(&x)?.matmul(&self.key.forward(&x)?.transpose(1, 2)?)?;
        let attention = affinity.scale((WIDTH as f32).powf(-0.5))?.add(&self.mask)?.softmax(2)?;
        let mixed = x.add(&attention.matmul(&self.value.forward(&x)?)?)?;
        self.head.forward(&self.norm.forward(&mixed.reshape(&[INFER, WIDTH])?)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("words", &self.words)
            .child("query", &self.query)
            .child("key", &self.key)
            .child("value", &self.value)
            .child("norm", &self.norm)
            .child("head", &self.head)
            .buffer("mask", &self.mask)
    }
}

/// Sentences in which each word decides the next. The first of every batch is the prompt.
fn corpus(rng: &Generator) -> Result<Tensor> {
    let successor = rng.permutation(WORDS);
    let mut text = Vec::new();
    for sentence in 0..STEPS * BATCH {
        let mut word = if sentence % BATCH == 0 { 0 } else { rng.below(WORDS) };
        for _ in 0..=LENGTH {
            text.push(word as i64);
            word = successor[word];
        }
    }
    Tensor::from_indices(&text, &[STEPS * BATCH, LENGTH + 1], rng.device())
}

/// How far the guesses were from the last one, on average.
fn wander(guesses: &[Tensor]) -> Result<f32> {
    let scores = Tensor::cat(guesses, 0)?;
    scores.sub(&scores.narrow(0, guesses.len() - 1, 1)?)?.abs()?.mean()?.item()
}

fn train(lab: &Lab) -> Result<()> {
    let model = LanguageModel::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adam(model.parameters(), 2e-2)?;
    let text = corpus(&lab.rng("data"))?;
    let batches = (0..STEPS).map(|step| text.narrow(0, step * BATCH, BATCH));
    let batches = batches.collect::<Result<Vec<_>>>()?;

    let mut guesses = Vec::new();
    for (step, batch) in lab.steps((1..).zip(&batches)) {
        let next_words = batch.narrow(1, 1, LENGTH)?.reshape(&[BATCH * LENGTH])?;

        optimizer.zero_grad();
        let scores = model.forward(&batch.narrow(1, 0, LENGTH)?)?;
        let loss = scores.cross_entropy(&next_words)?;
        loss.backward()?;
        optimizer.step()?;

        // What the model expects after the prompt's last word.
        guesses.push(scores.detach().narrow(0, LENGTH - 1, 1)?.copy()?);

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("wander", wander(&guesses)?);
    Ok(())
}
