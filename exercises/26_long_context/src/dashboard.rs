//! Follows one head, which is expected to learn to rest on the first token.

use kindling::{Result, Tensor};

pub const LAYER: usize = 1;
pub const HEAD: usize = 2;

/// The mean weight of the first token, at each step.
#[derive(Default)]
pub struct SinkPlot {
    points: Vec<f32>,
}

impl SinkPlot {
    /// `weights` is `[batch, 1, length, length]`.
    pub fn add(&mut self, weights: &Tensor) -> Result<()> {
        self.points.push(weights.detach().narrow(3, 0, 1)?.mean()?.item()?);
        Ok(())
    }

    pub fn mean(&self) -> f32 {
        self.points.iter().sum::<f32>() / self.points.len() as f32
    }
}
