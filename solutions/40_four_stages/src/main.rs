//! Trains a classifier of radio signals as a pipeline, with one stage on each of four devices.

mod pipeline;
mod schedule;

use kindling::nn::{Gelu, Linear, Module, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result};
use lab::Lab;
use pipeline::Pipeline;
use std::process::ExitCode;

const STAGES: usize = 4;
const WIDTH: usize = 16;
const HIDDEN: usize = 512;
const SYMBOLS: usize = 256;
const ROWS: usize = 4096;
const MICRO_BATCHES: usize = 16;
const STEPS: usize = 3;

fn main() -> ExitCode {
    lab::run(train)
}

fn layers_of(stage: usize, init: &Generator) -> Result<Sequential> {
    let layers = Sequential::new()
        .push(Linear::new(WIDTH, HIDDEN, init)?)
        .push(Gelu)
        .push(Linear::new(HIDDEN, WIDTH, init)?);
    Ok(if stage == STAGES - 1 { layers.push(Linear::new(WIDTH, SYMBOLS, init)?) } else { layers })
}

fn learn(lab: &Lab, pipeline: &mut Pipeline, data: &Generator) -> Result<f32> {
    // A signal is the waveform of its symbol, with noise.
    let symbols = data.indices(&[ROWS], SYMBOLS)?;
    let waveforms = lab.rng("waveforms").uniform(&[SYMBOLS, WIDTH], -8.0, 8.0)?;
    let signals = symbols.embedding(&waveforms)?.add(&data.normal(&[ROWS, WIDTH])?)?;
    let symbols = symbols.to_device(&lab.devices()[STAGES - 1])?;

    pipeline.step(&signals, &symbols)?.sum()?.item()
}

fn train(lab: &Lab) -> Result<()> {
    let on_its_device =
        |(stage, device)| layers_of(stage, &lab.rng(&format!("stage {stage}")).on(device));
    let stages = lab.devices().iter().enumerate().map(on_its_device).collect::<Result<Vec<_>>>()?;
    let optimizer = Optimizer::adam(stages.iter().flat_map(Module::parameters).collect(), 3e-3)?;
    let mut pipeline = Pipeline::new(stages, lab.devices());
    let data = lab.rng("signals");

    for _ in lab.steps(0..STEPS) {
        lab.report("perplexity", learn(lab, &mut pipeline, &data)?.exp());
        optimizer.step()?;
        optimizer.zero_grad();
    }
    Ok(())
}
