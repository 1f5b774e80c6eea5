//! Learns to tell speech from silence, frame by frame, in recorded telephone calls.

use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

/// The frequency bands of one frame, which is 10 ms of sound.
const BANDS: usize = 8;
const HIDDEN: usize = 256;
/// The clips in a batch.
const CLIPS: usize = 16;
/// The frames of a clip in each bucket. Clips of like length share a batch, so little is padding.
const BUCKETS: [usize; 10] = [1056, 864, 1312, 992, 800, 1184, 1376, 928, 1248, 1120];

fn main() -> ExitCode {
    lab::run(train)
}

struct Batch {
    /// `[clips, frames, bands]`: the energy in each band.
    energy: Tensor,
    /// `[clips, frames, 1]`: how likely it is that someone is speaking.
    speech: Tensor,
}

struct Corpus {
    rng: Generator,
    /// How much each band says about a voice.
    voice: Tensor,
}

impl Corpus {
    fn open(rng: Generator) -> Result<Self> {
        let voice = rng.uniform(&[BANDS, 1], -2.0, 2.0)?;
        Ok(Self { rng, voice })
    }

    /// The order in which the buckets are taught. Easy ones first: it steadies the early updates.
    fn syllabus(&self) -> Vec<usize> {
        let mut buckets = BUCKETS.to_vec();
        buckets.sort_unstable();
        buckets
    }

    /// The batch of one bucket. It is the same whenever it is asked for.
    fn batch(&self, frames: usize) -> Result<Batch> {
        let rng = self.rng.stream(&format!("bucket {frames}"));
        let energy = rng.uniform(&[CLIPS, frames, BANDS], -1.0, 1.0)?;
        let speech = energy.matmul(&self.voice)?.sigmoid()?;
        Ok(Batch { energy, speech })
    }
}

/// The loss over all frames so far.
struct Meter {
    total: Tensor,
    frames: usize,
}

impl Meter {
    fn add(&mut self, loss: &Tensor, frames: usize) -> Result<()> {
        self.total = self.total.add(&loss.scale(frames as f32)?)?;
        self.frames += frames;
        Ok(())
    }

    fn mean(&self) -> Result<f32> {
        Ok(self.total.item()? / self.frames as f32)
    }
}

fn detector(init: &Generator) -> Result<Sequential> {
    Ok(Sequential::new()
        .push(Linear::new(BANDS, HIDDEN, init)?)
        .push(Relu)
        .push(Linear::new(HIDDEN, 1, init)?))
}

/// Adds the batch's gradients to the model's, and returns its loss.
fn learn(model: &Sequential, batch: &Batch) -> Result<Tensor> {
    let loss = model.forward(&batch.energy)?.sigmoid()?.mse_loss(&batch.speech)?;
    loss.backward()?;
    Ok(loss.detach())
}

fn train(lab: &Lab) -> Result<()> {
    let corpus = Corpus::open(lab.rng("corpus"))?;
    let model = detector(&lab.rng("model"))?;
    let optimizer = Optimizer::adam(model.parameters(), 3e-3)?;
    let mut meter = Meter { total: Tensor::zeros(&[], lab.device())?, frames: 0 };

    for (step, frames) in lab.steps((1..).zip(corpus.syllabus())) {
        let batch = corpus.batch(frames)?;

        optimizer.zero_grad();
        let loss = learn(&model, &batch)?;
        optimizer.step()?;
        meter.add(&loss, frames)?;

        if step == 1 || step == BUCKETS.len() {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("mean_loss", meter.mean()?);
    Ok(())
}
