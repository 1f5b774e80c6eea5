//! Trains a recogniser of spoken words, whose output layer is split over four devices.

mod model;

use kindling::distributed::{all_gather, all_reduce};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use model::{Recogniser, VOCABULARY, WIDTH};
use std::process::ExitCode;

const ROWS: usize = 256;
const STEPS: usize = 3;

fn main() -> ExitCode {
    lab::run(train)
}

/// The logit of each row's word, or zero where another rank has that word.
fn logits_of(words: &[i64], logits: &Tensor, rank: usize) -> Result<Tensor> {
    let (shape, device) = ([words.len(), 1], logits.device());
    let share = logits.shape()[1] as i64;
    let columns = Vec::from_iter(words.iter().map(|word| word % share));
    let is_elsewhere = Vec::from_iter(words.iter().map(|word| word / share != rank as i64));
    let chosen = logits.gather(1, &Tensor::from_indices(&columns, &shape, device)?)?;
    chosen.masked_fill(&Tensor::from_bools(&is_elsewhere, &shape, device)?, 0.0)
}

/// The mean cross entropy, on each rank, from each rank's logits.
fn losses(logits: Vec<Tensor>, words: &[i64]) -> Result<Vec<Tensor>> {
    // A row's loss is the logsumexp of its logits, less the logit of its word.
    let (mut totals, mut chosen) = (Vec::new(), Vec::new());
    for (rank, logits) in logits.iter().enumerate() {
        chosen.push(logits_of(words, logits, rank)?);
        totals.push(logits.logsumexp(1, true)?);
    }
    let on_one =
        |(totals, chosen): (Tensor, Tensor)| totals.logsumexp(1, true)?.sub(&chosen)?.mean();
    all_gather(&totals, 1)?.into_iter().zip(all_reduce(&chosen)?).map(on_one).collect()
}

/// Adds the batch's gradients to the model's, and returns its loss.
fn learn(model: &Recogniser, sounds: &Tensor, words: &[i64]) -> Result<f32> {
    let losses = losses(model.forward(sounds)?, words)?;
    // One thread plays all the ranks, so one call of backward must start from all their losses.
    let loss = all_reduce(&losses)?[0].scale(1.0 / losses.len() as f32)?;
    loss.backward()?;
    loss.item()
}

/// Stands in for the features of some recordings, and the word that was said in each.
fn batch(data: &Generator) -> Result<(Tensor, Vec<i64>)> {
    let words = Vec::from_iter((0..ROWS).map(|_| data.below(VOCABULARY) as i64));
    Ok((data.normal(&[ROWS, WIDTH])?, words))
}

fn train(lab: &Lab) -> Result<()> {
    let model = Recogniser::new(lab)?;
    let optimizer = Optimizer::adam(model.parameters(), 1e-2)?;
    let data = lab.rng("recordings");

    for _ in lab.steps(0..STEPS) {
        let (sounds, words) = batch(&data)?;
        lab.report("perplexity", learn(&model, &sounds, &words)?.exp());
        model.reduce_gradients()?;
        optimizer.step()?;
        optimizer.zero_grad();
    }
    Ok(())
}
