//! A decoder-only transformer.

use crate::lora::Adapted;
use kindling::nn::{
    AttentionOptions, Embedding, Gelu, LayerNorm, Linear, Module, Parts, Sequential,
};
use kindling::{Generator, INFER, Result, Tensor};

pub const VOCABULARY: usize = 128;
pub const WIDTH: usize = 32;
pub const HEADS: usize = 2;
pub const LAYERS: usize = 14;
pub const CONTEXT: usize = 64;

/// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
fn split_heads(x: &Tensor) -> Result<Tensor> {
    x.reshape(&[x.shape()[0], INFER, HEADS, WIDTH / HEADS])?.transpose(1, 2)
}

fn join_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape(&[x.shape()[0], INFER, WIDTH])
}

pub struct Attention {
    pub query: Adapted,
    key: Linear,
    pub value: Adapted,
    output: Linear,
}

impl Attention {
    fn new(init: &Generator) -> Result<Self> {
        let square = || Linear::new(WIDTH, WIDTH, init).map(Linear::without_bias);
        let (query, key, value) = (Adapted::new(square()?), square()?, Adapted::new(square()?));
        Ok(Self { query, key, value, output: square()? })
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

pub struct Block {
    norm: LayerNorm,
    pub attention: Attention,
    mlp: Sequential,
}

impl Block {
    fn new(init: &Generator) -> Result<Self> {
        let mlp = Sequential::new()
            .push(LayerNorm::new(WIDTH, init.device())?)
            .push(Linear::new(WIDTH, 4 * WIDTH, init)?)
            .push(Gelu)
            .push(Linear::new(4 * WIDTH, WIDTH, init)?);
        let norm = LayerNorm::new(WIDTH, init.device())?;
        Ok(Self { norm, attention: Attention::new(init)?, mlp })
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = x.add(&self.attention.forward(&self.norm.forward(x)?)?)?;
        x.add(&self.mlp.forward(&x)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("norm", &self.norm)
            .child("attention", &self.attention)
            .child("mlp", &self.mlp)
    }
}

pub struct Transformer {
    pub words: Embedding,
    positions: Tensor,
    pub blocks: Vec<Block>,
    pub norm: LayerNorm,
    pub head: Linear,
}

impl Transformer {
    pub fn new(init: &Generator) -> Result<Self> {
        Ok(Self {
            words: Embedding::new(VOCABULARY, WIDTH, init)?,
            positions: init.uniform(&[CONTEXT, WIDTH], -0.1, 0.1)?.requires_grad_(true)?,
            blocks: (0..LAYERS).map(|_| Block::new(init)).collect::<Result<_>>()?,
            norm: LayerNorm::new(WIDTH, init.device())?,
            head: Linear::new(WIDTH, VOCABULARY, init)?.without_bias(),
        })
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
