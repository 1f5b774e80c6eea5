//! Pretrains a small language model with a word-level vocabulary.

mod corpus;
mod model;

use corpus::{Batch, Corpus};
use kindling::nn::Module;
use kindling::optim::{Optimizer, clip_grad_norm};
use kindling::{INFER, Result, Tensor};
use lab::Lab;
use model::{CONTEXT, Transformer, VOCABULARY};
use std::process::ExitCode;

const DOCUMENTS: usize = 2;
const CHUNK: usize = 32;
const STEPS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

/// The mean cross entropy of each next word.
fn next_word_loss(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    logits.reshape(&[INFER, VOCABULARY])?.cross_entropy(&targets.reshape(&[INFER])?)
}

/// Adds the batch's gradients to the model's, and returns its loss.
fn learn(model: &Transformer, batch: &Batch) -> Result<f32> {
    let features = model.features(&batch.inputs)?;
    // Backward stops here for each chunk, and goes through the blocks once, at the end.
    let cut = features.detach().requires_grad_(true)?;
    let mut total = 0.0;
    for start in (0..CONTEXT).step_by(CHUNK) {
        let targets = batch.targets.narrow(1, start, CHUNK)?;
        let loss = next_word_loss(&model.head.forward(&cut.narrow(1, start, CHUNK)?)?, &targets)?;
        let share = loss.scale(CHUNK as f32 / CONTEXT as f32)?;
        share.backward()?;
        total += share.item()?;
    }
    features.backward_with(&cut.grad().expect("every chunk has added to it"), false)?;
    Ok(total)
}

fn train(lab: &Lab) -> Result<()> {
    let model = Transformer::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-2)?;
    let corpus = Corpus::new(lab.rng("text"));

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        optimizer.zero_grad();
        losses.push(learn(&model, &corpus.batch(DOCUMENTS, CONTEXT)?)?);
        clip_grad_norm(&model.parameters(), 1.0)?;
        optimizer.step()?;
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[losses.len() - 1]);
    lab.report("progress", losses[0] - losses[losses.len() - 1]);
    Ok(())
}
