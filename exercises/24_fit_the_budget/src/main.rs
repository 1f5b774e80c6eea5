//! Learns tomorrow's weather from today's, on a ring of cells round the globe, and then forecasts
//! ten days ahead.

use kindling::nn::{Linear, Module, Parts};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const CELLS: usize = 4096;
/// Temperature, pressure, humidity, wind and so on.
const FIELDS: usize = 8;
const HIDDEN: usize = 32;
const DEPTH: usize = 24;
const DAYS_ON_RECORD: usize = 80;
const DAYS_AHEAD: usize = 10;
const STEPS: usize = 9;

fn main() -> ExitCode {
    lab::run(train)
}

/// For each cell, the fields of the cell that lies `distance` to its west.
fn upwind(state: &Tensor, distance: usize) -> Result<Tensor> {
    let cut = state.shape()[0] - distance;
    Tensor::cat([&state.narrow(0, cut, distance)?, &state.narrow(0, 0, cut)?], 0)
}

/// What the atmosphere really does in a day: the wind carries some of everything east.
fn next_day(state: &Tensor) -> Result<Tensor> {
    state.scale(0.7)?.add(&upwind(state, 1)?.scale(0.3)?)
}

/// `[days, cells, fields]`.
fn read_archive(rng: &Generator) -> Result<Tensor> {
    rng.uniform(&[DAYS_ON_RECORD, CELLS, FIELDS], 1.0, 3.0)
}

fn day(archive: &Tensor, number: usize) -> Result<Tensor> {
    archive.narrow(0, number, 1)?.reshape(&[CELLS, FIELDS])
}

/// Nudges each cell, according to how it differs from another. Later blocks look further away.
#[derive(Clone)]
struct Block {
    reach: usize,
    widen: Linear,
    tendency: Linear,
}

impl Block {
    fn new(number: usize, init: &Generator) -> Result<Self> {
        Ok(Self {
            reach: 1 << (number / 2),
            widen: Linear::new(FIELDS, HIDDEN, init)?,
            tendency: Linear::new(HIDDEN, FIELDS, init)?,
        })
    }
}

impl Module for Block {
    fn forward(&self, state: &Tensor) -> Result<Tensor> {
        let contrast = upwind(state, self.reach)?.sub(state)?;
        let hidden = self.widen.forward(&contrast)?.relu()?;
        let change = self.tendency.forward(&hidden.mul(&hidden)?)?;
        state.add(&change.scale(1.0 / DEPTH as f32)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("widen", &self.widen).child("tendency", &self.tendency)
    }
}

struct Forecaster {
    blocks: Vec<Block>,
}

impl Forecaster {
    fn new(init: &Generator) -> Result<Self> {
        let blocks = (0..DEPTH).map(|number| Block::new(number, init)).collect::<Result<_>>()?;
        Ok(Self { blocks })
    }
}

impl Module for Forecaster {
    fn forward(&self, today: &Tensor) -> Result<Tensor> {
        let mut state = today.clone();
        for block in &self.blocks {
            state = block.forward(&state)?;
        }
        Ok(state)
    }

    fn parts(&self) -> Parts<'_> {
        let blocks = self.blocks.iter().enumerate();
        blocks.fold(Parts::new(), |parts, (number, block)| parts.child(&number.to_string(), block))
    }
}

/// The error on the last day, when each day's forecast starts from the one before.
fn forecast_error(model: &Forecaster, start: &Tensor) -> Result<f32> {
    model.eval();
    let (mut forecast, mut truth) = (start.clone(), start.clone());
    for _ in 0..DAYS_AHEAD {
        forecast = model.forward(&forecast)?;
        truth = next_day(&truth)?;
    }
    forecast.mse_loss(&truth)?.item()
}

fn train(lab: &Lab) -> Result<()> {
    // The model works on departures from each cell's usual weather.
    let archive = read_archive(&lab.rng("archive"))?;
    let climate = archive.mean_dim(0, true)?;
    let archive = archive.sub(&climate)?;

    let model = Forecaster::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adam(model.parameters(), 1e-2)?;
    let calendar = lab.rng("calendar");

    for step in lab.steps(1..=STEPS) {
        // The last day is kept for the forecast.
        let today = day(&archive, calendar.below(DAYS_ON_RECORD - 1))?;

        optimizer.zero_grad();
        let loss = model.forward(&today)?.mse_loss(&next_day(&today)?)?;
        loss.backward()?;
        optimizer.step()?;

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    let start = day(&archive, DAYS_ON_RECORD - 1)?;
    lab.report("forecast_error", forecast_error(&model, &start)?);
    Ok(())
}
