//! A decoder-only transformer.

use kindling::nn::{
    AttentionOptions, Embedding, Gelu, LayerNorm, Linear, Module, Parts, Sequential,
};
use kindling::{Generator, INFER, Result, Tensor};

pub const VOCABULARY: usize = 128;
pub const WIDTH: usize = 32;
pub const HEADS: usize = 4;
pub const LAYERS: usize = 3;
pub const CONTEXT: usize = 640;

/// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
fn split_heads(x: &Tensor) -> Result<Tensor> {
    x.reshape(&[x.shape()[0], INFER, HEADS, WIDTH / HEADS])?.transpose(1, 2)
}

fn join_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape(&[x.shape()[0], INFER, WIDTH])
}

/// How much each position looks at each one up to it: `[batch, heads, length, length]`.
fn attention_weights(q: &Tensor, k: &Tensor, future: &Tensor) -> Result<Tensor> {
    let mut scores = q.scale(((WIDTH / HEADS) as f32).powf(-0.5))?.matmul(&k.transpose(2, 3)?)?;
    scores = scores.masked_fill(future, f32::NEG_INFINITY)?;
    scores.softmax(3)
}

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

    /// With `future`, it returns the weights too.
    fn attend(&self, x: &Tensor, future: Option<&Tensor>) -> Result<(Tensor, Option<Tensor>)> {
        let q = split_heads(&self.query.forward(x)?)?;
        let k = split_heads(&self.key.forward(x)?)?;
        let v = split_heads(&self.value.forward(x)?)?;
        let weights = future.map(|future| attention_weights(&q, &k, future)).transpose()?;
        let mixed = match &weights {
            Some(weights) => weights.matmul(&v)?,
            None => q.scaled_dot_product_attention(&k, &v, None, AttentionOptions::causal())?,
        };
        Ok((self.output.forward(&join_heads(&mixed)?)?, weights))
    }
}

impl Module for Attention {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(self.attend(x, None)?.0)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("query", &self.query)
            .child("key", &self.key)
            .child("value", &self.value)
            .child("output", &self.output)
    }
}

struct Block {
    norm: LayerNorm,
    attention: Attention,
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

    fn run(&self, x: &Tensor, future: Option<&Tensor>) -> Result<(Tensor, Option<Tensor>)> {
        let (attended, weights) = self.attention.attend(&self.norm.forward(x)?, future)?;
        let x = x.add(&attended)?;
        Ok((x.add(&self.mlp.forward(&x)?)?, weights))
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(self.run(x, None)?.0)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("norm", &self.norm)
            .child("attention", &self.attention)
            .child("mlp", &self.mlp)
    }
}

pub struct Transformer {
    words: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
    /// True where a position would look at a later one.
    future: Tensor,
}

impl Transformer {
    pub fn new(init: &Generator) -> Result<Self> {
        let future = Vec::from_iter((0..CONTEXT * CONTEXT).map(|at| at % CONTEXT > at / CONTEXT));
        Ok(Self {
            future: Tensor::from_bools(&future, &[CONTEXT, CONTEXT], init.device())?,
            words: Embedding::new(VOCABULARY, WIDTH, init)?,
            positions: init.uniform(&[CONTEXT, WIDTH], -0.1, 0.1)?.requires_grad_(true)?,
            blocks: (0..LAYERS).map(|_| Block::new(init)).collect::<Result<_>>()?,
            norm: LayerNorm::new(WIDTH, init.device())?,
            head: Linear::new(WIDTH, VOCABULARY, init)?.without_bias(),
        })
    }

    /// From `[batch, context]` tokens to their logits and, if asked, each layer's attention weights.
    pub fn run(&self, tokens: &Tensor, with_weights: bool) -> Result<(Tensor, Vec<Tensor>)> {
        let mut x = self.words.forward(tokens)?.add(&self.positions)?;
        let mut all_weights = Vec::new();
        for block in &self.blocks {
            let (output, weights) = block.run(&x, with_weights.then_some(&self.future))?;
            all_weights.extend(weights);
            x = output;
        }
        Ok((self.head.forward(&self.norm.forward(&x)?)?, all_weights))
    }
}

impl Module for Transformer {
    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        Ok(self.run(tokens, false)?.0)
    }

    fn parts(&self) -> Parts<'_> {
        let mut parts =
            Parts::new().child("words", &self.words).parameter("positions", &self.positions);
        for (number, block) in self.blocks.iter().enumerate() {
            parts = parts.child(&format!("blocks.{number}"), block);
        }
        parts.child("norm", &self.norm).child("head", &self.head).buffer("future", &self.future)
    }
}
