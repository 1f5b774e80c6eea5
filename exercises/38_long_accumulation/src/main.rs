//! Learns to forecast the wind at each turbine of a wind farm, on four GPUs.

mod fsdp;
mod model;
mod weight;

use fsdp::FullySharded;
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use model::{WIDTH, network};
use std::process::ExitCode;

/// The hours that each rank takes in a step.
const ROWS: usize = 16;
const MICRO_BATCHES: usize = 4;
/// How often a turbine measures the wind in an hour.
const READINGS: usize = 120;
const STEPS: usize = 3;

fn main() -> ExitCode {
    lab::run(train)
}

/// A step's data for all ranks, on the host.
struct Weather {
    /// `[hours, turbines]`: the mean wind in the hour before.
    before: Tensor,
    /// `[hours, turbines, readings]`
    readings: Tensor,
}

impl Weather {
    fn new(rng: &Generator, hours: usize) -> Result<Self> {
        let before = rng.uniform(&[hours, WIDTH], -1.0, 1.0)?;
        let gusts = rng.uniform(&[hours, WIDTH, READINGS], -0.2, 0.2)?;
        Ok(Self { readings: gusts.add(&before.scale(0.5)?.unsqueeze(2)?)?, before })
    }
}

/// Each rank's part of one micro-batch, on its GPU.
fn micro_batch(all: &Tensor, index: usize, devices: &[Device]) -> Result<Vec<Tensor>> {
    let rows = ROWS / MICRO_BATCHES;
    let on_one =
        |(rank, device)| all.narrow(0, rank * ROWS + index * rows, rows)?.to_device(device);
    devices.iter().enumerate().map(on_one).collect()
}

/// A forecast is held against every reading of its hour.
fn forecast_loss(forecast: &Tensor, readings: &Tensor) -> Result<Tensor> {
    let errors = readings.sub(&forecast.unsqueeze(2)?)?;
    errors.mul(&errors)?.mean()
}

fn adam(shards: Vec<Tensor>) -> Result<Optimizer> {
    let mut rule = Adam::default();
    rule.implementation = Implementation::Fused;
    Optimizer::new(shards, 1e-3, Rule::Adam(rule))
}

/// Leaves the gradient of the whole batch on the shards, and returns its loss.
fn accumulate(model: &mut FullySharded, weather: &Weather, devices: &[Device]) -> Result<f32> {
    let share = 1.0 / (MICRO_BATCHES * devices.len()) as f32;
    let mut loss = 0.0;
    for index in 0..MICRO_BATCHES {
        let before = micro_batch(&weather.before, index, devices)?;
        let readings = micro_batch(&weather.readings, index, devices)?;
        model.set_requires_gradient_sync(index == MICRO_BATCHES - 1);
        loss += model.forward_backward(&before, |rank, forecast| {
            forecast_loss(forecast, &readings[rank])?.scale(share)
        })?;
    }
    Ok(loss)
}

fn train(lab: &Lab) -> Result<()> {
    let devices = lab.devices();
    let mut model = FullySharded::new(&network(&lab.rng("model"), devices)?);
    let optimizers = (0..devices.len()).map(|rank| adam(model.shards(rank)));
    let optimizers = optimizers.collect::<Result<Vec<_>>>()?;
    let rng = lab.rng("weather").on(&Device::host());

    let mut total = 0.0;
    for _ in lab.steps(0..STEPS) {
        optimizers.iter().for_each(Optimizer::zero_grad);
        total += accumulate(&mut model, &Weather::new(&rng, ROWS * devices.len())?, devices)?;
        for optimizer in &optimizers {
            optimizer.step()?;
        }
    }

    lab.report("mean_loss", total / STEPS as f32);
    Ok(())
}
