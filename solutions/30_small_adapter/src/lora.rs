//! Low-rank adapters: a frozen layer, plus the product of two thin matrices that are trained.

use crate::model::{LAYERS, Transformer, WIDTH};
use kindling::nn::{Linear, Module, Parts, Sequential};
use kindling::{Generator, Result, Tensor};

const RANK: usize = 4;
const ADAPTED_LAYERS: usize = 2;

pub struct Adapted {
    base: Linear,
    adapter: Option<Sequential>,
}

impl Adapted {
    pub fn new(base: Linear) -> Self {
        Self { base, adapter: None }
    }

    /// Returns the new parameters. The second matrix starts at zero, so nothing changes at first.
    fn adapt(&mut self, init: &Generator) -> Result<Vec<Tensor>> {
        let down = Linear::new(WIDTH, RANK, init)?.without_bias();
        let mut up = Linear::new(RANK, WIDTH, init)?.without_bias();
        up.weight = Tensor::zeros(&[WIDTH, RANK], init.device())?.requires_grad_(true)?;
        Ok(self.adapter.insert(Sequential::new().push(down).push(up)).parameters())
    }
}

impl Module for Adapted {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        match &self.adapter {
            Some(adapter) => self.base.forward(x)?.add(&adapter.forward(x)?),
            None => self.base.forward(x),
        }
    }

    fn parts(&self) -> Parts<'_> {
        let parts = Parts::new().child("base", &self.base);
        self.adapter.iter().fold(parts, |parts, adapter| parts.child("adapter", adapter))
    }
}

/// Freezes the pretrained model, adapts its top layers, and returns what is to be trained.
pub fn add_adapters(model: &mut Transformer, init: &Generator) -> Result<Vec<Tensor>> {
    model.freeze();

    let mut trained = Vec::new();
    for block in &mut model.blocks[LAYERS - ADAPTED_LAYERS..] {
        trained.extend(block.attention.query.adapt(init)?);
        trained.extend(block.attention.value.adapt(init)?);
    }
    Ok(trained)
}
