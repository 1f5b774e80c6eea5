//! How a model does on the last hours of its river, which it has not learned from.

use crate::gauges::{HOURS, River, TESTED};
use crate::model::Forecaster;
use kindling::nn::Module;
use kindling::{Result, Tensor};

pub fn mean_error(model: &Forecaster, river: &River, state: &Tensor) -> Result<f32> {
    let _guard = kindling::no_grad();
    let start = HOURS - TESTED - 1;
    let mut state = state.clone();
    let mut forecasts = Vec::new();
    for hour in start..start + TESTED {
        state = model.read(&river.at(hour)?, &state)?;
        forecasts.push(model.forward(&state)?);
    }
    let forecasts = Tensor::cat(&forecasts, 1)?;
    forecasts.sub(&river.hours(start + 1, TESTED)?)?.abs()?.mean()?.item()
}
