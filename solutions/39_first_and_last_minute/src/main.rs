//! Fine-tunes the top of a deep network that is sharded over four devices, and saves the network.

mod model;

use kindling::distributed::all_reduce;
use kindling::nn::StateDict;
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use model::{LAYERS, Layer, WIDTH, initial_weight};
use std::process::ExitCode;

const TUNED_LAYERS: usize = 2;
const ROWS: usize = 8;
const STEPS: usize = 4;

fn main() -> ExitCode {
    lab::run(train)
}

fn build(lab: &Lab) -> Result<Vec<Layer>> {
    // Every rank draws from the same streams, so the ranks agree on the weights.
    let on_each_rank = |number: usize| -> Result<Vec<Tensor>> {
        let stream = || lab.rng(&format!("layer {number}"));
        lab.devices().iter().map(|device| initial_weight(&stream().on(device))).collect()
    };
    (0..LAYERS).map(|number| Layer::shard(&on_each_rank(number)?)).collect()
}

fn save(lab: &Lab, layers: &[Layer]) -> Result<()> {
    for rank in 0..lab.devices().len() {
        let mut state = StateDict::new();
        for (number, layer) in layers.iter().enumerate() {
            state.insert(format!("{number}.weight"), layer.shards[rank].detach());
        }
        state.save(lab.scratch_file(&format!("model.{rank}.safetensors"))?)?;
    }
    Ok(())
}

/// Each rank learns to clean its own noisy spectra. Returns the mean of the ranks' losses.
fn learn(lab: &Lab, layers: &[Layer], data: &Generator) -> Result<f32> {
    let (mut clean, mut x) = (Vec::new(), Vec::new());
    for device in lab.devices() {
        let spectra = data.on(device).normal(&[ROWS, WIDTH])?;
        x.push(spectra.add(&data.on(device).normal(&[ROWS, WIDTH])?)?);
        clean.push(spectra);
    }
    for layer in layers {
        x = layer.forward(&x)?;
    }
    let losses = x.iter().zip(&clean).map(|(x, clean)| x.mse_loss(clean));
    let losses = losses.collect::<Result<Vec<_>>>()?;
    let loss = all_reduce(&losses)?[0].scale(1.0 / losses.len() as f32)?;
    loss.backward()?;
    loss.item()
}

fn train(lab: &Lab) -> Result<()> {
    let layers = build(lab)?;
    let tuned = layers[LAYERS - TUNED_LAYERS..].iter().flat_map(|layer| &layer.shards);
    let tuned = tuned.map(|shard| shard.requires_grad_(true)).collect::<Result<_>>()?;
    let optimizer = Optimizer::sgd(tuned, 1.0)?;
    let data = lab.rng("spectra");

    for _ in lab.steps(0..STEPS) {
        lab.report("loss", learn(lab, &layers, &data)?);
        optimizer.step()?;
        optimizer.zero_grad();
    }
    save(lab, &layers)
}
