//! A stack of residual blocks.

use kindling::nn::{Linear, Module, Parts, Sequential};
use kindling::{Generator, Result, Tensor};

pub const WIDTH: usize = 256;
const HIDDEN: usize = 512;
const BLOCKS: usize = 4;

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
    let mut blocks = Sequential::new();
    for _ in 0..BLOCKS {
        let up = Linear::new(WIDTH, HIDDEN, init)?.without_bias();
        let down = Linear::new(HIDDEN, WIDTH, init)?.without_bias();
        blocks = blocks.push(Block { up, down });
    }
    Ok(blocks)
}
