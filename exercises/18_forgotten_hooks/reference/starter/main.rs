//! Predicts how many birds of each species live at each site of a survey, season by season.

use kindling::nn::{Linear, Module, Parts, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Generator, HookHandle, Result, Tensor};
use lab::Lab;
use std::cell::RefCell;
use std::process::ExitCode;
use std::rc::Rc;

const SITES: usize = 4096;
const MEASUREMENTS: usize = 6;
const NICHES: usize = 64;
const SPECIES: usize = 4;
const SEASONS: usize = 3;
const EPOCHS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

/// From a site's measurements to the niches that it offers, and from those to the birds.
struct Abundance {
    niches: Sequential,
    birds: Linear,
}

impl Abundance {
    fn new(rng: &Generator) -> Result<Self> {
        let niches = Sequential::new().push(Linear::new(MEASUREMENTS, NICHES, rng)?).push(Tanh);
        Ok(Self { niches, birds: Linear::new(NICHES, SPECIES, rng)? })
    }
}

impl Module for Abundance {
    fn forward(&self, habitat: &Tensor) -> Result<Tensor> {
        self.birds.forward(&self.niches.forward(habitat)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("niches", &self.niches).child("birds", &self.birds)
    }
}

/// Adds up a layer's output over the seasons, to map the niches that last all year.
struct NicheMap {
    /// `[sites, niches]`
    total: Rc<RefCell<Tensor>>,
    _hook: HookHandle,
}

impl NicheMap {
    fn start(lab: &Lab, layer: &Sequential) -> Result<Self> {
        let total = Rc::new(RefCell::new(Tensor::zeros(&[SITES, NICHES], lab.device())?));
        let sum = Rc::clone(&total);
        let hook = layer.register_forward_hook(move |_, _, output| {
            let updated = sum.borrow().add(&output.detach())?;
            sum.replace(updated);
            Ok(())
        })?;
        Ok(Self { total, _hook: hook })
    }

    /// The strength of the average niche: near one, the layer is saturated.
    fn finish(self) -> Result<f32> {
        Ok(self.total.borrow().abs()?.mean()?.item()? / SEASONS as f32)
    }
}

/// One season's measurements, and the logarithm of the counts.
struct Survey {
    habitat: Tensor,
    counts: Tensor,
}

fn surveys(rng: &Generator) -> Result<Vec<Survey>> {
    let terrain = rng.uniform(&[SITES, MEASUREMENTS], -1.0, 1.0)?;
    let preferences = rng.uniform(&[MEASUREMENTS, SPECIES], -1.0, 1.0)?;
    let season = |_| {
        let habitat = terrain.add(&rng.uniform(&[MEASUREMENTS], -0.3, 0.3)?)?;
        Ok(Survey { counts: habitat.matmul(&preferences)?.tanh()?, habitat })
    };
    (0..SEASONS).map(season).collect()
}

/// Trains on each season once, and returns the mean loss.
fn run_epoch(lab: &Lab, model: &Abundance, optimizer: &Optimizer, year: &[Survey]) -> Result<f32> {
    let mut total = 0.0;
    for survey in lab.steps(year) {
        optimizer.zero_grad();
        let loss = model.forward(&survey.habitat)?.mse_loss(&survey.counts)?;
        loss.backward()?;
        optimizer.step()?;
        total += loss.item()?;
    }
    Ok(total / year.len() as f32)
}

fn train(lab: &Lab) -> Result<()> {
    let model = Abundance::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adam(model.parameters(), 1e-2)?;
    optimizer.register_step_hook(|optimizer| optimizer.set_lr(optimizer.lr() * 0.95));
    let year = surveys(&lab.rng("data"))?;

    let mut strength = 0.0;
    for epoch in 1..=EPOCHS {
        let map = NicheMap::start(lab, &model.niches)?;
        let loss = run_epoch(lab, &model, &optimizer, &year)?;
        strength += map.finish()?;

        if epoch == 1 || epoch == EPOCHS {
            println!("epoch {epoch}: loss {loss:.4}");
        }
    }

    lab.report("mean_niche_strength", strength / EPOCHS as f32);
    Ok(())
}
