//! Two steps of training, which the book plays op by op. The scores have no graphs.

use kindling::nn::{Linear, Module};
use kindling::optim::Optimizer;
use kindling::{Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

fn main() -> ExitCode {
    lab::run(train)
}

fn predict([first, second]: &[Linear; 2], x: &Tensor) -> Result<Tensor> {
    let hidden = first.forward(x)?;
    let hidden = hidden.tanh()?;
    second.forward(&hidden)
}

fn train(lab: &Lab) -> Result<()> {
    let rng = lab.rng("all");
    let model = [Linear::new(64, 256, &rng)?, Linear::new(256, 64, &rng)?];
    let optimizer = Optimizer::adam(model.iter().flat_map(Linear::parameters).collect(), 1e-3)?;
    let held_out = rng.normal(&[256, 64])?;
    let mut scores = Vec::new();

    for _ in lab.steps(0..2) {
        optimizer.zero_grad();
        let batch = rng.normal(&[256, 64])?;
        let loss = predict(&model, &batch)?.mse_loss(&batch)?;
        loss.backward()?;
        optimizer.step()?;

        let _guard = kindling::no_grad();
        let score = predict(&model, &held_out)?.mse_loss(&held_out)?;
        scores.push(score);
    }
    lab.report("last_score", scores[1].item()?);
    Ok(())
}
