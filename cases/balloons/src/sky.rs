//! The air, and the balloons in it.

use kindling::{Generator, Result, Tensor};

const BALLOONS: usize = 256;
/// Each balloon's instruments give this many readings.
const CHANNELS: usize = 192;
/// The agent sees the first few.
pub const SENSES: usize = 4;

pub struct Sky {
    /// `[balloons, 1]`: how far each is above the height that it should hold.
    heights: Tensor,
    instruments: Tensor,
    rng: Generator,
}

impl Sky {
    pub fn new(rng: Generator) -> Result<Self> {
        let heights = rng.uniform(&[BALLOONS, 1], -1.0, 1.0)?;
        Ok(Self { heights, instruments: rng.uniform(&[1, CHANNELS], 0.5, 1.5)?, rng })
    }

    pub fn gusts(&self) -> Result<Tensor> {
        self.rng.uniform(&[BALLOONS, 1], -0.3, 0.3)
    }

    /// `[balloons, senses]`
    pub fn observe(&self) -> Result<Tensor> {
        let readings = self.heights.mul(&self.instruments)?;
        readings.narrow(1, 0, SENSES)?.copy()
    }

    /// Lets a minute pass, and returns each balloon's reward.
    pub fn advance(&mut self, burn: &Tensor) -> Result<Tensor> {
        self.heights = self.heights.scale(0.9)?.add(&burn.scale(0.3)?)?.add(&self.gusts()?)?;
        self.heights.abs()?.scale(-1.0)?.add_scalar(1.0)
    }
}
