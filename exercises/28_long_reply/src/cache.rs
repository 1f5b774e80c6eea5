//! One layer's keys and values, so that no token goes through the model twice.

use kindling::{Result, Tensor};

#[derive(Default)]
pub struct Cache {
    /// Each is `[batch, heads, length, width / heads]`.
    past: Option<(Tensor, Tensor)>,
}

impl Cache {
    /// How many positions it has.
    pub fn length(&self) -> usize {
        self.past.as_ref().map_or(0, |(keys, _)| keys.shape()[2])
    }

    /// Adds some positions, and returns the keys and the values of all so far.
    pub fn extend(&mut self, k: &Tensor, v: &Tensor) -> Result<(Tensor, Tensor)> {
        let all = match &self.past {
            Some((keys, values)) => (Tensor::cat([keys, k], 2)?, Tensor::cat([values, v], 2)?),
            None => (k.clone(), v.clone()),
        };
        Ok(self.past.insert(all).clone())
    }
}
