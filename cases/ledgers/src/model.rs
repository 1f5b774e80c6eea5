//! A decoder-only transformer of one block.

use crate::entries::{ACCOUNTS, CONTEXT};
use kindling::nn::{Embedding, Gelu, LayerNorm, Linear, Module, Parts, Sequential};
use kindling::{Generator, INFER, Result, Tensor};

const HEADS: usize = 8;
const WIDTH: usize = 4 * HEADS;
const HIDDEN: usize = 64;

/// Each is `[batch, heads, length, width / heads]`. A place sees itself and those before it.
fn attend(q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Tensor> {
    q.scaled_dot_product_attention(k, v, None, kindling::nn::AttentionOptions::causal())
}

pub struct Transformer {
    accounts: Embedding,
    norm: LayerNorm,
    projection: Linear,
    pub mlp: Sequential,
    head: Linear,
}

impl Transformer {
    pub fn new(rng: &Generator) -> Result<Self> {
        let mlp = Sequential::new()
            .push(Linear::new(WIDTH, HIDDEN, rng)?)
            .push(Gelu)
            .push(Linear::new(HIDDEN, WIDTH, rng)?);
        Ok(Self {
            accounts: Embedding::new(ACCOUNTS, WIDTH, rng)?,
            norm: LayerNorm::new(WIDTH, rng.device())?,
            projection: Linear::new(WIDTH, 3 * WIDTH, rng)?.without_bias(),
            mlp,
            head: Linear::new(WIDTH, ACCOUNTS, rng)?,
        })
    }

    fn mix(&self, x: &Tensor) -> Result<Tensor> {
        let projected = self.projection.forward(&self.norm.forward(x)?)?;
        let part = |index: usize| {
            let rows = projected.narrow(2, index * WIDTH, WIDTH)?;
            rows.reshape(&[x.shape()[0], INFER, HEADS, WIDTH / HEADS])?.transpose(1, 2)
        };
        attend(&part(0)?, &part(1)?, &part(2)?)?.transpose(1, 2)?.reshape(x.shape())
    }

    /// The mean cross entropy of each next entry.
    pub fn loss_on(&self, pages: &Tensor) -> Result<Tensor> {
        let logits = self.forward(&pages.narrow(1, 0, CONTEXT)?)?;
        let targets = pages.narrow(1, 1, CONTEXT)?.reshape(&[INFER])?;
        logits.reshape(&[INFER, ACCOUNTS])?.cross_entropy(&targets)
    }
}

impl Module for Transformer {
    /// From `[batch, length]` tokens to `[batch, length, accounts]` logits.
    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        let x = self.accounts.forward(tokens)?;
        let x = x.add(&self.mix(&x)?)?;
        self.head.forward(&x.add(&self.mlp.forward(&x)?)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("accounts", &self.accounts)
            .child("norm", &self.norm)
            .child("projection", &self.projection)
            .child("mlp", &self.mlp)
            .child("head", &self.head)
    }
}
