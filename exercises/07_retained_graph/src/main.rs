//! Hears the pitch and the loudness of a sung note, with one trunk and a head for each.

use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const FRAMES: usize = 1024;
const BANDS: usize = 16;
const FEATURES: usize = 32;
const HEAD_WIDTH: usize = 96;
const STEPS: usize = 30;

fn main() -> ExitCode {
    lab::run(train)
}

/// Frames of a spectrogram, and what a listener would say of each.
#[derive(Clone)]
struct Take {
    spectra: Tensor,
    pitch: Tensor,
    loudness: Tensor,
}

fn sing(rng: &Generator) -> Result<Take> {
    let octaves: Vec<f32> = (0..BANDS).map(|band| band as f32 / 4.0 - 2.0).collect();
    let octaves = Tensor::from_slice(&octaves, &[BANDS, 1], rng.device())?;
    let pitch = rng.uniform(&[FRAMES, 1], -1.5, 1.5)?;
    let loudness = rng.uniform(&[FRAMES, 1], 0.5, 2.0)?;
    let distance = pitch.sub(&octaves.transpose(0, 1)?)?.abs()?;
    let spectra = distance.scale(-2.0)?.exp()?.mul(&loudness)?;
    Ok(Take { spectra, pitch, loudness })
}

fn head(init: &Generator) -> Result<Sequential> {
    Ok(Sequential::new()
        .push(Linear::new(FEATURES, HEAD_WIDTH, init)?)
        .push(Relu)
        .push(Linear::new(HEAD_WIDTH, 1, init)?))
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let trunk = Sequential::new().push(Linear::new(BANDS, FEATURES, &init)?).push(Relu);
    let (pitch_head, loudness_head) = (head(&init)?, head(&init)?);
    let parameters = [trunk.parameters(), pitch_head.parameters(), loudness_head.parameters()];
    let optimizer = Optimizer::adam(parameters.concat(), 5e-3)?;

    let singer = lab.rng("data");
    let mut first_take = None;
    let mut curves = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let take = sing(&singer)?;
        first_take.get_or_insert(take.clone());

        optimizer.zero_grad();
        let features = trunk.forward(&take.spectra)?;
        let pitch_loss = pitch_head.forward(&features)?.mse_loss(&take.pitch)?;
        let loudness_loss = loudness_head.forward(&features)?.mse_loss(&take.loudness)?;
        pitch_loss.backward_retain_graph()?;
        loudness_loss.backward()?;
        optimizer.step()?;
        curves.push([pitch_loss, loudness_loss]);
    }

    for (task, name) in ["pitch", "loudness"].into_iter().enumerate() {
        let curve: Vec<f32> = curves.iter().map(|pair| pair[task].item()).collect::<Result<_>>()?;
        println!("{name}: loss {:.4} at first, {:.4} at last", curve[0], curve[STEPS - 1]);
        lab.report(&format!("mean_{name}_loss"), curve.iter().sum::<f32>() / STEPS as f32);
    }

    // Listen to the first take again, now that the model has learnt.
    let take = first_take.expect("there was a step");
    let heard = loudness_head.forward(&trunk.forward(&take.spectra)?)?;
    lab.report("first_take_loudness", heard.mean()?.item()?);
    Ok(())
}
