//! Fine-tunes a pretrained language model with low-rank adapters.

mod corpus;
mod lora;
mod model;

use corpus::Corpus;
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{INFER, Result, Tensor};
use lab::Lab;
use model::{CONTEXT, Transformer, VOCABULARY};
use std::process::ExitCode;

const ROWS: usize = 12;
const STEPS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

/// The mean cross entropy of each next word.
fn next_word_loss(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    logits.reshape(&[INFER, VOCABULARY])?.cross_entropy(&targets.reshape(&[INFER])?)
}

fn train(lab: &Lab) -> Result<()> {
    // Its first weights stand in for pretrained ones.
    let mut model = Transformer::new(&lab.rng("model"))?;
    let trained = lora::add_adapters(&mut model, &lab.rng("adapters"))?;
    let count = |tensors: &[Tensor]| tensors.iter().map(Tensor::numel).sum::<usize>();
    println!("training {} of {} numbers", count(&trained), count(&model.parameters()));

    let optimizer = Optimizer::adamw(trained, 3e-2)?;
    let corpus = Corpus::new(lab.rng("text"));

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let batch = corpus.batch(ROWS, CONTEXT)?;
        optimizer.zero_grad();
        let loss = next_word_loss(&model.forward(&batch.inputs)?, &batch.targets)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss.item()?);
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[losses.len() - 1]);
    lab.report("progress", losses[0] - losses[losses.len() - 1]);
    Ok(())
}
