//! Trains a small language model on the entries of a ledger, to flag odd ones and suggest the next.

mod entries;
mod model;
mod review;
mod tally;

use entries::Clerk;
use kindling::nn::Module;
use kindling::optim::{Optimizer, clip_grad_norm};
use kindling::{Result, Tensor};
use lab::Lab;
use model::Transformer;
use std::process::ExitCode;
use tally::Tally;

/// Names the random streams of this run.
const RUN: u32 = 100000;
const PAGES: usize = 3;
const HELD_OUT: usize = 8;
const STEPS: usize = 9;

fn main() -> ExitCode {
    lab::run(train)
}

/// Adds the gradients of these pages to the model's.
fn learn(model: &Transformer, pages: &Tensor, tally: &mut Tally) -> Result<()> {
    for page in 0..PAGES {
        let share = model.loss_on(&pages.narrow(0, page, 1)?)?.scale(1.0 / PAGES as f32)?;
        tally.note_loss(&share)?;
        share.backward()?;
    }
    Ok(())
}

fn train(lab: &Lab) -> Result<()> {
    let model = Transformer::new(&lab.rng(&format!("model {RUN}")))?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-2)?;
    let clerk = Clerk::new(lab.rng(&format!("ledger {RUN}")));
    let mut tally = Tally::new(lab.device())?;
    tally.watch(&model.mlp)?;

    for _ in lab.steps(0..STEPS) {
        optimizer.zero_grad();
        learn(&model, &clerk.pages(PAGES)?, &mut tally)?;
        tally.note_norm(&clip_grad_norm(&model.parameters(), 1.0)?)?;
        optimizer.step()?;
    }

    tally.print(STEPS)?;
    lab.report("held_out_loss", review::mean_loss(&model, &clerk.pages(HELD_OUT)?)?);
    lab.report("confidence", review::suggest(&model, &clerk.pages(1)?)?);
    Ok(())
}
