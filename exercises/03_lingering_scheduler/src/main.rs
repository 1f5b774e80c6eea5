//! Five-fold cross-validation of a model that grades coffee from its spectrum.

use kindling::nn::{Linear, Module, Sequential, Tanh};
use kindling::optim::{LambdaLr, Optimizer};
use kindling::{Result, Tensor, no_grad};
use lab::Lab;
use std::cell::OnceCell;
use std::process::ExitCode;
use std::rc::Rc;

const FOLDS: usize = 5;
const FOLD_ROWS: usize = 32;
const BANDS: usize = 32;
const HIDDEN: usize = 256;
const EPOCHS: usize = 2;

fn main() -> ExitCode {
    lab::run(train)
}

/// Raises the learning rate over the first part of training, and then lets it fall.
struct OneCycle {
    total_steps: usize,
    warm_up_share: f32,
    schedule: OnceCell<LambdaLr>,
}

impl OneCycle {
    fn new(optimizer: &Optimizer, total_steps: usize) -> Result<Rc<Self>> {
        let cycle = Rc::new(Self { total_steps, warm_up_share: 0.3, schedule: OnceCell::new() });
        let this = Rc::clone(&cycle);
        let schedule = LambdaLr::new(optimizer, move |step| this.factor(step))?;
        cycle.schedule.get_or_init(|| schedule);
        Ok(cycle)
    }

    fn factor(&self, step: usize) -> f32 {
        let progress = step as f32 / self.total_steps as f32;
        let rising = progress / self.warm_up_share;
        let falling = (1.0 - progress) / (1.0 - self.warm_up_share);
        0.1 + 0.9 * rising.min(falling)
    }

    fn step(&self) -> Result<()> {
        self.schedule.get().expect("`new` has set it").step()
    }
}

/// Trains a fresh model on all folds but one, and returns its loss on that one.
fn validate_on(lab: &Lab, held_out: usize, spectra: &Tensor, grades: &Tensor) -> Result<f32> {
    let fold = |data: &Tensor, index: usize| data.narrow(0, index * FOLD_ROWS, FOLD_ROWS);
    let init = lab.rng("model");
    let model = Sequential::new()
        .push(Linear::new(BANDS, HIDDEN, &init)?)
        .push(Tanh)
        .push(Linear::new(HIDDEN, HIDDEN, &init)?)
        .push(Tanh)
        .push(Linear::new(HIDDEN, 1, &init)?);
    let optimizer = Optimizer::adam(model.parameters(), 2e-3)?;
    let scheduler = OneCycle::new(&optimizer, EPOCHS * (FOLDS - 1))?;

    let batches = (0..EPOCHS).flat_map(|_| 0..FOLDS).filter(|&index| index != held_out);
    let mut losses = Vec::new();
    for index in lab.steps(batches) {
        optimizer.zero_grad();
        let loss = model.forward(&fold(spectra, index)?)?.mse_loss(&fold(grades, index)?)?;
        loss.backward()?;
        optimizer.step()?;
        scheduler.step()?;
        losses.push(loss.item()?);
    }
    println!("fold {held_out}: loss {:.3} to {:.3}", losses[0], losses[losses.len() - 1]);

    let _guard = no_grad();
    model.forward(&fold(spectra, held_out)?)?.mse_loss(&fold(grades, held_out)?)?.item()
}

fn train(lab: &Lab) -> Result<()> {
    let data = lab.rng("data");
    let spectra = data.normal(&[FOLDS * FOLD_ROWS, BANDS])?;
    let grades = spectra.matmul(&data.uniform(&[BANDS, 1], -0.3, 0.3)?)?;

    let mut total = 0.0;
    for held_out in 0..FOLDS {
        total += validate_on(lab, held_out, &spectra, &grades)?;
    }
    lab.report("validation_loss", total / FOLDS as f32);
    Ok(())
}
