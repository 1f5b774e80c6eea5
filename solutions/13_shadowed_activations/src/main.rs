//! Learns a galaxy's redshift from its brightness in five filters, and then applies that to a survey.

use kindling::nn::{LayerNorm, Linear, Module, Parts};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor, no_grad};
use lab::Lab;
use std::process::ExitCode;

const FILTERS: usize = 5;
const WIDTH: usize = 16;
const BATCH: usize = 128;
const STEPS: usize = 20;
const TILES: usize = 4;
const GALAXIES_IN_TILE: usize = 16_384;

fn main() -> ExitCode {
    lab::run(train)
}

struct Estimator {
    linear: [Linear; 4],
    norm: [LayerNorm; 4],
    head: Linear,
}

impl Estimator {
    fn new(init: &Generator) -> Result<Self> {
        let linear = |inputs| Linear::new(inputs, WIDTH, init);
        let norm = || LayerNorm::new(WIDTH, init.device());
        Ok(Self {
            linear: [linear(FILTERS)?, linear(WIDTH)?, linear(WIDTH)?, linear(WIDTH)?],
            norm: [norm()?, norm()?, norm()?, norm()?],
            head: Linear::new(WIDTH, 1, init)?,
        })
    }
}

impl Module for Estimator {
    fn forward(&self, brightness: &Tensor) -> Result<Tensor> {
        let mut x = self.linear[0].forward(brightness)?;
        x = self.norm[0].forward(&x)?;
        x = x.tanh()?;
        x = self.linear[1].forward(&x)?;
        x = self.norm[1].forward(&x)?;
        x = x.tanh()?;
        x = self.linear[2].forward(&x)?;
        x = self.norm[2].forward(&x)?;
        x = x.tanh()?;
        x = self.linear[3].forward(&x)?;
        x = self.norm[3].forward(&x)?;
        x = x.tanh()?;
        self.head.forward(&x)
    }

    fn parts(&self) -> Parts<'_> {
        let mut parts = Parts::new().child("head", &self.head);
        for (i, (linear, norm)) in self.linear.iter().zip(&self.norm).enumerate() {
            parts = parts.child(&format!("linear{i}"), linear).child(&format!("norm{i}"), norm);
        }
        parts
    }
}

/// Each galaxy's brightness in the filters, and its redshift.
fn observe(rng: &Generator, count: usize) -> Result<(Tensor, Tensor)> {
    let reddening = Tensor::from_slice(&[-1.0, -0.5, 0.0, 0.5, 1.0], &[1, FILTERS], rng.device())?;
    let redshift = rng.uniform(&[count, 1], 0.0, 2.0)?;
    let noise = rng.uniform(&[count, FILTERS], -0.2, 0.2)?;
    Ok((redshift.mul(&reddening)?.add(&noise)?, redshift))
}

fn train(lab: &Lab) -> Result<()> {
    let model = Estimator::new(&lab.rng("model"))?;
    let optimizer = Optimizer::sgd(model.parameters(), 1e-2)?;

    let data = lab.rng("data");
    for step in lab.steps(1..=STEPS) {
        let (brightness, redshift) = observe(&data, BATCH)?;
        optimizer.zero_grad();
        let loss = model.forward(&brightness)?.mse_loss(&redshift)?;
        loss.backward()?;
        optimizer.step()?;
        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    let _guard = no_grad();
    let sky = lab.rng("survey");
    let mut total = Tensor::zeros(&[], lab.device())?;
    for _ in lab.steps(0..TILES) {
        let (brightness, _) = observe(&sky, GALAXIES_IN_TILE)?;
        total = total.add(&model.forward(&brightness)?.mean()?)?;
    }

    lab.report("mean_redshift", total.item()? / TILES as f32);
    Ok(())
}
