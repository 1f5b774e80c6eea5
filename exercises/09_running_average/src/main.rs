//! Learns what a used car sells for, and watches how far today's listings drift from past sales.

use kindling::nn::{LayerNorm, Linear, Module, Relu, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const COLUMNS: usize = 12;
const HIDDEN: usize = 64;
const FEATURES: usize = 16;
const SALES: usize = 128;
const LISTINGS: usize = 1024;
const DAYS: usize = 30;
const DECAY: f32 = 0.9;

fn main() -> ExitCode {
    lab::run(train)
}

/// A table of cars with standardised columns: age, mileage, power and so on.
fn cars(rng: &Generator, rows: usize, shift: f32) -> Result<Tensor> {
    rng.uniform(&[rows, COLUMNS], shift - 1.0, shift + 1.0)
}

/// What the typical listing of the last ten days or so looks like to the model.
struct Market {
    typical: Tensor,
}

impl Market {
    fn new(device: &Device) -> Result<Self> {
        Ok(Self { typical: Tensor::zeros(&[FEATURES], device)? })
    }

    fn observe(&mut self, encoder: &Sequential, listings: &Tensor) -> Result<()> {
        let today = encoder.forward(listings)?.mean_dim(0, false)?;
        self.typical = self.typical.scale(DECAY)?.add(&today.scale(1.0 - DECAY)?)?;
        Ok(())
    }

    /// How far the market is from the mean of these cars.
    fn drift_from(&self, encoder: &Sequential, cars: &Tensor) -> Result<f32> {
        let mean = encoder.forward(cars)?.mean_dim(0, false)?;
        mean.sub(&self.typical)?.abs()?.mean()?.item()
    }
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let encoder = Sequential::new()
        .push(Linear::new(COLUMNS, HIDDEN, &init)?)
        .push(LayerNorm::new(HIDDEN, lab.device())?)
        .push(Relu)
        .push(Linear::new(HIDDEN, FEATURES, &init)?)
        .push(Tanh);
    let valuer = Linear::new(FEATURES, 1, &init)?;
    let optimizer = Optimizer::adam([encoder.parameters(), valuer.parameters()].concat(), 5e-3)?;

    let (archive, website) = (lab.rng("sales"), lab.rng("listings"));
    let worth = archive.uniform(&[COLUMNS, 1], -0.5, 0.5)?;
    let mut market = Market::new(lab.device())?;
    let mut smooth_loss = None;

    for day in lab.steps(1..=DAYS) {
        let sold = cars(&archive, SALES, 0.0)?;
        let prices = sold.matmul(&worth)?;

        optimizer.zero_grad();
        let loss = valuer.forward(&encoder.forward(&sold)?)?.huber_loss(&prices)?;
        loss.backward()?;
        optimizer.step()?;

        let latest = loss.item()?;
        smooth_loss = Some(DECAY * smooth_loss.unwrap_or(latest) + (1.0 - DECAY) * latest);
        if day == 1 || day == DAYS {
            println!("day {day}: loss {latest:.4}");
        }

        // Listings have no sale price yet, so there is nothing to learn from them.
        let listings = cars(&website, LISTINGS, day as f32 / DAYS as f32)?;
        market.observe(&encoder, &listings)?;
    }

    lab.report("smooth_loss", smooth_loss.expect("there was a day"));
    lab.report("drift", market.drift_from(&encoder, &cars(&archive, SALES, 0.0)?)?);
    Ok(())
}
