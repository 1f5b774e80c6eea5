//! Learns to read a machine's load from 64 vibration sensors.

use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const SENSORS: usize = 64;
const HIDDEN: usize = 128;
const BATCH: usize = 256;
const STEPS: usize = 30;

fn main() -> ExitCode {
    lab::run(train)
}

/// Sensor readings, and the load behind each.
fn readings(rng: &Generator, response: &Tensor) -> Result<(Tensor, Tensor)> {
    let x = rng.uniform(&[BATCH, SENSORS], -1.0, 1.0)?;
    let load = x.matmul(response)?.tanh()?;
    Ok((x, load))
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let model = Sequential::new()
        .push(Linear::new(SENSORS, HIDDEN, &init)?)
        .push(Relu)
        .push(Linear::new(HIDDEN, HIDDEN, &init)?)
        .push(Relu)
        .push(Linear::new(HIDDEN, 1, &init)?);
    let optimizer = Optimizer::adam(model.parameters(), 3e-3)?;

    let (data, wear) = (lab.rng("data"), lab.rng("wear"));
    let response = data.uniform(&[SENSORS, 1], -0.3, 0.3)?;
    let mut worn_total = Tensor::zeros(&[], lab.device())?;

    for step in lab.steps(1..=STEPS) {
        let (x, load) = readings(&data, &response)?;

        optimizer.zero_grad();
        let loss = model.forward(&x)?.mse_loss(&load)?;
        loss.backward()?;
        optimizer.step()?;

        // Sensors in the field are noisier than these, so log the error with worn ones too.
        let worn = x.add(&wear.uniform(x.shape(), -0.2, 0.2)?)?;
        let worn_error = model.forward(&worn)?.sub(&load)?.abs()?.mean()?;
        worn_total = worn_total.add(&worn_error)?;

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("mean_worn_error", worn_total.item()? / STEPS as f32);
    Ok(())
}
