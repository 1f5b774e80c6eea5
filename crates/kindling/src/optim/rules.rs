//! How each kind of optimizer updates one parameter.

use crate::array::Array;
use crate::error::{Result, require};
use crate::tensor::Tensor;
use backend::{AdamStep, Kernel, SgdStep};

/// The settings of stochastic gradient descent. With momentum, it keeps one more buffer for each
/// parameter. The default has none.
///
/// ```
/// let mut sgd = kindling::optim::Sgd::default();
/// sgd.momentum = 0.9;
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Sgd {
    /// The share of the last velocity that is kept.
    pub momentum: f32,
    /// The share of the gradient that is left out of the velocity.
    pub dampening: f32,
    /// This times the parameter is added to its gradient.
    pub weight_decay: f32,
    /// Whether to use Nesterov's momentum.
    pub nesterov: bool,
}

/// The settings of Adam, which keeps two more buffers for each parameter.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Adam {
    /// The decay of the gradient's running mean and of its running square: 0.9 and 0.999.
    pub betas: (f64, f64),
    /// Added to the divisor: 1e-8.
    pub eps: f32,
    /// This times the parameter is added to its gradient: 0.
    pub weight_decay: f32,
}

impl Default for Adam {
    fn default() -> Self {
        Self { betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.0 }
    }
}

/// A kind of optimizer, with its settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Rule {
    /// Stochastic gradient descent.
    Sgd(Sgd),
    /// Adam.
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
            Self::Adam(Adam { betas, eps, weight_decay }) => {
                let decays = [betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta));
                decays && eps >= 0.0 && weight_decay >= 0.0
            }
        };
        require!(valid, "a setting is out of range in {self:?}");
        Ok(())
    }

    /// What to call its state, and how many buffers of it a parameter has.
    pub(super) fn state(&self) -> (&'static str, usize) {
        match self {
            Self::Sgd(sgd) => ("SGD's momentum", usize::from(sgd.momentum != 0.0)),
            Self::Adam(_) => ("Adam's state", 2),
        }
    }

    /// Makes the parameter's `step`th update, counted from one, in one kernel.
    pub(super) fn update(
        &self,
        weight: &Array,
        grad: &Array,
        state: &[Tensor],
        lr: f32,
        step: u64,
    ) -> Result<()> {
        let count = weight.numel();
        let buffer = |index: usize| state.get(index).map(|t| t.array().span()).unwrap_or_default();
        weight.mark_changed();
        weight.run(match *self {
            Self::Sgd(Sgd { momentum, dampening, weight_decay, nesterov }) => {
                let intake = if step == 1 { 1.0 } else { 1.0 - dampening };
                let step =
                    SgdStep { lr, weight_decay, momentum, intake, nesterov: nesterov.into() };
                Kernel::Sgd {
                    weight: weight.span(),
                    grad: grad.span(),
                    velocity: buffer(0),
                    count,
                    step,
                }
            }
            Self::Adam(Adam { betas, eps, weight_decay }) => {
                let correction = |beta: f64| 1.0 - beta.powf(step as f64);
                let step = AdamStep {
                    step_size: (f64::from(lr) / correction(betas.0)) as f32,
                    weight_decay,
                    mean_intake: (1.0 - betas.0) as f32,
                    square_intake: (1.0 - betas.1) as f32,
                    root_correction: correction(betas.1).sqrt().recip() as f32,
                    eps,
                };
                let (mean, square) = (buffer(0), buffer(1));
                Kernel::Adam { weight: weight.span(), grad: grad.span(), mean, square, count, step }
            }
        })
    }
}
