//! Learns to stand in for a slow simulation of the tides, on four GPUs.

mod model;
mod trainer;

use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use model::{WIDTH, network};
use std::process::ExitCode;
use trainer::Trainer;

/// The ranks share each batch.
const BATCH: usize = 32;
const STEPS: usize = 4;

fn main() -> ExitCode {
    lab::run(train)
}

/// For each rank, the sea's level along a coast, and its level an hour later.
fn simulate(sea: &Generator, devices: &[Device]) -> Result<Vec<(Tensor, Tensor)>> {
    let rows = BATCH / devices.len();
    let on_one = |device| {
        let now = sea.on(device).uniform(&[rows, WIDTH], -1.0, 1.0)?;
        let later = now.scale(2.0)?.sin()?;
        Ok((now, later))
    };
    devices.iter().map(on_one).collect()
}

fn train(lab: &Lab) -> Result<()> {
    let replicas = lab.devices().iter().map(|device| network(&lab.rng("model").on(device)));
    let trainer = Trainer::new(replicas.collect::<Result<_>>()?)?;
    let sea = lab.rng("sea");

    let mut total = 0.0;
    for _ in lab.steps(0..STEPS) {
        total += trainer.step(&simulate(&sea, lab.devices())?)?;
    }

    lab.report("mean_loss", total / STEPS as f32);
    Ok(())
}
