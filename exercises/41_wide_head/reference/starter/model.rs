//! Tensor parallelism: every rank has the same batch and the same trunk, and a part of the head.

use kindling::distributed::{all_reduce_, broadcast};
use kindling::{Device, Result, Tensor};
use lab::Lab;

pub const WIDTH: usize = 32;
pub const VOCABULARY: usize = 8192;

pub struct Recogniser {
    devices: Vec<Device>,
    /// A replica on each rank.
    trunks: Vec<Tensor>,
    /// The rows for each rank's words. The first rank has the first words.
    heads: Vec<Tensor>,
}

impl Recogniser {
    pub fn new(lab: &Lab) -> Result<Self> {
        let devices = lab.devices().to_vec();
        let words = VOCABULARY / devices.len();
        let (mut trunks, mut heads) = (Vec::new(), Vec::new());
        for (rank, device) in devices.iter().enumerate() {
            let init = lab.rng("model").on(device);
            trunks.push(init.uniform(&[WIDTH, WIDTH], -0.3, 0.3)?.requires_grad_(true)?);
            let head = init.uniform(&[VOCABULARY, WIDTH], -0.3, 0.3)?;
            heads.push(head.narrow(0, rank * words, words)?.copy()?.requires_grad_(true)?);
        }
        Ok(Self { devices, trunks, heads })
    }

    pub fn parameters(&self) -> Vec<Tensor> {
        self.trunks.iter().chain(&self.heads).cloned().collect()
    }

    /// The logits of each rank's words.
    pub fn forward(&self, sounds: &Tensor) -> Result<Vec<Tensor>> {
        let on_one = |(rank, sounds): (usize, Tensor)| {
            sounds.linear(&self.trunks[rank], None)?.tanh()?.linear(&self.heads[rank], None)
        };
        broadcast(sounds, &self.devices)?.into_iter().enumerate().map(on_one).collect()
    }

    /// A trunk has only the gradient that came through its own rank's words, so add them up.
    pub fn reduce_gradients(&self) -> Result<()> {
        all_reduce_(&Vec::from_iter(self.trunks.iter().filter_map(Tensor::grad)))
    }
}
