//! How the learning goes.

use kindling::{Device, Result, Tensor};

pub struct Logbook {
    surprises: Vec<Tensor>,
    /// A moving average of what the critic expects.
    promise: Tensor,
    trials: Vec<f32>,
}

impl Logbook {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { surprises: Vec::new(), promise: Tensor::zeros(&[], device)?, trials: Vec::new() })
    }

    pub fn note_surprise(&mut self, loss: &Tensor) -> Result<()> {
        self.surprises.push(loss.detach().sqrt()?.to_host()?);
        Ok(())
    }

    pub fn note_promise(&mut self, worth: &Tensor) -> Result<()> {
        self.promise = self.promise.add(&worth.detach())?.scale(0.5)?;
        Ok(())
    }

    pub fn note_trial(&mut self, reward: f32) {
        self.trials.push(reward);
    }

    pub fn mean_surprise(&self) -> Result<f32> {
        let total = self.surprises.iter().map(Tensor::item).sum::<Result<f32>>()?;
        Ok(total / self.surprises.len() as f32)
    }

    pub fn promise(&self) -> Result<f32> {
        self.promise.item()
    }

    pub fn best_trial(&self) -> f32 {
        self.trials.iter().copied().fold(f32::MIN, f32::max)
    }
}
