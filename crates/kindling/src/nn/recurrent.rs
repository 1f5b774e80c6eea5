//! A recurrent cell.

use super::layers::weights;
use super::{Module, Parts};
use crate::error::require;
use crate::{Device, Generator, Result, Tensor, origin};
use std::rc::Rc;

/// `tanh(linear(x) + linear(state))`: PyTorch's `RNNCell`.
///
/// Each new state holds the graph of the one before, back to the last `detach`.
///
/// ```
/// # use kindling::{nn::*, *};
/// # let device = Device::cpu();
/// # let rng = Generator::new(0, &device);
/// let cell = RnnCell::new(4, 16, &rng)?;
/// let mut state = Tensor::zeros(&[2, 16], &device)?;
/// for _ in 0..3 {
///     state = cell.step(&rng.normal(&[2, 4])?, &state)?;
/// }
/// assert_eq!(state.shape(), [2, 16]);
/// # Ok::<(), Error>(())
/// ```
pub struct RnnCell {
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
}

impl RnnCell {
    /// A cell on the generator's device.
    #[track_caller]
    pub fn new(inputs: usize, hidden: usize, rng: &Generator) -> Result<Self> {
        origin::begin("RnnCell::new");
        Ok(Self {
            weight_ih: weights(&[hidden, inputs], hidden, rng)?,
            weight_hh: weights(&[hidden, hidden], hidden, rng)?,
            bias_ih: weights(&[hidden], hidden, rng)?,
            bias_hh: weights(&[hidden], hidden, rng)?,
        })
    }

    /// The next `[batch, hidden]` state. **Saves `x`, `state` and its output.**
    #[track_caller]
    pub fn step(&self, x: &Tensor, state: &Tensor) -> Result<Tensor> {
        let from_state = state.linear(&self.weight_hh, Some(&self.bias_hh))?;
        let sum = from_state.add(&x.linear(&self.weight_ih, Some(&self.bias_ih))?)?;
        drop(from_state);
        sum.tanh()
    }
}

impl Clone for RnnCell {
    #[track_caller]
    fn clone(&self) -> Self {
        origin::begin("clone");
        Self {
            weight_ih: self.weight_ih.clone(),
            weight_hh: self.weight_hh.clone(),
            bias_ih: self.bias_ih.clone(),
            bias_hh: self.bias_hh.clone(),
        }
    }
}

impl Module for RnnCell {
    /// One step from a state of zeros.
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        origin::begin("RnnCell");
        require!(x.shape().len() == 2, "the input must be [batch, features], not {:?}", x.shape());
        self.step(x, &Tensor::zeros(&[x.shape()[0], self.bias_hh.numel()], x.device())?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .parameter("weight_ih", &self.weight_ih)
            .parameter("weight_hh", &self.weight_hh)
            .parameter("bias_ih", &self.bias_ih)
            .parameter("bias_hh", &self.bias_hh)
    }

    fn replicate(&self, device: &Device) -> Result<Rc<dyn Module>> {
        Ok(Rc::new(Self {
            weight_ih: self.weight_ih.to_device(device)?,
            weight_hh: self.weight_hh.to_device(device)?,
            bias_ih: self.bias_ih.to_device(device)?,
            bias_hh: self.bias_hh.to_device(device)?,
        }))
    }
}
