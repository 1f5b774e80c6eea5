//! Forecasts the level of six rivers an hour ahead, with a recurrent model for each.

mod archive;
mod backtest;
mod gauges;
mod model;

use archive::Archive;
use gauges::{River, WARM_UP, WINDOW, WINDOWS};
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{Result, Tensor};
use lab::Lab;
use model::Forecaster;
use std::process::ExitCode;

/// Names the random streams of this run.
const RUN: u32 = 342053;
const RIVERS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

/// The state after the first hours, from which nothing is learned.
fn warm_up(model: &Forecaster, river: &River) -> Result<Tensor> {
    let _guard = kindling::no_grad();
    let mut state = model.first_state(river)?;
    for hour in 0..WARM_UP {
        state = model.read(&river.at(hour)?, &state)?;
    }
    Ok(state.detach())
}

/// The loss over the window that begins at `start`, and the state at its end.
fn unroll(model: &Forecaster, river: &River, start: usize, state: &Tensor) -> Result<[Tensor; 2]> {
    let mut state = state.clone();
    let mut forecasts = Vec::new();
    for hour in start..start + WINDOW {
        state = model.read(&river.at(hour)?, &state)?;
        forecasts.push(model.forward(&state)?);
    }
    let targets = river.hours(start + 1, WINDOW)?;
    let loss = Tensor::cat(&forecasts, 1)?.huber_loss(&targets)?;
    Ok([loss, state.detach()])
}

fn fit(lab: &Lab, number: usize, archive: &mut Archive) -> Result<()> {
    let river = River::measure(&lab.rng(&format!("river {number} of {RUN}")))?;
    let model = Forecaster::new(&lab.rng(&format!("model {number} of {RUN}")))?;
    let optimizer = Optimizer::adamw(model.parameters(), 1e-2)?;

    let mut state = warm_up(&model, &river)?;
    for window in lab.steps(0..WINDOWS) {
        optimizer.zero_grad();
        let [loss, last] = unroll(&model, &river, WARM_UP + window * WINDOW, &state)?;
        loss.backward()?;
        optimizer.step()?;
        archive.note_loss(&loss)?;
        state = last;
    }

    let error = backtest::mean_error(&model, &river, &state)?;
    archive.close(&river, &model, error)
}

fn train(lab: &Lab) -> Result<()> {
    let mut archive = Archive::new(lab.device())?;
    for number in 0..RIVERS {
        fit(lab, number, &mut archive)?;
    }
    lab.report("smoothed_loss", archive.smoothed_loss()?);
    lab.report("mean_error", archive.mean_error());
    archive.print()
}
