//! The scanner's own filters, which stay as they came, under a head that learns.

use crate::data::{KINDS, SIDE};
use kindling::nn::{Conv2d, Flatten, Linear, MaxPool2d, Module, Parts, Relu, Sequential, Tanh};
use kindling::{Generator, Result, Tensor};

const FILTERS: usize = 16;
const HIDDEN: usize = 16;

pub struct Inspector {
    filters: Sequential,
    pub head: Sequential,
}

impl Inspector {
    pub fn new(rng: &Generator) -> Result<Self> {
        let filters = Sequential::new()
            .push(Conv2d::new(1, FILTERS, 3, rng)?.padding(1))
            .push(Tanh)
            .push(Conv2d::new(FILTERS, FILTERS, 1, rng)?)
            .push(Relu)
            .push(Conv2d::new(FILTERS, FILTERS, 1, rng)?)
            .push(Tanh)
            .push(MaxPool2d(4))
            .push(Flatten);
        filters.freeze();
        let head = Sequential::new()
            .push(Linear::new(FILTERS * (SIDE / 4) * (SIDE / 4), HIDDEN, rng)?)
            .push(Tanh)
            .push(Linear::new(HIDDEN, KINDS, rng)?);
        Ok(Self { filters, head })
    }
}

impl Module for Inspector {
    fn forward(&self, pictures: &Tensor) -> Result<Tensor> {
        self.head.forward(&self.filters.forward(pictures)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("filters", &self.filters).child("head", &self.head)
    }
}
