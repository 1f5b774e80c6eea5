//! Maps the water content of tissue in an MRI slice, from the echoes measured at each voxel.

use kindling::nn::{Linear, Module, Parts, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const VOXELS: usize = 64 * 64;
const ECHOES: usize = 8;
const FEATURES: usize = 16;
const BLOCKS: usize = 12;
const LOCAL_FEATURES: usize = 4;
const STEPS: usize = 12;

fn main() -> ExitCode {
    lab::run(train)
}

struct Residual(Linear);

impl Module for Residual {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.add(&self.0.forward(x)?.tanh()?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("linear", &self.0)
    }
}

/// The encoder that all the hospitals share. Its published weights come from `weights`.
fn shared_encoder(weights: &Generator) -> Result<Sequential> {
    let mut encoder = Sequential::new().push(Linear::new(ECHOES, FEATURES, weights)?);
    for _ in 0..BLOCKS {
        encoder = encoder.push(Residual(Linear::new(FEATURES, FEATURES, weights)?));
    }
    encoder.eval();
    encoder.freeze();
    Ok(encoder)
}

/// A slice as `[voxels, echoes]`, and the share of water in each voxel.
fn scan(rng: &Generator, decay: &Tensor) -> Result<(Tensor, Tensor)> {
    let water = rng.uniform(&[VOXELS, 1], 0.0, 1.0)?;
    let noise = rng.uniform(&[VOXELS, ECHOES], -0.1, 0.1)?;
    Ok((water.mul(decay)?.add(&noise)?, water))
}

fn train(lab: &Lab) -> Result<()> {
    let encoder = shared_encoder(&lab.rng("encoder"))?;

    // A small branch and a head adapt it to this hospital's scanner.
    let init = lab.rng("model");
    let local = Sequential::new().push(Linear::new(ECHOES, LOCAL_FEATURES, &init)?).push(Tanh);
    let head = Linear::new(FEATURES + LOCAL_FEATURES, 1, &init)?;
    let optimizer = Optimizer::adam([local.parameters(), head.parameters()].concat(), 1e-2)?;

    let data = lab.rng("data");
    let decay: Vec<f32> = (0..ECHOES).map(|echo| (-0.2 * echo as f32).exp()).collect();
    let decay = Tensor::from_slice(&decay, &[1, ECHOES], lab.device())?;

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let (echoes, water) = scan(&data, &decay)?;

        optimizer.zero_grad();
        let general = encoder.forward(&echoes)?;
        let features = Tensor::cat([&general, &local.forward(&echoes)?], 1)?;
        let loss = head.forward(&features)?.mse_loss(&water)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss.item()?);
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[STEPS - 1]);
    lab.report("mean_loss", losses.iter().sum::<f32>() / STEPS as f32);
    Ok(())
}
