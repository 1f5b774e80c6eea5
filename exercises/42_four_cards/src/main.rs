//! Trains a GPT on four devices.

mod model;
mod sharded;
mod text;

use kindling::Result;
use kindling::optim::Optimizer;
use lab::Lab;
use sharded::Sharded;
use std::process::ExitCode;

const ROWS: usize = 8;
const STEPS: usize = 3;

fn main() -> ExitCode {
    lab::run(train)
}

fn train(lab: &Lab) -> Result<()> {
    let model = Sharded::new(lab)?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-4)?;
    let data = lab.rng("passages");

    for _ in lab.steps(0..STEPS) {
        let loss = model.learn(&text::passages(ROWS, &data)?)?;
        optimizer.step()?;
        optimizer.zero_grad();
        lab.report("perplexity", loss.exp());
    }
    Ok(())
}
