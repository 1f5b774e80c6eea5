//! The GPT-2 that `transformer_memory` and `transformer_ranks` measure.
//!
//! It owns no weights. Each layer is given its own, so they may be whole, views or freshly gathered.

use kindling::nn::AttentionOptions;
use kindling::{Device, INFER, Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Embedding,
    Block,
    /// With the loss.
    Head,
}

/// The model on one device.
#[derive(Clone)]
pub struct Gpt2 {
    width: usize,
    heads: usize,
    vocabulary: usize,
    /// The places that attention may not see, if it is written out and not fused.
    future: Option<Tensor>,
}

impl Gpt2 {
    pub fn new(width: usize, heads: usize, vocabulary: usize) -> Self {
        Self { width, heads, vocabulary, future: None }
    }

    pub fn with_scores(self, context: usize, device: &Device) -> Result<Self> {
        let square = Tensor::from_bools(&vec![true; context * context], &[context; 2], device)?;
        Ok(Self { future: Some(square.tril(0)?.logical_not()?), ..self })
    }

    /// The shapes of a layer's weights, in the order in which its function takes them.
    pub fn shapes(&self, layer: Layer) -> Vec<Vec<usize>> {
        let Self { width, vocabulary, .. } = *self;
        let norm = || [vec![width], vec![width]];
        let linear = |inputs, outputs| [vec![outputs, inputs], vec![outputs]];
        match layer {
            Layer::Embedding => vec![vec![vocabulary, width]],
            Layer::Block => {
                let attention = [norm(), linear(width, 3 * width), linear(width, width)];
                let mlp = [norm(), linear(width, 4 * width), linear(4 * width, width)];
                [attention.concat(), mlp.concat()].concat()
            }
            Layer::Head => vec![vec![width], vec![width], vec![vocabulary, width]],
        }
    }

    pub fn block(&self, weights: &[Tensor], x: &Tensor) -> Result<Tensor> {
        let x = x.add(&self.attend(&weights[..6], x)?)?;
        x.add(&mlp(&weights[6..], &x)?)
    }

    pub fn loss(&self, weights: &[Tensor], x: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let logits = norm(&weights[..2], x)?.linear(&weights[2], None)?;
        logits.reshape(&[INFER, self.vocabulary])?.cross_entropy(&labels.reshape(&[INFER])?)
    }

    fn attend(&self, weights: &[Tensor], x: &Tensor) -> Result<Tensor> {
        let (length, width) = (x.shape()[1], self.width);
        let projected = linear(&weights[2..4], &norm(&weights[..2], x)?)?;
        let part = |index: usize| {
            let rows = projected.narrow(2, index * width, width)?;
            rows.reshape(&[INFER, length, self.heads, width / self.heads])?.transpose(1, 2)
        };
        let (q, k, v) = (part(0)?, part(1)?, part(2)?);
        let mixed = match &self.future {
            None => q.scaled_dot_product_attention(&k, &v, None, AttentionOptions::causal())?,
            Some(future) => {
                let mut scores = q.matmul(&k.transpose(2, 3)?)?;
                scores = scores.scale(1.0 / ((width / self.heads) as f32).sqrt())?;
                scores = scores.masked_fill(future, f32::NEG_INFINITY)?;
                scores = scores.softmax(3)?;
                scores.matmul(&v)?
            }
        };
        linear(&weights[4..], &mixed.transpose(1, 2)?.reshape(x.shape())?)
    }
}

fn mlp(weights: &[Tensor], x: &Tensor) -> Result<Tensor> {
    let mut x = norm(&weights[..2], x)?;
    x = linear(&weights[2..4], &x)?;
    x = x.gelu()?;
    linear(&weights[4..], &x)
}

fn norm(pair: &[Tensor], x: &Tensor) -> Result<Tensor> {
    x.layer_norm(&pair[0], &pair[1])
}

fn linear(pair: &[Tensor], x: &Tensor) -> Result<Tensor> {
    x.linear(&pair[0], Some(&pair[1]))
}
