//! A moving average of the weights. Training has settled when they stay close to it.

use kindling::nn::Module;
use kindling::{Result, Tensor};

const DECAY: f32 = 0.8;

pub struct Average(Vec<Tensor>);

impl Average {
    pub fn of(model: &dyn Module) -> Result<Self> {
        let copies = model.parameters().into_iter().map(|weight| weight.detach().copy());
        Ok(Self(copies.collect::<Result<_>>()?))
    }

    pub fn update(&mut self, model: &dyn Module) -> Result<()> {
        for (mean, weight) in self.0.iter_mut().zip(model.parameters()) {
            *mean = mean.scale(DECAY)?.add(&weight.detach().scale(1.0 - DECAY)?)?;
        }
        Ok(())
    }

    pub fn distance_to(&self, model: &dyn Module) -> Result<f32> {
        let pairs = self.0.iter().zip(model.parameters());
        pairs.map(|(mean, weight)| mean.sub(&weight)?.abs()?.mean()?.item()).sum()
    }
}
