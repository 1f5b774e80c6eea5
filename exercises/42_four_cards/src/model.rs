//! A decoder-only transformer. Its layers are given their weights, and do not care where those are kept.

use kindling::nn::AttentionOptions;
use kindling::{DType, Generator, INFER, Result, Tensor};

pub const VOCABULARY: usize = 128;
pub const WIDTH: usize = 192;
pub const HEADS: usize = 3;
pub const BLOCKS: usize = 24;
pub const CONTEXT: usize = 32;

#[derive(Clone, Copy)]
pub enum Layer {
    Embedding,
    Block,
    Head,
}

pub fn layers() -> Vec<Layer> {
    [vec![Layer::Embedding], vec![Layer::Block; BLOCKS], vec![Layer::Head]].concat()
}

impl Layer {
    pub fn initial_weights(self, init: &Generator) -> Result<Vec<Tensor>> {
        let shapes = match self {
            Self::Embedding => vec![[VOCABULARY, WIDTH], [CONTEXT, WIDTH]],
            Self::Block => {
                vec![[3 * WIDTH, WIDTH], [WIDTH, WIDTH], [4 * WIDTH, WIDTH], [WIDTH, 4 * WIDTH]]
            }
            Self::Head => vec![[VOCABULARY, WIDTH]],
        };
        let bound = if matches!(self, Self::Embedding) { 1.0 } else { 0.04 };
        shapes.iter().map(|shape| init.uniform(shape, -bound, bound)).collect()
    }

    pub fn forward(self, weights: &[Tensor], x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Embedding => x.embedding(&weights[0])?.add(&weights[1]),
            Self::Block => {
                let mixed = attend(&norm(x)?.linear(&weights[0], None)?)?;
                let x = x.add(&mixed.linear(&weights[1], None)?)?;
                let hidden = norm(&x)?.linear(&weights[2], None)?.gelu()?;
                x.add(&hidden.linear(&weights[3], None)?)
            }
            Self::Head => norm(x)?.linear(&weights[0], None),
        }
    }
}

/// Layer norm, with nothing to learn.
fn norm(x: &Tensor) -> Result<Tensor> {
    x.layer_norm(&Tensor::full(&[WIDTH], 1.0, x.device())?, &Tensor::zeros(&[WIDTH], x.device())?)
}

/// Causal attention, from the queries, keys and values side by side.
fn attend(projected: &Tensor) -> Result<Tensor> {
    let part = |index: usize| {
        let columns = projected.narrow(2, index * WIDTH, WIDTH)?;
        columns.reshape(&[INFER, CONTEXT, HEADS, WIDTH / HEADS])?.transpose(1, 2)
    };
    let (q, k, v) = (part(0)?, part(1)?, part(2)?);
    let mixed = q.scaled_dot_product_attention(&k, &v, None, AttentionOptions::causal())?;
    mixed.transpose(1, 2)?.reshape(&[INFER, CONTEXT, WIDTH])
}

/// The mean cross entropy of each next token.
pub fn loss(logits: &Tensor, passages: &Tensor) -> Result<Tensor> {
    let targets = passages.narrow(1, 1, CONTEXT)?.reshape(&[INFER])?;
    logits.reshape(&[INFER, VOCABULARY])?.to_dtype(DType::F32)?.cross_entropy(&targets)
}
