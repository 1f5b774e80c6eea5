//! Two steps on four ranks, which the book plays op by op. Each rank has a quarter of each layer.

use kindling::distributed::{all_gather, reduce_scatter};
use kindling::optim::Optimizer;
use kindling::{Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

fn main() -> ExitCode {
    lab::run(train)
}

fn train(lab: &Lab) -> Result<()> {
    let (rng, devices) = (lab.rng("all"), lab.devices());
    let draw = |rows, scale| -> Result<Vec<Tensor>> {
        devices.iter().map(|it| rng.on(it).normal(&[rows, 256])?.scale(scale)).collect()
    };
    // For each layer, 64 of its 256 rows on each rank.
    let mut layers = Vec::new();
    for _ in 0..3 {
        layers.push(each(&draw(64, 0.06)?, |shard| shard.requires_grad_(true))?);
    }
    let optimizer = Optimizer::adam(layers.concat(), 1e-3)?;

    for _ in lab.steps(0..2) {
        optimizer.zero_grad();
        let mut inputs = vec![draw(32, 1.0)?];
        for shards in &layers {
            inputs.push(forward(shards, &inputs[inputs.len() - 1])?);
        }
        // The loss is the mean of the outputs.
        let mut grads = each(&inputs.pop().expect("there are layers"), |output| {
            Tensor::full(output.shape(), 1.0 / output.numel() as f32, output.device())
        })?;
        for (shards, inputs) in layers.iter().zip(inputs).rev() {
            grads = backward(shards, &inputs, &grads)?;
        }
        optimizer.step()?;
    }
    Ok(())
}

/// It records no graph, which would keep the gathered weights.
fn forward(shards: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let _guard = kindling::no_grad();
    let weights = all_gather(shards, 0)?;
    inputs.iter().zip(&weights).map(|(x, weight)| x.linear(weight, None)?.tanh()).collect()
}

/// From the gradients of a layer's outputs to those of its inputs.
fn backward(shards: &[Tensor], inputs: &[Tensor], grads: &[Tensor]) -> Result<Vec<Tensor>> {
    let leaf = |tensor: &Tensor| tensor.detach().requires_grad_(true);
    let weights = each(&all_gather(shards, 0)?, leaf)?;
    let inputs = each(inputs, leaf)?;
    for ((x, weight), grad) in inputs.iter().zip(&weights).zip(grads) {
        x.linear(weight, None)?.tanh()?.backward_with(grad, false)?;
    }
    let whole = Vec::from_iter(weights.iter().filter_map(Tensor::grad));
    let sums = reduce_scatter(&whole, 0)?;
    for (shard, sum) in shards.iter().zip(&sums) {
        shard.set_grad(Some(sum))?;
    }
    Ok(inputs.iter().filter_map(Tensor::grad).collect())
}

fn each(ranks: &[Tensor], work: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    ranks.iter().map(work).collect()
}
