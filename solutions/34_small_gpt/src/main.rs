//! Trains a character-level GPT on a novel, and lets it write a line of its own.

mod model;
mod sample;
mod text;

use kindling::nn::Module;
use kindling::optim::{Optimizer, clip_grad_norm};
use kindling::{INFER, Result, Tensor, no_grad};
use lab::Lab;
use model::{Transformer, VOCABULARY};
use std::process::ExitCode;

const ROWS: usize = 6;
const HELD_OUT_ROWS: usize = 6;
const MICRO_BATCH: usize = 1;
const STEPS: usize = 16;

fn main() -> ExitCode {
    lab::run(train)
}

/// The mean cross entropy of each next character.
fn loss_on(model: &Transformer, passages: &Tensor) -> Result<Tensor> {
    let length = passages.shape()[1] - 1;
    let targets = passages.narrow(1, 1, length)?.reshape(&[INFER])?;
    let logits = model.forward(&passages.narrow(1, 0, length)?)?;
    logits.reshape(&[INFER, VOCABULARY])?.cross_entropy(&targets)
}

/// Adds the batch's gradients to the model's, and returns its loss.
fn learn(model: &Transformer, batch: &Tensor) -> Result<f32> {
    let mut total = 0.0;
    for start in (0..ROWS).step_by(MICRO_BATCH) {
        let part = batch.narrow(0, start, MICRO_BATCH)?;
        let share = loss_on(model, &part)?.scale(MICRO_BATCH as f32 / ROWS as f32)?;
        share.backward()?;
        total += share.item()?;
    }
    Ok(total)
}

fn perplexity(model: &Transformer, passages: &Tensor) -> Result<f32> {
    model.eval();
    let _guard = no_grad();
    Ok(loss_on(model, passages)?.item()?.exp())
}

fn train(lab: &Lab) -> Result<()> {
    let (training, held_out) = text::read();
    let model = Transformer::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adamw(model.parameters(), 5e-3)?;
    let places = lab.rng("passages");

    for step in lab.steps(1..=STEPS) {
        optimizer.zero_grad();
        let loss = learn(&model, &text::passages(&training, ROWS, &places)?)?;
        clip_grad_norm(&model.parameters(), 1.0)?;
        optimizer.step()?;
        if step == 1 || step == STEPS {
            println!("step {step}: loss {loss:.4}");
        }
    }

    let passages = text::passages(&held_out, HELD_OUT_ROWS, &lab.rng("held out"))?;
    lab.report("perplexity", perplexity(&model, &passages)?);
    println!("{}", sample::carry_on(&model, "Tom said", &lab.rng("dice"))?);
    Ok(())
}
