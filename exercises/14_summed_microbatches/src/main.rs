//! Learns the force on a damped, stiffening spring, by simulating with it and comparing the
//! outcome with what the real spring did.

use kindling::nn::{Linear, Module, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const HIDDEN: usize = 16;
const TICKS: usize = 4;
const TICK_SECONDS: f32 = 0.1;
const BATCH: usize = 8192;
const PARTS: usize = 8;
const STEPS: usize = 10;

fn main() -> ExitCode {
    lab::run(train)
}

/// The position and the velocity, from a state of `[springs, 2]`.
fn split(state: &Tensor) -> Result<(Tensor, Tensor)> {
    Ok((state.narrow(1, 0, 1)?, state.narrow(1, 1, 1)?))
}

fn real_force(state: &Tensor) -> Result<Tensor> {
    let (position, velocity) = split(state)?;
    let cubed = position.mul(&position)?.mul(&position)?;
    position.add(&cubed)?.add(&velocity.scale(0.3)?)?.scale(-1.0)
}

/// The state of each spring after `TICKS` ticks, with a mass of one.
fn simulate(start: &Tensor, force: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let mut state = start.clone();
    for _ in 0..TICKS {
        let (position, velocity) = split(&state)?;
        let velocity = velocity.add(&force(&state)?.scale(TICK_SECONDS)?)?;
        let position = position.add(&velocity.scale(TICK_SECONDS)?)?;
        state = Tensor::cat([&position, &velocity], 1)?;
    }
    Ok(state)
}

/// Where some springs start, and where they really end.
fn experiments(rng: &Generator) -> Result<(Tensor, Tensor)> {
    let start = rng.uniform(&[BATCH, 2], -1.0, 1.0)?;
    let end = simulate(&start, real_force)?;
    Ok((start, end))
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let force = Sequential::new()
        .push(Linear::new(2, HIDDEN, &init)?)
        .push(Tanh)
        .push(Linear::new(HIDDEN, HIDDEN, &init)?)
        .push(Tanh)
        .push(Linear::new(HIDDEN, 1, &init)?);
    let optimizer = Optimizer::adam(force.parameters(), 2e-2)?;
    let data = lab.rng("data");

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let (starts, ends) = experiments(&data)?;

        // The batch is large, so the gradient is accumulated over its parts.
        optimizer.zero_grad();
        let rows = BATCH / PARTS;
        let mut batch_loss = Tensor::zeros(&[], lab.device())?;
        for part in 0..PARTS {
            let start = starts.narrow(0, part * rows, rows)?;
            let end = ends.narrow(0, part * rows, rows)?;
            let simulated = simulate(&start, |state| force.forward(state))?;
            let loss = simulated.mse_loss(&end)?.scale(1.0 / PARTS as f32)?;
            batch_loss = batch_loss.add(&loss)?;
        }
        batch_loss.backward()?;
        optimizer.step()?;
        losses.push(batch_loss.item()?);
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[STEPS - 1]);
    lab.report("mean_loss", losses.iter().sum::<f32>() / STEPS as f32);
    Ok(())
}
