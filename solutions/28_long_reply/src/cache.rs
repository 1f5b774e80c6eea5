//! One layer's keys and values, so that no token goes through the model twice.

use crate::model::CONTEXT;
use kindling::{Result, Tensor};

#[derive(Default)]
pub struct Cache {
    /// Each is `[batch, heads, context, width / heads]`, and is filled up to `length`.
    room: Option<(Tensor, Tensor)>,
    length: usize,
}

impl Cache {
    /// How many positions it has.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Adds some positions, and returns the keys and the values of all so far.
    pub fn extend(&mut self, k: &Tensor, v: &Tensor) -> Result<(Tensor, Tensor)> {
        let shape = [k.shape()[0], k.shape()[1], CONTEXT, k.shape()[3]];
        let zeros = || Tensor::zeros(&shape, k.device());
        let (keys, values) = match &self.room {
            Some(room) => room,
            None => self.room.insert((zeros()?, zeros()?)),
        };
        let new = k.shape()[2];
        keys.narrow(2, self.length, new)?.copy_(k)?;
        values.narrow(2, self.length, new)?.copy_(v)?;
        self.length += new;
        Ok((keys.narrow(2, 0, self.length)?, values.narrow(2, 0, self.length)?))
    }
}
