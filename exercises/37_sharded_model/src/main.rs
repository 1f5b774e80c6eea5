//! Learns to restore recordings that were made too loud, on four GPUs.

mod fsdp;
mod model;
mod weight;

use fsdp::FullySharded;
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use model::{WIDTH, network};
use std::process::ExitCode;

/// The clips that each rank takes in a step.
const ROWS: usize = 4;
const STEPS: usize = 3;

fn main() -> ExitCode {
    lab::run(train)
}

/// Each rank's distorted clips, and each rank's originals.
fn record(studio: &Generator, devices: &[Device]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let on_one = |device| {
        let original = studio.on(device).uniform(&[ROWS, WIDTH], -2.0, 2.0)?;
        Ok((original.tanh()?, original))
    };
    devices.iter().map(on_one).collect()
}

fn adam(shards: Vec<Tensor>) -> Result<Optimizer> {
    let mut rule = Adam::default();
    rule.implementation = Implementation::Fused;
    Optimizer::new(shards, 1e-3, Rule::Adam(rule))
}

fn train(lab: &Lab) -> Result<()> {
    let devices = lab.devices();
    let model = FullySharded::new(&network(&lab.rng("model"), devices)?);
    let optimizers = (0..devices.len()).map(|rank| adam(model.shards(rank)));
    let optimizers = optimizers.collect::<Result<Vec<_>>>()?;
    let studio = lab.rng("studio");

    let mut total = 0.0;
    for _ in lab.steps(0..STEPS) {
        optimizers.iter().for_each(Optimizer::zero_grad);
        let (distorted, originals) = record(&studio, devices)?;
        // Each rank's share of the mean, since the gradients are added up.
        let share = 1.0 / devices.len() as f32;
        total += model.forward_backward(&distorted, |rank, restored| {
            restored.mse_loss(&originals[rank])?.scale(share)
        })?;
        for optimizer in &optimizers {
            optimizer.step()?;
        }
    }

    lab.report("mean_loss", total / STEPS as f32);
    Ok(())
}
