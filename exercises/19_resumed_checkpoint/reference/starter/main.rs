//! The nightly job of a film recommender: it carries on from last night with today's ratings.

use kindling::nn::{Module, Parts, StateDict};
use kindling::optim::Optimizer;
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use std::path::Path;
use std::process::ExitCode;

const VIEWERS: usize = 24_576;
const FILMS: usize = 24_576;
const FACTORS: usize = 32;
const ACTIVE_VIEWERS: usize = 32;
const BATCH: usize = 1024;
const STEPS: usize = 10;

fn main() -> ExitCode {
    lab::run(train)
}

/// A rating is the product of a viewer's tastes and a film's traits.
struct Recommender {
    tastes: Tensor,
    traits: Tensor,
}

impl Recommender {
    fn blank(device: &Device) -> Result<Self> {
        let table = |rows| Tensor::zeros(&[rows, FACTORS], device)?.requires_grad_(true);
        Ok(Self { tastes: table(VIEWERS)?, traits: table(FILMS)? })
    }
}

impl Module for Recommender {
    /// From `[2, batch]` indices, viewers above films, to `[1, batch]` ratings.
    fn forward(&self, pairs: &Tensor) -> Result<Tensor> {
        let tastes = pairs.narrow(0, 0, 1)?.embedding(&self.tastes)?;
        tastes.mul(&pairs.narrow(0, 1, 1)?.embedding(&self.traits)?)?.sum_dim(2, false)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().parameter("tastes", &self.tastes).parameter("traits", &self.traits)
    }
}

/// What one night hands to the next.
struct Checkpoint {
    night: usize,
    weights: StateDict,
}

impl Checkpoint {
    fn load(path: &Path, device: &Device) -> Result<Self> {
        let mut weights = StateDict::load(path, device)?;
        let night = weights.remove("night").expect("`save` has written it").item()? as usize;
        Ok(Self { night, weights })
    }

    fn save(mut self, path: &Path) -> Result<()> {
        self.weights.insert("night", Tensor::full(&[], self.night as f32, &Device::host())?);
        self.weights.save(path)
    }
}

/// Stands in for the world, on the host. It leaves last night's file at `path`, and returns the
/// truth of today: the films are as they were, and the active viewers have changed their minds.
fn simulate(rng: &Generator, path: &Path) -> Result<Recommender> {
    let table = |rows| rng.uniform(&[rows, FACTORS], -1.0, 1.0);
    let yesterday = Recommender { tastes: table(VIEWERS)?, traits: table(FILMS)? };
    Checkpoint { night: 40, weights: yesterday.state_dict() }.save(path)?;
    Ok(Recommender { tastes: table(ACTIVE_VIEWERS)?, ..yesterday })
}

/// Who watched what, and how they rated it.
fn ratings(rng: &Generator, truth: &Recommender, device: &Device) -> Result<(Tensor, Tensor)> {
    let viewers = rng.indices(&[1, BATCH], ACTIVE_VIEWERS)?;
    let pairs = Tensor::cat([&viewers, &rng.indices(&[1, BATCH], FILMS)?], 0)?;
    Ok((pairs.to_device(device)?, truth.forward(&pairs)?.to_device(device)?))
}

fn train(lab: &Lab) -> Result<()> {
    let path = lab.scratch_file("recommender.safetensors")?;
    let data = lab.rng("data").on(&Device::host());
    let truth = simulate(&data, &path)?;

    let model = Recommender::blank(lab.device())?;
    let resumed = Checkpoint::load(&path, lab.device())?;
    model.load_state_dict(&resumed.weights)?;
    let tonight = Checkpoint { night: resumed.night + 1, weights: model.state_dict() };
    // Each rating touches one row of each table, so the rate is high. It falls night by night.
    let optimizer = Optimizer::sgd(model.parameters(), 64.0 / (tonight.night as f32).sqrt())?;

    let mut total = 0.0;
    for step in lab.steps(1..=STEPS) {
        let (pairs, stars) = ratings(&data, &truth, lab.device())?;

        optimizer.zero_grad();
        let loss = model.forward(&pairs)?.mse_loss(&stars)?;
        loss.backward()?;
        optimizer.step()?;
        total += loss.item()?;

        if step == 1 || step == STEPS {
            println!("night {}, step {step}: loss {:.4}", tonight.night, loss.item()?);
        }
    }

    lab.report("mean_loss", total / STEPS as f32);
    tonight.save(&path)
}
