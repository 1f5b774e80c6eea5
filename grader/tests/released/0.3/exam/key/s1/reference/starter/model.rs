//! A recurrent cell that reads a gauge, and a layer that forecasts its next level.

use crate::gauges::{GAUGES, River};
use kindling::nn::{Linear, Module, Parts, RnnCell};
use kindling::{Generator, Result, Tensor};

const HIDDEN: usize = 48;

#[derive(Clone)]
pub struct Forecaster {
    cell: RnnCell,
    head: Linear,
}

impl Forecaster {
    pub fn new(rng: &Generator) -> Result<Self> {
        Ok(Self { cell: RnnCell::new(1, HIDDEN, rng)?, head: Linear::new(HIDDEN, 1, rng)? })
    }

    pub fn first_state(&self, river: &River) -> Result<Tensor> {
        Tensor::zeros(&[GAUGES, HIDDEN], river.at(0)?.device())
    }

    pub fn read(&self, levels: &Tensor, state: &Tensor) -> Result<Tensor> {
        self.cell.step(levels, state)
    }
}

impl Module for Forecaster {
    /// From a state to the levels of the next hour.
    fn forward(&self, state: &Tensor) -> Result<Tensor> {
        self.head.forward(state)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("cell", &self.cell).child("head", &self.head)
    }
}
