//! A stack of residual blocks.

use kindling::nn::{Linear, Module, Parts, Sequential};
use kindling::{Generator, Result, Tensor};

pub const WIDTH: usize = 256;
const HIDDEN: usize = 512;
const BLOCKS: usize = 6;

struct Block {
    up: Linear,
    down: Linear,
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.add(&self.down.forward(&self.up.forward(x)?.tanh()?)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("up", &self.up).child("down", &self.down)
    }
}

pub fn network(init: &Generator) -> Result<Sequential> {
    let linear = |inputs, outputs| Linear::new(inputs, outputs, init).map(Linear::without_bias);
    let mut blocks = Sequential::new();
    for _ in 0..BLOCKS {
        blocks = blocks.push(Block { up: linear(WIDTH, HIDDEN)?, down: linear(HIDDEN, WIDTH)? });
    }
    Ok(blocks)
}
