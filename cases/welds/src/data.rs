//! Made-up X-rays: the pattern of a kind of weld, under grain.

use kindling::{Generator, Result, Tensor};

pub const SIDE: usize = 20;
pub const KINDS: usize = 4;

pub struct Batch {
    /// `[welds, 1, side, side]`
    pub pictures: Tensor,
    pub labels: Tensor,
}

pub struct Scanner {
    patterns: Tensor,
    rng: Generator,
}

impl Scanner {
    pub fn new(rng: Generator) -> Result<Self> {
        Ok(Self { patterns: rng.uniform(&[KINDS, SIDE * SIDE], -1.0, 1.0)?, rng })
    }

    pub fn scan(&self, welds: usize) -> Result<Batch> {
        let labels = self.rng.indices(&[welds], KINDS)?;
        let grain = self.rng.uniform(&[welds, SIDE * SIDE], -1.0, 1.0)?;
        let pictures = labels.embedding(&self.patterns)?.add(&grain)?;
        Ok(Batch { pictures: pictures.reshape(&[welds, 1, SIDE, SIDE])?, labels })
    }
}
