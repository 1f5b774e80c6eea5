//! What is kept of a run, for the inspectors' report.

use crate::data::Batch;
use kindling::nn::{Module, Sequential, StateDict};
use kindling::{Device, HookHandle, Result, Tensor};
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Default)]
pub struct Diary {
    losses: Vec<Tensor>,
    samples: Vec<Tensor>,
    epochs: Vec<(f32, StateDict)>,
}

impl Diary {
    pub fn note_loss(&mut self, loss: &Tensor) -> Result<()> {
        self.losses.push(loss.detach().to_host()?);
        Ok(())
    }

    /// The report shows one weld from each batch.
    pub fn note_sample(&mut self, batch: &Batch) -> Result<()> {
        self.samples.push(batch.pictures.narrow(0, 0, 1)?.to_host()?);
        Ok(())
    }

    pub fn note_epoch(&mut self, score: f32, model: &dyn Module) -> Result<()> {
        self.epochs.push((score, model.state_dict().copy_to(&Device::host())?));
        Ok(())
    }

    pub fn best_weights(&self) -> &StateDict {
        let best = self.epochs.iter().min_by(|a, b| a.0.total_cmp(&b.0));
        &best.expect("there has been an epoch").1
    }

    pub fn mean_loss(&self) -> Result<f32> {
        let total = self.losses.iter().map(Tensor::item).sum::<Result<f32>>()?;
        Ok(total / self.losses.len() as f32)
    }

    pub fn brightness(&self) -> Result<f32> {
        Tensor::cat(&self.samples, 0)?.abs()?.mean()?.item()
    }
}

/// The size of a layer's output, at its latest call.
pub struct Activity {
    latest: Rc<RefCell<Option<Tensor>>>,
    hook: HookHandle,
}

impl Activity {
    pub fn watch(layer: &Sequential) -> Result<Self> {
        let latest = Rc::new(RefCell::new(None));
        let slot = Rc::clone(&latest);
        let hook = layer.register_forward_hook(move |_, _, output| {
            slot.replace(Some(output.detach().abs()?));
            Ok(())
        })?;
        Ok(Self { latest, hook })
    }

    pub fn finish(self) -> Result<f32> {
        let Self { latest, hook } = self;
        hook.remove();
        latest.borrow().as_ref().map_or(Ok(0.0), |sizes| sizes.mean()?.item())
    }
}
