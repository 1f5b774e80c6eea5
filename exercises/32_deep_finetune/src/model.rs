//! A decoder-only transformer.

use kindling::nn::{
    AttentionOptions, Dropout, Embedding, Gelu, LayerNorm, Linear, Module, Parts, Sequential,
};
use kindling::{Generator, INFER, Result, Tensor, checkpoint};
use std::cell::Cell;
use std::rc::Rc;

pub const VOCABULARY: usize = 128;
pub const WIDTH: usize = 32;
pub const HEADS: usize = 2;
pub const LAYERS: usize = 12;
pub const CONTEXT: usize = 64;

/// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
fn split_heads(x: &Tensor) -> Result<Tensor> {
    x.reshape(&[x.shape()[0], INFER, HEADS, WIDTH / HEADS])?.transpose(1, 2)
}

fn join_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape(&[x.shape()[0], INFER, WIDTH])
}

#[derive(Clone)]
struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
}

impl Attention {
    fn new(init: &Generator) -> Result<Self> {
        let square = || Linear::new(WIDTH, WIDTH, init).map(Linear::without_bias);
        Ok(Self { query: square()?, key: square()?, value: square()?, output: square()? })
    }
}

impl Module for Attention {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let q = split_heads(&self.query.forward(x)?)?;
        let k = split_heads(&self.key.forward(x)?)?;
        let v = split_heads(&self.value.forward(x)?)?;
        let mixed = q.scaled_dot_product_attention(&k, &v, None, AttentionOptions::causal())?;
        self.output.forward(&join_heads(&mixed)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("query", &self.query)
            .child("key", &self.key)
            .child("value", &self.value)
            .child("output", &self.output)
    }
}

#[derive(Clone)]
pub struct Block {
    norm: LayerNorm,
    attention: Attention,
    mlp: Sequential,
    training: Rc<Cell<bool>>,
    checkpointing: bool,
}

impl Block {
    fn new(init: &Generator, noise: &Generator) -> Result<Self> {
        let mlp = Sequential::new()
            .push(LayerNorm::new(WIDTH, init.device())?)
            .push(Linear::new(WIDTH, 4 * WIDTH, init)?)
            .push(Gelu)
            .push(Linear::new(4 * WIDTH, WIDTH, init)?)
            .push(Dropout::new(0.1, noise));
        let norm = LayerNorm::new(WIDTH, init.device())?;
        let training = Rc::new(Cell::new(true));
        Ok(Self { norm, attention: Attention::new(init)?, mlp, training, checkpointing: false })
    }

    fn compute(&self, x: &Tensor) -> Result<Tensor> {
        let x = x.add(&self.attention.forward(&self.norm.forward(x)?)?)?;
        x.add(&self.mlp.forward(&x)?)
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        if self.checkpointing && self.training.get() {
            let block = self.clone();
            return checkpoint(move |x| block.compute(x), x);
        }
        self.compute(x)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("norm", &self.norm)
            .child("attention", &self.attention)
            .child("mlp", &self.mlp)
            .training(&self.training)
    }
}

pub struct Transformer {
    words: Embedding,
    positions: Tensor,
    pub blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

impl Transformer {
    pub fn new(init: &Generator, noise: &Generator) -> Result<Self> {
        Ok(Self {
            words: Embedding::new(VOCABULARY, WIDTH, init)?,
            positions: init.uniform(&[CONTEXT, WIDTH], -0.1, 0.1)?.requires_grad_(true)?,
            blocks: (0..LAYERS).map(|_| Block::new(init, noise)).collect::<Result<_>>()?,
            norm: LayerNorm::new(WIDTH, init.device())?,
            head: Linear::new(WIDTH, VOCABULARY, init)?.without_bias(),
        })
    }

    /// Makes each block keep only its input, and compute the rest again in backward.
    pub fn enable_checkpointing(&mut self) {
        for block in &mut self.blocks {
            block.checkpointing = true;
        }
    }
}

impl Module for Transformer {
    /// From `[batch, length]` tokens to `[batch, length, vocabulary]` logits.
    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        let positions = self.positions.narrow(0, 0, tokens.shape()[1])?;
        let mut x = self.words.forward(tokens)?.add(&positions)?;
        for block in &self.blocks {
            x = block.forward(&x)?;
        }
        self.head.forward(&self.norm.forward(&x)?)
    }

    fn parts(&self) -> Parts<'_> {
        let mut parts =
            Parts::new().child("words", &self.words).parameter("positions", &self.positions);
        for (number, block) in self.blocks.iter().enumerate() {
            parts = parts.child(&format!("blocks.{number}"), block);
        }
        parts.child("norm", &self.norm).child("head", &self.head)
    }
}
