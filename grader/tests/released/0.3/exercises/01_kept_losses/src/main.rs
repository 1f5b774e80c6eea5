//! Fits a small network to a curved surface.

use kindling::Result;
use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use lab::Lab;
use std::process::ExitCode;

const BATCH: usize = 64;
const STEPS: usize = 24;

fn main() -> ExitCode {
    lab::run(train)
}

fn train(lab: &Lab) -> Result<()> {
    let (init, data) = (lab.rng("model"), lab.rng("data"));
    let model = Sequential::new()
        .push(Linear::new(8, 32, &init)?)
        .push(Relu)
        .push(Linear::new(32, 1, &init)?);
    let optimizer = Optimizer::adam(model.parameters(), 1e-2)?;

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let x = data.uniform(&[BATCH, 8], -1.0, 1.0)?;
        let y = x.sum_dim(1, true)?.tanh()?;

        optimizer.zero_grad();
        let loss = model.forward(&x)?.mse_loss(&y)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss);
    }

    let total: f32 = losses.iter().map(|loss| loss.item()).sum::<Result<_>>()?;
    lab.report("mean_loss", total / STEPS as f32);
    Ok(())
}
