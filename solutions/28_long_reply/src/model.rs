//! A decoder-only transformer, for generation.

use crate::cache::Cache;
use kindling::nn::{AttentionOptions, Embedding, Gelu, LayerNorm, Linear, Module, Sequential};
use kindling::{Generator, INFER, Result, Tensor};

pub const VOCABULARY: usize = 4096;
pub const WIDTH: usize = 64;
pub const HEADS: usize = 4;
pub const LAYERS: usize = 3;
pub const CONTEXT: usize = 120;

/// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
fn split_heads(x: &Tensor) -> Result<Tensor> {
    x.reshape(&[x.shape()[0], INFER, HEADS, WIDTH / HEADS])?.transpose(1, 2)
}

fn join_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape(&[x.shape()[0], INFER, WIDTH])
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

    /// `x` is either the whole prompt, or one token that follows all that is in the cache.
    fn forward(&self, x: &Tensor, cache: &mut Cache) -> Result<Tensor> {
        let q = split_heads(&self.query.forward(x)?)?;
        let k = split_heads(&self.key.forward(x)?)?;
        let v = split_heads(&self.value.forward(x)?)?;
        let is_prompt = cache.length() == 0;
        let options = if is_prompt { AttentionOptions::causal() } else { Default::default() };
        let (keys, values) = cache.extend(&k, &v)?;
        let mixed = q.scaled_dot_product_attention(&keys, &values, None, options)?;
        self.output.forward(&join_heads(&mixed)?)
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

    fn forward(&self, x: &Tensor, cache: &mut Cache) -> Result<Tensor> {
        let x = x.add(&self.attention.forward(&self.norm.forward(x)?, cache)?)?;
        x.add(&self.mlp.forward(&x)?)
    }
}

pub struct Transformer {
    words: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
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

    /// From `[batch, length]` new tokens to the logits of the last. There is a cache for each layer.
    pub fn forward(&self, tokens: &Tensor, caches: &mut [Cache]) -> Result<Tensor> {
        let positions = self.positions.narrow(0, caches[0].length(), tokens.shape()[1])?;
        let mut x = self.words.forward(tokens)?.add(&positions)?;
        for (block, cache) in self.blocks.iter().zip(caches) {
            x = block.forward(&x, cache)?;
        }
        // Only the last position says what comes next.
        let last = x.narrow(1, tokens.shape()[1] - 1, 1)?;
        self.head.forward(&self.norm.forward(&last)?)
    }
}
