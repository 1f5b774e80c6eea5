//! Trains a small language model on long documents.

mod corpus;
mod dashboard;
mod model;

use corpus::{Batch, Corpus};
use dashboard::{HEAD, LAYER, SinkPlot};
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{INFER, Result, Tensor};
use lab::Lab;
use model::{CONTEXT, Transformer, VOCABULARY};
use std::process::ExitCode;

const STEPS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

/// The mean cross entropy of each next word.
fn next_word_loss(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    logits.reshape(&[INFER, VOCABULARY])?.cross_entropy(&targets.reshape(&[INFER])?)
}

/// Adds the batch's gradients to the model's, and returns its loss.
fn learn(model: &Transformer, batch: &Batch, plot: &mut SinkPlot) -> Result<f32> {
    let (logits, weights) = model.run(&batch.inputs, true)?;
    plot.add(&weights[LAYER].narrow(1, HEAD, 1)?)?;
    let loss = next_word_loss(&logits, &batch.targets)?;
    loss.backward()?;
    loss.item()
}

fn train(lab: &Lab) -> Result<()> {
    let model = Transformer::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-2)?;
    let corpus = Corpus::new(lab.rng("text"));

    let mut plot = SinkPlot::default();
    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        optimizer.zero_grad();
        losses.push(learn(&model, &corpus.batch(1, CONTEXT)?, &mut plot)?);
        optimizer.step()?;
    }
    lab.report("sink", plot.mean());

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[losses.len() - 1]);
    lab.report("progress", losses[0] - losses[losses.len() - 1]);
    Ok(())
}
