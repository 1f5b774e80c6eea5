//! Turns ten radar passes over one district into maps of soil moisture, and compares them.

use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const SIDE: usize = 1024;
const LAYERS: usize = 8;
const PASSES: usize = 10;

fn main() -> ExitCode {
    lab::run(survey)
}

/// A gain near one and a small offset, which stand in for a fitted layer's.
fn fitted_layer(rng: &Generator) -> Result<Linear> {
    let mut layer = Linear::new(1, 1, rng)?;
    layer.weight = rng.uniform(&[1, 1], 0.9, 1.1)?.requires_grad_(true)?;
    layer.bias = Some(rng.uniform(&[1], 0.0, 0.02)?.requires_grad_(true)?);
    Ok(layer)
}

/// From the strength of one pixel's echo to its moisture.
fn calibration(rng: &Generator) -> Result<Sequential> {
    let mut model = Sequential::new().push(fitted_layer(rng)?);
    for _ in 1..LAYERS {
        model = model.push(Relu).push(fitted_layer(rng)?);
    }
    Ok(model)
}

/// One pass, with a row for each pixel: the echo of each strip of land, and speckle on top.
fn radar_pass(rng: &Generator) -> Result<Tensor> {
    let strips = rng.uniform(&[SIDE, 1], 0.1, 0.3 + 0.5 * rng.next_f32())?;
    rng.uniform(&[SIDE, SIDE], 0.0, 0.1)?.add(&strips)?.reshape(&[SIDE * SIDE, 1])
}

fn survey(lab: &Lab) -> Result<()> {
    let model = calibration(&lab.rng("model"))?;
    model.eval();
    let radar = lab.rng("data");

    let mut maps = Vec::new();
    for _ in lab.steps(0..PASSES) {
        let echoes = radar_pass(&radar)?;
        maps.push(model.forward(&echoes)?);
    }

    // How far is each map from the season's mean?
    let total = maps[1..].iter().try_fold(maps[0].clone(), |total, map| total.add(map))?;
    let usual = total.scale(1.0 / PASSES as f32)?;
    for (number, map) in (1..).zip(&maps) {
        lab.report(&format!("anomaly_{number:02}"), map.mse_loss(&usual)?.item()?.sqrt());
    }
    Ok(())
}
