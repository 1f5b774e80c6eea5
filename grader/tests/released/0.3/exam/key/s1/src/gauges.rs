//! Made-up water levels: a tide at each gauge, with ripples.

use kindling::{Generator, Result, Tensor};

pub const GAUGES: usize = 320;
pub const WARM_UP: usize = 28;
pub const WINDOW: usize = 4;
pub const WINDOWS: usize = 3;
pub const TESTED: usize = 32;
pub const HOURS: usize = WARM_UP + WINDOWS * WINDOW + TESTED + 1;

pub struct River {
    /// `[gauges, hours]`
    levels: Tensor,
}

impl River {
    pub fn measure(rng: &Generator) -> Result<Self> {
        let pace = 0.2 + rng.next_f32() / 2.0;
        let angles = Vec::from_iter((0..HOURS).map(|hour| hour as f32 * pace));
        let angles = Tensor::from_slice(&angles, &[1, HOURS], rng.device())?;
        let tide = rng.uniform(&[GAUGES, 1], 0.0, 6.0)?.add(&angles)?.sin()?;
        let levels = tide.add(&rng.uniform(&[GAUGES, HOURS], -0.1, 0.1)?)?;
        Ok(Self { levels })
    }

    pub fn hours(&self, start: usize, length: usize) -> Result<Tensor> {
        self.levels.narrow(1, start, length)
    }

    /// `[gauges, 1]`
    pub fn at(&self, hour: usize) -> Result<Tensor> {
        self.hours(hour, 1)
    }
}
