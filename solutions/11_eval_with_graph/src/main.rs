//! Grades the roughness of machined steel from close-up photographs.

use kindling::nn::{BatchNorm, Conv2d, Linear, MaxPool2d, Module, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Generator, INFER, Result, Tensor, no_grad};
use lab::Lab;
use std::process::ExitCode;

const SIDE: usize = 16;
const CHANNELS: usize = 4;
const BLOCKS: usize = 5;
const BATCH: usize = 8;
const HELD_OUT: usize = 256;
const STEPS: usize = 40;
const VALIDATE_EVERY: usize = 20;

fn main() -> ExitCode {
    lab::run(train)
}

/// Photographs, and the roughness of the surface in each. A rough one scatters more light.
fn photographs(rng: &Generator, count: usize) -> Result<(Tensor, Tensor)> {
    let roughness = rng.uniform(&[count, 1], 1.0, 3.0)?;
    let grain = rng.uniform(&[count, 1, SIDE, SIDE], 0.0, 1.0)?;
    Ok((grain.mul(&roughness.reshape(&[count, 1, 1, 1])?)?, roughness))
}

/// The mean of each channel over the whole image.
struct GlobalAverage;

impl Module for GlobalAverage {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape(&[x.shape()[0], CHANNELS, INFER])?.mean_dim(2, false)
    }
}

fn network(init: &Generator) -> Result<Sequential> {
    let mut model = Sequential::new();
    for block in 0..BLOCKS {
        let inputs = if block == 0 { 1 } else { CHANNELS };
        model = model
            .push(Conv2d::new(inputs, CHANNELS, 3, init)?.padding(1).without_bias())
            .push(BatchNorm::new(CHANNELS, init.device())?)
            .push(Tanh);
    }
    Ok(model.push(MaxPool2d(4)).push(GlobalAverage).push(Linear::new(CHANNELS, 1, init)?))
}

fn validate(model: &Sequential, images: &Tensor, roughness: &Tensor) -> Result<f32> {
    let _guard = no_grad();
    model.eval();
    let predicted = model.forward(images)?;
    model.train();
    predicted.mse_loss(roughness)?.item()
}

fn train(lab: &Lab) -> Result<()> {
    let model = network(&lab.rng("model"))?;
    let optimizer = Optimizer::sgd(model.parameters(), 2e-2)?;
    let data = lab.rng("data");
    let (held_out, held_out_roughness) = photographs(&lab.rng("validation"), HELD_OUT)?;

    let mut history = Vec::new();
    for step in lab.steps(1..=STEPS) {
        let (images, roughness) = photographs(&data, BATCH)?;

        optimizer.zero_grad();
        let loss = model.forward(&images)?.mse_loss(&roughness)?;
        loss.backward()?;
        optimizer.step()?;

        if step % VALIDATE_EVERY == 0 {
            history.push(validate(&model, &held_out, &held_out_roughness)?);
        }
        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("mean_validation_loss", history.iter().sum::<f32>() / history.len() as f32);
    Ok(())
}
