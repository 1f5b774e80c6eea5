//! Learns the hum of a healthy transformer from short clips, and then listens to a whole grid.
//! The worse it predicts the next sample, the more likely a fault.

use kindling::nn::{Linear, Module, RnnCell};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const HIDDEN: usize = 32;
const CHUNK: usize = 16;
const CLIPS: usize = 32;
const UPDATES: usize = 20;
const MICROPHONES: usize = 256;
const CHUNKS: usize = 24;
const RADIANS_PER_SAMPLE: f32 = 0.7;

fn main() -> ExitCode {
    lab::run(monitor)
}

/// Microphones that hear one hum, each with its own strength and phase.
struct Recording {
    mix: Tensor,
    noise: Generator,
}

impl Recording {
    fn new(microphones: usize, rng: &Generator) -> Result<Self> {
        Ok(Self { mix: rng.uniform(&[2, microphones], -1.0, 1.0)?, noise: rng.clone() })
    }

    /// `[samples, microphones]`. A chunk runs one sample into the next, to check the last guess.
    fn chunk(&self, index: usize) -> Result<Tensor> {
        let times = index * CHUNK..=(index + 1) * CHUNK;
        let angles = times.map(|time| time as f32 * RADIANS_PER_SAMPLE);
        let waves: Vec<f32> = angles.flat_map(|angle| [angle.sin(), angle.cos()]).collect();
        let waves = Tensor::from_slice(&waves, &[CHUNK + 1, 2], self.mix.device())?;
        let hum = waves.matmul(&self.mix)?;
        hum.add(&self.noise.uniform(hum.shape(), -0.2, 0.2)?)
    }
}

struct Predictor {
    cell: RnnCell,
    readout: Linear,
}

impl Predictor {
    /// After each sample, guesses the next. Returns the mean error, and the last state.
    fn listen(&self, sound: &Tensor, start: &Tensor) -> Result<(Tensor, Tensor)> {
        let mut state = start.clone();
        let mut guesses = Vec::new();
        for time in 0..CHUNK {
            let sample = sound.narrow(0, time, 1)?.reshape(&[sound.shape()[1], 1])?;
            state = self.cell.step(&sample, &state)?;
            guesses.push(self.readout.forward(&state)?);
        }
        let truth = sound.narrow(0, 1, CHUNK)?.transpose(0, 1)?;
        Ok((Tensor::cat(&guesses, 1)?.mse_loss(&truth)?, state))
    }
}

fn fit(lab: &Lab) -> Result<Predictor> {
    let (init, clips) = (lab.rng("model"), lab.rng("clips"));
    let (cell, readout) = (RnnCell::new(1, HIDDEN, &init)?, Linear::new(HIDDEN, 1, &init)?);
    let optimizer = Optimizer::adam([cell.parameters(), readout.parameters()].concat(), 1e-2)?;
    let model = Predictor { cell, readout };

    let silence = Tensor::zeros(&[CLIPS, HIDDEN], lab.device())?;
    for update in 1..=UPDATES {
        let sound = Recording::new(CLIPS, &clips)?.chunk(0)?;
        optimizer.zero_grad();
        let (loss, _) = model.listen(&sound, &silence)?;
        loss.backward()?;
        optimizer.step()?;
        if update == 1 || update == UPDATES {
            println!("update {update}: loss {:.4}", loss.item()?);
        }
    }
    Ok(model)
}

fn monitor(lab: &Lab) -> Result<()> {
    let model = fit(lab)?;
    let grid = Recording::new(MICROPHONES, &lab.rng("grid"))?;

    let mut state = Tensor::zeros(&[MICROPHONES, HIDDEN], lab.device())?;
    let mut scores = Vec::new();
    for index in lab.steps(0..CHUNKS) {
        let (error, next) = model.listen(&grid.chunk(index)?, &state)?;
        scores.push(error.item()?);
        state = next;
    }

    lab.report("mean_score", scores.iter().sum::<f32>() / CHUNKS as f32);
    Ok(())
}
