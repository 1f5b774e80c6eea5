//! Functions of one element.
//!
//! Where the slope can be worked out from the output, that is what is saved: the next layer
//! usually saves the same buffer as its input, so the two cost no more than one.

use super::prelude::*;

impl Tensor {
    /// `max(x, 0)`. **Saves its output.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::from_slice(&[-1.0, 2.0], &[2], &device)?.relu()?.to_vec()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn relu(&self) -> Result<Self> {
        apply("relu", Pointwise::Relu, &[self])
    }

    /// The hyperbolic tangent. **Saves its output.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::full(&[], 20.0, &device)?.tanh()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tanh(&self) -> Result<Self> {
        apply("tanh", Pointwise::Tanh, &[self])
    }

    /// `1 / (1 + e^-x)`. **Saves its output.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::zeros(&[], &device)?.sigmoid()?.item()?, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sigmoid(&self) -> Result<Self> {
        apply("sigmoid", Pointwise::Sigmoid, &[self])
    }

    /// `e^x`. **Saves its output.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::zeros(&[], &device)?.exp()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn exp(&self) -> Result<Self> {
        apply("exp", Pointwise::Exp, &[self])
    }

    /// The natural logarithm. **Saves its input.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::full(&[], 1.0, &device)?.log()?.item()?, 0.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log(&self) -> Result<Self> {
        apply("log", Pointwise::Log, &[self])
    }

    /// The absolute value. **Saves its input.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::full(&[], -2.0, &device)?.abs()?.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn abs(&self) -> Result<Self> {
        apply("abs", Pointwise::Abs, &[self])
    }
}

#[derive(Debug)]
enum Pointwise {
    Relu,
    Tanh,
    Sigmoid,
    Exp,
    Log,
    Abs,
}

impl Pointwise {
    /// The function, what it saves, and the gradient's formula in the incoming one and that.
    fn rule(&self) -> (MapOp, &'static str, MapOp) {
        match self {
            Self::Relu => (MapOp::Relu, "output", MapOp::ReluGrad),
            Self::Tanh => (MapOp::Tanh, "output", MapOp::TanhGrad),
            Self::Sigmoid => (MapOp::Sigmoid, "output", MapOp::SigmoidGrad),
            Self::Exp => (MapOp::Exp, "output", MapOp::Mul),
            Self::Log => (MapOp::Log, "input", MapOp::Div),
            Self::Abs => (MapOp::Abs, "input", MapOp::AbsGrad),
        }
    }
}

impl Op for Pointwise {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        let (function, saves, _) = self.rule();
        let output = Array::map(function, [inputs[0]])?;
        match saves {
            "input" => save.input(saves, 0),
            _ => save.result(saves, &output),
        }
        Ok(output)
    }
}

impl Backward for Pointwise {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let (_, saves, gradient) = self.rule();
        Ok(vec![Some(Array::map(gradient, [&grad, &node.saved(saves)])?)])
    }
}
