//! Fully sharded data parallelism: each rank has a part of each batch, and a shard of each weight.

use crate::model::Block;
use crate::weight::ShardedWeight;
use kindling::{Result, Tensor};

/// Consecutive blocks, whose weights are gathered together and whose gradients are reduced together.
struct Unit {
    blocks: Vec<Block>,
    requires_gradient_sync: bool,
}

/// A unit's input and output on each rank. Each unit has a graph of its own, so that collectives can
/// run between one unit's backward and the next.
struct Pass {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Unit {
    fn weights(&self) -> impl Iterator<Item = &ShardedWeight> {
        self.blocks.iter().flat_map(Block::weights)
    }

    fn forward(&self, inputs: &[Tensor]) -> Result<Pass> {
        let inputs = leaves(inputs)?;
        self.weights().try_for_each(ShardedWeight::unshard)?;
        let mut outputs = inputs.clone();
        for block in &self.blocks {
            for (rank, x) in outputs.iter_mut().enumerate() {
                *x = block.forward(x, rank)?;
            }
        }
        self.weights().for_each(ShardedWeight::reshard);
        Ok(Pass { inputs, outputs })
    }

    /// From the gradient of each rank's output to that of its input.
    fn backward(&self, pass: Pass, grads: &[Tensor]) -> Result<Vec<Tensor>> {
        self.weights().try_for_each(ShardedWeight::unshard)?;
        for (output, grad) in pass.outputs.iter().zip(grads) {
            output.backward_with(grad, false)?;
        }
        self.weights().for_each(ShardedWeight::reshard);
        if self.requires_gradient_sync {
            self.weights().try_for_each(ShardedWeight::reduce_gradient)?;
        }
        Ok(pass.inputs.iter().filter_map(Tensor::grad).collect())
    }
}

/// The same numbers, as the start of a new graph.
fn leaves(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    tensors.iter().map(|tensor| tensor.detach().requires_grad_(true)).collect()
}

pub struct FullySharded {
    units: Vec<Unit>,
}

impl FullySharded {
    pub fn new(blocks: &[Block]) -> Self {
        let unit =
            |blocks: &[Block]| Unit { blocks: blocks.to_vec(), requires_gradient_sync: true };
        Self { units: blocks.chunks(1).map(unit).collect() }
    }

    /// Says whether backward reduces the gradients. What it does not reduce, a later backward will.
    pub fn set_requires_gradient_sync(&mut self, required: bool) {
        self.units.iter_mut().for_each(|unit| unit.requires_gradient_sync = required);
    }

    /// What one rank's optimizer trains.
    pub fn shards(&self, rank: usize) -> Vec<Tensor> {
        let weights = self.units.iter().flat_map(Unit::weights);
        weights.map(|weight| weight.shards[rank].clone()).collect()
    }

    /// Adds to the shards' gradients, and returns the sum of the ranks' losses. It takes an input for
    /// each rank, and `loss_of` gets a rank and its output.
    pub fn forward_backward(
        &self,
        inputs: &[Tensor],
        loss_of: impl Fn(usize, &Tensor) -> Result<Tensor>,
    ) -> Result<f32> {
        let mut passes = Vec::new();
        let mut outputs = inputs.to_vec();
        for unit in &self.units {
            let pass = unit.forward(&outputs)?;
            outputs = pass.outputs.clone();
            passes.push(pass);
        }

        let mut total = 0.0;
        let mut grads = Vec::new();
        for (rank, output) in leaves(&outputs)?.iter().enumerate() {
            let loss = loss_of(rank, output)?;
            loss.backward()?;
            total += loss.item()?;
            grads.extend(output.grad());
        }

        for (unit, pass) in self.units.iter().zip(passes).rev() {
            grads = unit.backward(pass, &grads)?;
        }
        Ok(total)
    }
}
