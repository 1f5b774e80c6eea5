//! Learns a particle's energy from the shower that it leaves in a simulated calorimeter.

use kindling::nn::{LayerNorm, Linear, Module, Parts, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const CELLS: usize = 192;
const BLOCKS: usize = 16;
const BATCH: usize = 64;
const STEPS: usize = 10;

fn main() -> ExitCode {
    lab::run(train)
}

struct Block {
    norm: LayerNorm,
    linear: Linear,
}

impl Block {
    fn new(init: &Generator) -> Result<Self> {
        let norm = LayerNorm::new(CELLS, init.device())?;
        Ok(Self { norm, linear: Linear::new(CELLS, CELLS, init)? })
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let change = self.linear.forward(&self.norm.forward(x)?)?.tanh()?;
        x.add(&change.scale(1.0 / BLOCKS as f32)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("norm", &self.norm).child("linear", &self.linear)
    }
}

struct Calorimeter {
    /// How strongly each cell responds to a shower.
    response: Tensor,
    rng: Generator,
}

impl Calorimeter {
    fn new(rng: Generator) -> Result<Self> {
        Ok(Self { response: rng.uniform(&[1, CELLS], 0.0, 1.0)?, rng })
    }

    /// What the cells read in some events, and the energy of the particle in each.
    fn events(&self) -> Result<(Tensor, Tensor)> {
        let energy = self.rng.uniform(&[BATCH, 1], 0.5, 2.0)?;
        let noise = self.rng.uniform(&[BATCH, CELLS], -0.3, 0.3)?;
        Ok((energy.mul(&self.response)?.add(&noise)?, energy))
    }
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let mut model = Sequential::new();
    for _ in 0..BLOCKS {
        model = model.push(Block::new(&init)?);
    }
    let model = model.push(Linear::new(CELLS, 1, &init)?);
    let optimizer = Optimizer::sgd(model.parameters(), 1e-3)?;
    let calorimeter = Calorimeter::new(lab.rng("data"))?;

    let mut total = Tensor::zeros(&[], lab.device())?;
    for step in lab.steps(1..=STEPS) {
        let (cells, energy) = calorimeter.events()?;
        let loss = model.forward(&cells)?.mse_loss(&energy)?;
        total = total.add(&loss.detach())?;

        optimizer.zero_grad();
        loss.backward()?;
        optimizer.step()?;

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("mean_loss", total.item()? / STEPS as f32);
    Ok(())
}
