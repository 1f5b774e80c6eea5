//! Sorts X-ray pictures of welds into sound ones and three kinds of flaw.

mod average;
mod data;
mod diary;
mod evaluate;
mod model;

use average::Average;
use data::{Batch, Scanner};
use diary::{Activity, Diary};
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{Result, Tensor};
use lab::Lab;
use model::Inspector;
use std::process::ExitCode;

/// Names the random streams of this run.
const RUN: u32 = 100000;
const BATCH: usize = 24;
const HELD_OUT: usize = 96;
const BATCHES: usize = 3;
const EPOCHS: usize = 6;

fn main() -> ExitCode {
    lab::run(train)
}

fn learn(model: &Inspector, optimizer: &Optimizer, batch: &Batch) -> Result<Tensor> {
    optimizer.zero_grad();
    let loss = model.forward(&batch.pictures)?.cross_entropy(&batch.labels)?;
    loss.backward()?;
    optimizer.step()?;
    Ok(loss)
}

fn train(lab: &Lab) -> Result<()> {
    let model = Inspector::new(&lab.rng(&format!("model {RUN}")))?;
    let optimizer = Optimizer::adam(model.head.parameters(), 1e-2)?;
    let scanner = Scanner::new(lab.rng(&format!("welds {RUN}")))?;
    let held_out = scanner.scan(HELD_OUT)?;
    let mut average = Average::of(&model.head)?;
    let mut diary = Diary::default();

    for epoch in 1..=EPOCHS {
        let activity = Activity::watch(&model.head)?;
        for _ in lab.steps(0..BATCHES) {
            let batch = scanner.scan(BATCH)?;
            diary.note_loss(&learn(&model, &optimizer, &batch)?)?;
            diary.note_sample(&batch)?;
            average.update(&model.head)?;
        }
        let spread = activity.finish()?;
        let score = evaluate::score(&model, &held_out, BATCH)?;
        diary.note_epoch(score, &model)?;
        if epoch == 1 || epoch == EPOCHS {
            println!("epoch {epoch}: held-out loss {score:.4}, logits of size {spread:.3}");
        }
    }

    model.load_state_dict(diary.best_weights())?;
    lab.report("best_loss", evaluate::score(&model, &held_out, BATCH)?);
    lab.report("training_loss", diary.mean_loss()?);
    lab.report("drift", average.distance_to(&model.head)?);
    println!("the samples' brightness is {:.3}", diary.brightness()?);
    Ok(())
}
