//! Sends each support ticket to the right desk, by letting its words vote.

use kindling::nn::{Embedding, Module};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const DESKS: usize = 4;
const VOCABULARY: usize = 96;
const TICKETS: usize = 32;
const WORDS: usize = 8;
const EPOCHS: usize = 6;
const BATCHES: usize = 10;

fn main() -> ExitCode {
    lab::run(train)
}

/// A line of the training log.
struct Entry {
    epoch: usize,
    loss: Tensor,
}

fn epoch_mean(log: &[Entry], epoch: usize) -> Result<f32> {
    let mut sum = 0.0;
    for entry in log.iter().filter(|entry| entry.epoch == epoch) {
        sum += entry.loss.item()?;
    }
    Ok(sum / BATCHES as f32)
}

/// Tickets as word numbers, and the desk for each. A desk shares its words with its neighbours.
fn inbox(rng: &Generator) -> Result<(Tensor, Tensor)> {
    let (mut words, mut desks) = (Vec::new(), Vec::new());
    for _ in 0..TICKETS {
        let desk = rng.below(DESKS);
        let first = desk * VOCABULARY / DESKS;
        words.extend((0..WORDS).map(|_| ((first + rng.below(VOCABULARY / 2)) % VOCABULARY) as i64));
        desks.push(desk as i64);
    }
    let words = Tensor::from_indices(&words, &[TICKETS, WORDS], rng.device())?;
    Ok((words, Tensor::from_indices(&desks, &[TICKETS], rng.device())?))
}

fn train(lab: &Lab) -> Result<()> {
    let votes = Embedding::new(VOCABULARY, DESKS, &lab.rng("model"))?;
    let optimizer = Optimizer::adam(votes.parameters(), 0.05)?;
    let data = lab.rng("data");
    let mut log = Vec::new();

    for epoch in 1..=EPOCHS {
        for _ in lab.steps(0..BATCHES) {
            let (words, desks) = inbox(&data)?;
            optimizer.zero_grad();
            let loss = votes.forward(&words)?.mean_dim(1, false)?.cross_entropy(&desks)?;
            loss.backward()?;
            optimizer.step()?;
            log.push(Entry { epoch, loss });
        }
    }

    for epoch in 1..=EPOCHS {
        let mean = epoch_mean(&log, epoch)?;
        lab.report(&format!("epoch_{epoch}_loss"), mean);
        if epoch == 1 || epoch == EPOCHS {
            println!("epoch {epoch}: loss {mean:.4}");
        }
    }
    Ok(())
}
