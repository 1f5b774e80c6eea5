//! Adam and AdamW, and PyTorch's three ways to make their update.

use super::rules::Update;
use crate::array::Array;
use crate::error::Result;
use backend::Span;
use backend::kernels::{self, AdamStep, Formula};

/// The settings of Adam, which keeps two more buffers for each parameter, of the parameter's type.
///
/// ```
/// # use kindling::optim::*;
/// let mut adamw = Adam::adamw();
/// adamw.implementation = Implementation::Fused;
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Adam {
    /// The decay of the gradient's running mean and of its running square: 0.9 and 0.999.
    pub betas: (f64, f64),
    /// Added to the divisor: 1e-8.
    pub eps: f32,
    /// This times the parameter is added to its gradient: 0.
    pub weight_decay: f32,
    /// AdamW: the decay shrinks the parameter itself, and stays out of the gradient. Off by default.
    pub decoupled_weight_decay: bool,
    /// What the update takes while it runs.
    pub implementation: Implementation,
}

/// The ways to make Adam's update. They give the same numbers, and different peaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Implementation {
    /// One more buffer for **all the parameters of a group at once**. PyTorch's default on a GPU.
    #[default]
    Foreach,
    /// Two more buffers for one parameter at a time, and one of the last: PyTorch's `foreach=False`.
    /// A weight decay that is not decoupled takes a third.
    PerParameter,
    /// No more buffers, but four bytes of state for each parameter: PyTorch's `fused=True`.
    Fused,
}

impl Default for Adam {
    fn default() -> Self {
        Self {
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            decoupled_weight_decay: false,
            implementation: Implementation::default(),
        }
    }
}

impl Adam {
    /// The defaults of PyTorch's `AdamW`: a decoupled weight decay of 0.01.
    pub fn adamw() -> Self {
        Self { weight_decay: 0.01, decoupled_weight_decay: true, ..Self::default() }
    }

    fn decay_in_grad(self) -> f32 {
        if self.decoupled_weight_decay { 0.0 } else { self.weight_decay }
    }

    pub(super) fn update(self, updates: &[Update<'_>], lr: f32) -> Result<()> {
        match self.implementation {
            Implementation::Foreach => self.foreach(updates, lr),
            Implementation::PerParameter => self.per_parameter(updates, lr),
            Implementation::Fused => self.fused(updates, lr),
        }
    }

    fn foreach(self, updates: &[Update<'_>], lr: f32) -> Result<()> {
        let denominators = Update::buffers(updates)?;
        // The parameters have nearly always had equally many updates, and so share one `AdamStep`.
        let mut last = None;
        for (update, denominator) in updates.iter().zip(&denominators) {
            let count = update.begin();
            let step = match last {
                Some((last_count, step)) if last_count == count => step,
                _ => self.at_step(count, lr),
            };
            last = Some((count, step));
            advance(update, &update.grad, denominator.span(), step)?;
            finish(update, denominator, step)?;
        }
        Ok(())
    }

    fn per_parameter(self, updates: &[Update<'_>], lr: f32) -> Result<()> {
        // In PyTorch's loop, a variable keeps the last denominator until the next has been made.
        let mut last_denominator = None;
        for update in updates {
            let grad = update.decayed_grad(self.decay_in_grad())?;
            let root = grad.new_empty(grad.shape())?;
            let denominator = grad.new_empty(grad.shape())?;
            let step = self.at_step(update.begin(), lr);
            advance(
                update,
                &grad,
                root.span(),
                AdamStep { weight_decay: 0.0, rsqrt_bias_correction2: 1.0, eps: 0.0, ..step },
            )?;
            denominator.assign(Formula::affine(step.rsqrt_bias_correction2, step.eps), [&root])?;
            finish(update, last_denominator.insert(denominator), step)?;
        }
        Ok(())
    }

    fn fused(self, updates: &[Update<'_>], lr: f32) -> Result<()> {
        for update in updates {
            advance(update, &update.grad, Span::EMPTY, self.at_step(update.begin(), lr))?;
        }
        Ok(())
    }

    fn at_step(self, step: u64, lr: f32) -> AdamStep {
        let (beta1, beta2) = self.betas;
        // The moments start at zero, so at first they are too small by these factors.
        let bias_correction1 = 1.0 - beta1.powf(step as f64);
        let bias_correction2 = 1.0 - beta2.powf(step as f64);
        AdamStep {
            step_size: (f64::from(lr) / bias_correction1) as f32,
            weight_decay: self.decay_in_grad(),
            shrink: if self.decoupled_weight_decay { 1.0 - lr * self.weight_decay } else { 1.0 },
            one_minus_beta1: (1.0 - beta1) as f32,
            one_minus_beta2: (1.0 - beta2) as f32,
            rsqrt_bias_correction2: bias_correction2.sqrt().recip() as f32,
            eps: self.eps,
        }
    }
}

/// Moves the moments, and works out the denominator. With no buffer for that, it finishes the update too.
fn advance(update: &Update<'_>, grad: &Array, denominator: Span<'_>, step: AdamStep) -> Result<()> {
    grad.run(kernels::AdamUpdate {
        weight: update.weight.span(),
        grad: grad.span(),
        first_moment: update.state[0].array().span(),
        second_moment: update.state[1].array().span(),
        denominator,
        count: grad.numel(),
        step,
    })
}

/// `weight -= step_size * first_moment / denominator`
fn finish(update: &Update<'_>, denominator: &Array, step: AdamStep) -> Result<()> {
    let inputs = [update.weight, update.state[0].array(), denominator];
    update.weight.assign(Formula::subtract_ratio(step.step_size), inputs)
}
