//! Trains a language model on batches of very different lengths, and splits those that do not fit.

mod corpus;
mod failure;
mod model;

use corpus::{Batch, Corpus};
use failure::Failure;
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{INFER, Result, Tensor};
use lab::Lab;
use model::{Transformer, VOCABULARY};
use std::process::ExitCode;

const ROWS: usize = 16;
const LENGTHS: [usize; 6] = [24, 32, 128, 40, 120, 32];

fn main() -> ExitCode {
    lab::run(train)
}

/// The mean cross entropy of each next word.
fn next_word_loss(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    logits.reshape(&[INFER, VOCABULARY])?.cross_entropy(&targets.reshape(&[INFER])?)
}

/// Computes the batch's gradients in this many parts, and returns its loss.
fn learn(model: &Transformer, batch: &Batch, parts: usize) -> std::result::Result<f32, Failure> {
    model.zero_grad();
    let rows = ROWS / parts;
    let mut total = 0.0;
    for start in (0..ROWS).step_by(rows) {
        let inputs = batch.inputs.narrow(0, start, rows)?;
        let targets = batch.targets.narrow(0, start, rows)?;
        let share = next_word_loss(&model.logits(&inputs)?, &targets)?.scale(1.0 / parts as f32)?;
        share.backward()?;
        total += share.item()?;
    }
    Ok(total)
}

/// The same, in as few parts as will fit.
fn learn_somehow(lab: &Lab, model: &Transformer, batch: &Batch) -> Result<f32> {
    let mut failures = Vec::new();
    let mut parts = 1;
    loop {
        match learn(model, batch, parts) {
            Ok(loss) => {
                failures.iter().for_each(|failure| println!("recovered, after {failure}"));
                return Ok(loss);
            }
            Err(failure) if failure.is_out_of_memory() && parts < ROWS => failures.push(failure),
            Err(failure) => return Err(failure.cause),
        }
        lab.device().empty_cache();
        parts *= 2;
    }
}

fn train(lab: &Lab) -> Result<()> {
    let model = Transformer::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-2)?;
    let corpus = Corpus::new(lab.rng("text"));

    let mut losses = Vec::new();
    for length in lab.steps(LENGTHS) {
        losses.push(learn_somehow(lab, &model, &corpus.batch(ROWS, length)?)?);
        optimizer.step()?;
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[losses.len() - 1]);
    lab.report("progress", losses[0] - losses[losses.len() - 1]);
    Ok(())
}
