//! Two steps on four ranks, which the book plays op by op. Each rank has all three layers.

use kindling::distributed::{all_reduce, broadcast};
use kindling::optim::Optimizer;
use kindling::{Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

fn main() -> ExitCode {
    lab::run(train)
}

fn train(lab: &Lab) -> Result<()> {
    let (rng, devices) = (lab.rng("all"), lab.devices());
    // For each layer, a copy on each rank.
    let mut layers = Vec::new();
    for _ in 0..3 {
        let copies = broadcast(&rng.normal(&[256, 256])?.scale(0.06)?, devices)?;
        layers.push(each(&copies, |copy| copy.requires_grad_(true))?);
    }
    let optimizer = Optimizer::adam(layers.concat(), 1e-3)?;

    for _ in lab.steps(0..2) {
        optimizer.zero_grad();
        for (rank, device) in devices.iter().enumerate() {
            let mut x = rng.on(device).normal(&[32, 256])?;
            for copies in &layers {
                x = x.linear(&copies[rank], None)?.tanh()?;
            }
            x.mean()?.backward()?;
        }
        for copies in &layers {
            let own = Vec::from_iter(copies.iter().filter_map(Tensor::grad));
            let sums = all_reduce(&own)?;
            for (copy, sum) in copies.iter().zip(&sums) {
                copy.set_grad(Some(sum))?;
            }
        }
        optimizer.step()?;
    }
    Ok(())
}

fn each(ranks: &[Tensor], work: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    ranks.iter().map(work).collect()
}
