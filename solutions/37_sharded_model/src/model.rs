//! A stack of residual blocks, with sharded weights.

use crate::weight::ShardedWeight;
use kindling::{Device, Generator, Result, Tensor};
use std::rc::Rc;

pub const WIDTH: usize = 256;
const HIDDEN: usize = 512;
const BLOCKS: usize = 8;

/// Clones are handles to the same weights.
#[derive(Clone)]
pub struct Block {
    up: Rc<ShardedWeight>,
    down: Rc<ShardedWeight>,
}

impl Block {
    pub fn forward(&self, x: &Tensor, rank: usize) -> Result<Tensor> {
        x.add(&self.down.linear(&self.up.linear(x, rank)?.tanh()?, rank)?)
    }

    pub fn weights(&self) -> [&ShardedWeight; 2] {
        [&self.up, &self.down]
    }
}

/// Each weight is drawn on the host, and only its shards go to the GPUs.
pub fn network(init: &Generator, devices: &[Device]) -> Result<Vec<Block>> {
    let init = init.on(&Device::host());
    let weight = |inputs: usize, outputs: usize| {
        let bound = (inputs as f32).sqrt().recip();
        ShardedWeight::new(&init.uniform(&[outputs, inputs], -bound, bound)?, devices)
    };
    let block = |_| Ok(Block { up: weight(WIDTH, HIDDEN)?, down: weight(HIDDEN, WIDTH)? });
    (0..BLOCKS).map(block).collect()
}
