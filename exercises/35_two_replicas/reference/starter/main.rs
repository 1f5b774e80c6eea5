//! Learns to take the noise out of a telescope's spectra, on two GPUs.

mod ddp;
mod model;

use ddp::DistributedDataParallel;
use kindling::nn::Module;
use kindling::optim::{Optimizer, Rule, Sgd};
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use model::{WIDTH, network};
use std::process::ExitCode;

/// The spectra that each rank takes in a step.
const ROWS: usize = 8;
const STEPS: usize = 4;

fn main() -> ExitCode {
    lab::run(train)
}

/// Noisy spectra, and the clean ones.
fn observe(sky: &Generator, device: &Device) -> Result<(Tensor, Tensor)> {
    let clean = sky.on(device).uniform(&[ROWS, WIDTH], -1.0, 1.0)?;
    let noise = sky.on(device).uniform(&[ROWS, WIDTH], -0.5, 0.5)?;
    Ok((clean.add(&noise)?, clean))
}

fn sgd(parameters: Vec<Tensor>) -> Result<Optimizer> {
    let mut rule = Sgd::default();
    rule.momentum = 0.9;
    Optimizer::new(parameters, 0.1, Rule::Sgd(rule))
}

fn train(lab: &Lab) -> Result<()> {
    let devices = lab.devices();
    let replicas = devices.iter().map(|device| network(&lab.rng("model").on(device)));
    let model = DistributedDataParallel::new(replicas.collect::<Result<_>>()?)?;
    let optimizers = model.replicas.iter().map(|replica| sgd(replica.parameters()));
    let optimizers = optimizers.collect::<Result<Vec<_>>>()?;
    let sky = lab.rng("sky");

    let mut total = 0.0;
    for _ in lab.steps(0..STEPS) {
        model.zero_grad()?;
        for (replica, device) in model.replicas.iter().zip(devices) {
            let (noisy, clean) = observe(&sky, device)?;
            // Each rank's share of the mean, since the gradients are added up.
            let share = 1.0 / devices.len() as f32;
            let loss = replica.forward(&noisy)?.mse_loss(&clean)?.scale(share)?;
            loss.backward()?;
            total += loss.item()?;
        }
        model.reduce_gradients()?;
        for optimizer in &optimizers {
            optimizer.step()?;
        }
    }

    lab.report("mean_loss", total / STEPS as f32);
    Ok(())
}
