//! What the water board keeps of each river.

use crate::gauges::{HOURS, River};
use crate::model::Forecaster;
use kindling::nn::{Module, StateDict};
use kindling::{Device, Result, Tensor};

const SMOOTHING: f32 = 0.9;

struct Entry {
    error: f32,
    last_levels: Tensor,
    weights: StateDict,
}

pub struct Archive {
    smoothed: Tensor,
    entries: Vec<Entry>,
}

impl Archive {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { smoothed: Tensor::zeros(&[], device)?, entries: Vec::new() })
    }

    pub fn note_loss(&mut self, loss: &Tensor) -> Result<()> {
        let news = loss.detach().scale(1.0 - SMOOTHING)?;
        self.smoothed = self.smoothed.scale(SMOOTHING)?.add(&news)?;
        Ok(())
    }

    pub fn close(&mut self, river: &River, model: &Forecaster, error: f32) -> Result<()> {
        let last_levels = river.at(HOURS - 1)?.to_host()?;
        let weights = model.state_dict().copy_to(&Device::host())?;
        self.entries.push(Entry { error, last_levels, weights });
        Ok(())
    }

    pub fn smoothed_loss(&self) -> Result<f32> {
        self.smoothed.item()
    }

    pub fn mean_error(&self) -> f32 {
        self.entries.iter().map(|entry| entry.error).sum::<f32>() / self.entries.len() as f32
    }

    pub fn print(&self) -> Result<()> {
        for Entry { error, last_levels, weights } in &self.entries {
            let size: usize = weights.iter().map(|(_, weight)| weight.numel()).sum();
            let level = last_levels.mean()?.item()?;
            println!("level {level:+.3}, off by {error:.3} with {size} weights");
        }
        Ok(())
    }
}
