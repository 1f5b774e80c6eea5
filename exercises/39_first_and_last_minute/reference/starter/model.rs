//! Residual layers whose weights are sharded over the ranks, as FSDP's are.

use kindling::distributed::all_gather;
use kindling::{Generator, Result, Tensor};

pub const WIDTH: usize = 512;
pub const LAYERS: usize = 32;

/// Stands in for a layer's pretrained weight.
pub fn initial_weight(init: &Generator) -> Result<Tensor> {
    init.uniform(&[WIDTH, WIDTH], -0.01, 0.01)
}

pub struct Layer {
    /// Each rank's rows of the weight.
    pub shards: Vec<Tensor>,
}

impl Layer {
    /// Each rank keeps its own rows of its copy of the weight.
    pub fn shard(copies: &[Tensor]) -> Result<Self> {
        let rows = WIDTH / copies.len();
        let own = |(rank, whole): (usize, &Tensor)| whole.narrow(0, rank * rows, rows)?.copy();
        Ok(Self { shards: copies.iter().enumerate().map(own).collect::<Result<_>>()? })
    }

    /// The whole weight, on each rank.
    pub fn gather(&self) -> Result<Vec<Tensor>> {
        all_gather(&self.shards, 0)
    }

    /// From each rank's input to each rank's output.
    pub fn forward(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let on_one = |(x, weight): (&Tensor, Tensor)| x.add(&x.linear(&weight, None)?.tanh()?);
        inputs.iter().zip(self.gather()?).map(on_one).collect()
    }
}
