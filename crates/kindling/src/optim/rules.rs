//! What the kinds of optimizer have in common.

use super::{Adam, Implementation, Sgd};
use crate::array::Array;
use crate::error::{Result, require};
use crate::{DType, Tensor};
use backend::kernels::Formula;
use std::cell::Cell;

/// A kind of optimizer, with its settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Rule {
    /// Stochastic gradient descent.
    Sgd(Sgd),
    /// Adam or AdamW.
    Adam(Adam),
}

impl Rule {
    pub(super) fn validate(&self) -> Result<()> {
        let valid = match *self {
            Self::Sgd(Sgd { momentum, dampening, weight_decay, nesterov }) => {
                let fits_nesterov = momentum > 0.0 && dampening == 0.0;
                require!(
                    !nesterov || fits_nesterov,
                    "Nesterov needs momentum and no dampening: {self:?}"
                );
                momentum >= 0.0 && weight_decay >= 0.0 && dampening.is_finite()
            }
            Self::Adam(Adam { betas, eps, weight_decay, .. }) => {
                let decays = [betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta));
                decays && eps >= 0.0 && weight_decay >= 0.0
            }
        };
        require!(valid, "a setting is out of range in {self:?}");
        Ok(())
    }

    /// What `why` calls its state.
    pub(super) fn state_name(&self) -> &'static str {
        match self {
            Self::Sgd(_) => "SGD's momentum",
            Self::Adam(_) => "Adam's state",
        }
    }

    /// The state of a parameter that has this gradient: zeros of the same shape.
    pub(super) fn new_state(&self, grad: &Array) -> Result<Vec<Tensor>> {
        let buffers = match self {
            Self::Sgd(sgd) if sgd.momentum == 0.0 => 0,
            Self::Sgd(_) => 1,
            Self::Adam(_) => 2,
        };
        // Fused, PyTorch counts the steps on the device, so we keep those bytes too.
        let is_fused =
            matches!(self, Self::Adam(adam) if adam.implementation == Implementation::Fused);
        let counter = is_fused.then(|| Array::empty(&[], DType::F32, grad.device()));
        let zeros = (0..buffers).map(|_| grad.new_zeros(grad.shape()));
        zeros.chain(counter).map(|array| array.map(Tensor::from_array)).collect()
    }

    /// Fails unless there is room for what `update` takes for all of these at once.
    pub(super) fn check_room(&self, updates: &[Update<'_>]) -> Result<()> {
        let takes_buffers = match self {
            Self::Sgd(sgd) => sgd.weight_decay != 0.0,
            Self::Adam(adam) => adam.implementation == Implementation::Foreach,
        };
        if takes_buffers { Update::buffers(updates).map(drop) } else { Ok(()) }
    }

    /// Updates the parameters of one group.
    pub(super) fn update(&self, updates: &[Update<'_>], lr: f32) -> Result<()> {
        match self {
            Self::Sgd(sgd) => sgd.update(updates, lr),
            Self::Adam(adam) => adam.update(updates, lr),
        }
    }
}

/// A parameter that is about to be updated.
pub(super) struct Update<'a> {
    pub weight: &'a Array,
    pub grad: Array,
    pub state: &'a [Tensor],
    pub steps: &'a Cell<u64>,
}

impl Update<'_> {
    /// Notes that the weight changes now. Returns which of its updates this is, counted from one.
    pub fn begin(&self) -> u64 {
        self.weight.mark_changed();
        self.steps.set(self.steps.get() + 1);
        self.steps.get()
    }

    /// The gradient plus `decay` times the weight: a new buffer, unless `decay` is zero.
    pub fn decayed_grad(&self, decay: f32) -> Result<Array> {
        if decay == 0.0 {
            return Ok(self.grad.clone());
        }
        Array::map(Formula::weighted_sum(1.0, decay), [&self.grad, self.weight])
    }

    /// A new buffer of each parameter's size.
    pub fn buffers(updates: &[Self]) -> Result<Vec<Array>> {
        let mut buffers = Vec::with_capacity(updates.len());
        for update in updates {
            buffers.push(update.grad.new_empty(update.grad.shape())?);
        }
        Ok(buffers)
    }
}
