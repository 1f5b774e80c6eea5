//! The figures of a training run.

use kindling::nn::{Module, Sequential};
use kindling::{Device, Result, Tensor};
use std::cell::RefCell;
use std::rc::Rc;

pub struct Tally {
    loss: Tensor,
    norms: Vec<Tensor>,
    /// What the watched layer gave at the first place of each page.
    openings: Rc<RefCell<Vec<Tensor>>>,
}

impl Tally {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { loss: Tensor::zeros(&[], device)?, norms: Vec::new(), openings: Rc::default() })
    }

    pub fn watch(&self, layer: &Sequential) -> Result<()> {
        let openings = Rc::clone(&self.openings);
        layer.register_forward_hook(move |_, _, output| {
            openings.borrow_mut().push(output.detach().narrow(1, 0, 1)?.to_host()?);
            Ok(())
        })?;
        Ok(())
    }

    pub fn note_loss(&mut self, share: &Tensor) -> Result<()> {
        self.loss = self.loss.add(&share.detach())?;
        Ok(())
    }

    pub fn note_norm(&mut self, norm: &Tensor) -> Result<()> {
        self.norms.push(norm.to_host()?);
        Ok(())
    }

    pub fn print(&self, steps: usize) -> Result<()> {
        let loss = self.loss.item()? / steps as f32;
        let norm = self.norms.iter().map(Tensor::item).sum::<Result<f32>>()? / steps as f32;
        let size = Tensor::cat(self.openings.borrow().iter(), 0)?.abs()?.mean()?.item()?;
        println!("mean loss {loss:.4}, gradient {norm:.3}, opening activation {size:.3}");
        Ok(())
    }
}
