//! Dropout.

use super::prelude::*;
use crate::generator::Generator;
use crate::origin;
use std::fmt;

impl Tensor {
    /// Zeroes each element with probability `p`, and scales the others up to keep the mean.
    /// **Saves a mask** of one byte an element.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// # let rng = Generator::new(0, &device);
    /// let y = Tensor::full(&[100], 1.0, &device)?.dropout(0.5, &rng)?;
    /// assert!(y.to_vec()?.iter().all(|&y| y == 0.0 || y == 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dropout(&self, p: f32, rng: &Generator) -> Result<Self> {
        let origin = origin::begin("dropout");
        require!((0.0..=1.0).contains(&p), "p must be between 0 and 1, not {p}");
        match p {
            0.0 => Ok(Self::from_variable(self.variable.clone(), origin)),
            1.0 => {
                let zero = Self::from_array(self.array().new_zeros(&[])?);
                Ok(self.mul(&zero)?.credited_to(origin))
            }
            _ => apply("dropout", Dropout { p, rng: rng.clone() }, &[self]),
        }
    }
}

struct Dropout {
    p: f32,
    rng: Generator,
}

/// Without the generator's state, so that a model's listing stays the same from run to run.
impl fmt::Debug for Dropout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dropout").field("p", &self.p).finish()
    }
}

impl Dropout {
    fn masked(&self, x: &Array, mask: &Array) -> Result<Array> {
        let out = x.new_empty(x.shape())?;
        let x = x.contiguous()?;
        let count = x.numel();
        let scale = 1.0 / (1.0 - self.p);
        out.run(kernels::ApplyMask {
            out: out.span(),
            x: x.span(),
            mask: mask.span(),
            count,
            scale,
        })?;
        Ok(out)
    }
}

impl Op for Dropout {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        inputs[0].expect_float("the input")?;
        let mask = Array::empty(inputs[0].shape(), DType::Bool, inputs[0].device())?;
        let count = mask.numel();
        let key = self.rng.next_key(count);
        mask.run(kernels::RandomMask { mask: mask.span(), count, key, p: self.p })?;
        save.result("mask", &mask);
        self.masked(inputs[0], &mask)
    }
}

impl Backward for Dropout {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        Ok(vec![Some(self.masked(&grad, &node.saved("mask"))?)])
    }
}
