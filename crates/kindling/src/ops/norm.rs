//! Batch norm, layer norm and RMS norm: one formula, over channels or over rows.

use super::prelude::*;
use crate::origin;
use backend::Span;
use backend::kernels::Norm;

/// The settings of [`Tensor::batch_norm`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BatchNormOptions {
    /// Use the batch's own statistics, and update the running ones. Off by default.
    pub training: bool,
    /// The batch's share in the running statistics: 0.1.
    pub momentum: f32,
    /// Added to the variance: 1e-5.
    pub eps: f32,
}

impl Default for BatchNormOptions {
    fn default() -> Self {
        Self { training: false, momentum: 0.1, eps: 1e-5 }
    }
}

impl Tensor {
    /// Normalises each channel of `[batch, channels, ..]`. **Saves its input, the weight, the
    /// running statistics, and a mean and an inverse deviation** for each channel.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let (zero, one) = (Tensor::zeros(&[3], &device)?, Tensor::full(&[3], 1.0, &device)?);
    /// let x = Tensor::zeros(&[8, 3], &device)?;
    /// let y = x.batch_norm(&zero, &one, &one, &one, nn::BatchNormOptions::default())?;
    /// assert_eq!(y.mean()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm(
        &self,
        running_mean: &Self,
        running_var: &Self,
        weight: &Self,
        bias: &Self,
        options: BatchNormOptions,
    ) -> Result<Self> {
        apply("batch_norm", options, &[self, weight, bias, running_mean, running_var])
    }

    /// Normalises each row over the last dimension. **Saves its input, the weight, the bias, and a
    /// mean and an inverse deviation** for each row.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let (one, x) = (Tensor::full(&[3], 1.0, &device)?, Tensor::zeros(&[8, 3], &device)?);
    /// assert_eq!(x.layer_norm(&one, &one)?.mean()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn layer_norm(&self, weight: &Self, bias: &Self) -> Result<Self> {
        apply("layer_norm", LayerNorm, &[self, weight, bias])
    }

    /// Divides each row by the root of its mean square plus `eps`, and multiplies by the weight.
    /// **Saves its input, the weight, and one `f32`** for each row.
    ///
    /// As in PyTorch, a weight of the other float type turns it into plain ops in `f32`, which save much more.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let (one, x) = (Tensor::full(&[3], 1.0, &device)?, Tensor::full(&[8, 3], 4.0, &device)?);
    /// assert_eq!(x.rms_norm(&one, 0.0)?.mean()?.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rms_norm(&self, weight: &Self, eps: f32) -> Result<Self> {
        let call = origin::begin("rms_norm");
        require!(eps >= 0.0, "eps must be zero or more, not {eps}");
        if weight.dtype() == self.dtype() {
            return apply("rms_norm", RmsNorm { eps }, &[self, weight]);
        }
        check_weights(&[self.array(), weight.array()], rows(self.shape())?.inner)?;
        let x = self.to_dtype(DType::F32)?;
        let scale = x.pow(2.0)?.mean_dim(x.shape().len() - 1, true)?.add_scalar(eps)?.rsqrt()?;
        let weighted = x.mul(&scale)?.mul(weight)?;
        Ok(weighted.to_dtype(self.dtype())?.credited_to(call))
    }
}

/// Fails unless all inputs are floats, and those after the first have `count` elements.
fn check_weights(inputs: &[&Array], count: usize) -> Result<()> {
    inputs.iter().try_for_each(|input| input.expect_float("an input"))?;
    let shape = inputs[0].shape();
    for other in inputs[1..].iter().map(|other| other.shape()) {
        require!(other == [count], "an input of {shape:?} needs {count} weights, not {other:?}");
    }
    Ok(())
}

fn span_if_any(array: Option<&Array>) -> Span<'_> {
    array.map_or(Span::EMPTY, Array::span)
}

/// The contiguous operands of one normalisation. The statistics are `f32` whatever the input is.
struct Operands {
    x: Array,
    weight: Array,
    /// RMS norm has none.
    mean: Option<Array>,
    inverse_deviation: Array,
    axis: Axis,
    inner_weights: bool,
}

impl Operands {
    /// The inputs are `x`, the weight and, if there is a mean, the bias. The statistics have yet to be
    /// filled in, as has the output, which comes with them.
    fn new(inputs: &[&Array], axis: Axis, inner_weights: bool) -> Result<(Self, Array)> {
        check_weights(inputs, if inner_weights { axis.inner } else { axis.size })?;
        let x = inputs[0].contiguous()?;
        let weight = inputs[1].contiguous()?;
        let out = x.new_empty(x.shape())?;
        let statistic = || Array::empty(&[axis.size], DType::F32, inputs[0].device());
        let mean = (inputs.len() > 2).then(statistic).transpose()?;
        let inverse_deviation = statistic()?;
        Ok((Self { x, weight, mean, inverse_deviation, axis, inner_weights }, out))
    }

    fn restore(node: &Node, axis: Axis, inner_weights: bool) -> Result<Self> {
        let x = node.saved("input").contiguous()?;
        let weight = node.saved("weight").contiguous()?;
        let mean = node.saved_if_any("mean");
        let inverse_deviation = node.saved("inverse deviation");
        Ok(Self { x, weight, mean, inverse_deviation, axis, inner_weights })
    }

    fn norm(&self) -> Norm<'_> {
        Norm {
            x: self.x.span(),
            mean: span_if_any(self.mean.as_ref()),
            inverse_deviation: self.inverse_deviation.span(),
            weight: self.weight.span(),
            axis: self.axis,
            inner_weights: self.inner_weights,
        }
    }

    /// Fills in the mean, and puts the variance where the inverse deviation will be.
    fn measure(&self) -> Result<&Array> {
        let mean = span_if_any(self.mean.as_ref());
        let variance = self.inverse_deviation.span();
        self.x.run(kernels::Moments { mean, variance, x: self.x.span(), axis: self.axis })?;
        Ok(&self.inverse_deviation)
    }

    fn forward(
        &self,
        out: Array,
        variance: &Array,
        eps: f32,
        bias: Option<&Array>,
        save: &mut Saver<'_>,
    ) -> Result<Array> {
        self.inverse_deviation.assign(Formula::rsqrt(eps), [variance])?;
        let bias = bias.map(Array::contiguous).transpose()?;
        out.run(kernels::Normalize {
            out: out.span(),
            norm: self.norm(),
            bias: span_if_any(bias.as_ref()),
        })?;
        save.input("input", 0);
        save.input("weight", 1);
        if let Some(mean) = &self.mean {
            save.result("mean", mean);
        }
        save.result("inverse deviation", &self.inverse_deviation);
        Ok(out)
    }

    fn backward(&self, grad: &Array, node: &Node, own_moments: bool) -> Result<Grads> {
        let grad = grad.contiguous()?;
        let norm = self.norm();
        let input = node.grad_of(0, || {
            let out = grad.new_empty(grad.shape())?;
            out.run(kernels::NormalizeGrad {
                out: out.span(),
                grad: grad.span(),
                norm,
                own_moments,
            })?;
            Ok(out)
        })?;
        if !node.needs(1) && !node.needs(2) {
            return Ok(vec![input]);
        }
        let weight = self.weight.empty_like()?;
        let bias = self.mean.is_some().then(|| self.weight.empty_like()).transpose()?;
        let weight_grad = weight.span();
        let bias_grad = span_if_any(bias.as_ref());
        grad.run(kernels::NormalizeWeightGrad { weight_grad, bias_grad, grad: grad.span(), norm })?;
        Ok(vec![input, Some(weight), bias])
    }
}

impl Op for BatchNormOptions {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        let shape = inputs[0].shape();
        let running_mean = inputs[3];
        let running_var = inputs[4];
        require!(shape.len() >= 2, "the input must be [batch, channels, ..], not {shape:?}");
        let axis = Axis::around(shape, 1..2);
        require!(
            !self.training || axis.lanes() > 1,
            "training needs two values a channel, which {shape:?} lacks"
        );
        require!(!save.needs(3) && !save.needs(4), "the running statistics cannot have a gradient");
        // `bf16` images may have `f32` weights, as they do under autocast.
        expect_one_float_type(if inputs[1].dtype == DType::F32 { &inputs[1..] } else { inputs })?;
        let (operands, out) = Operands::new(inputs, axis, false)?;
        let mean = operands.mean.as_ref().expect("there is a bias");
        save.input("running mean", 3);
        save.input("running variance", 4);
        if !self.training {
            mean.copy_from(running_mean)?;
            return operands.forward(out, running_var, self.eps, Some(inputs[2]), save);
        }
        let variance = operands.measure()?;
        // As in PyTorch, these updates raise no version: two forwards may share one backward.
        let momentum = self.momentum;
        let update_mean = Formula::weighted_sum(1.0 - momentum, momentum);
        running_mean.assign(update_mean, [running_mean, mean])?;
        // The running variance is the unbiased one, by Bessel's correction.
        let count = axis.lanes() as f32;
        let update_var = Formula::weighted_sum(1.0 - momentum, momentum * count / (count - 1.0));
        running_var.assign(update_var, [running_var, variance])?;
        operands.forward(out, variance, self.eps, Some(inputs[2]), save)
    }
}

impl Backward for BatchNormOptions {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let operands = Operands::restore(node, Axis::around(node.shape(0), 1..2), false)?;
        operands.backward(&grad, node, self.training)
    }
}

#[derive(Debug)]
struct LayerNorm;

fn rows(shape: &[usize]) -> Result<Axis> {
    require!(!shape.is_empty(), "a single number has no row to normalise");
    Ok(Axis::around(shape, 0..shape.len() - 1))
}

impl Op for LayerNorm {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        expect_one_float_type(inputs)?;
        let (operands, out) = Operands::new(inputs, rows(inputs[0].shape())?, true)?;
        save.input("bias", 2);
        operands.forward(
            out,
            operands.measure()?,
            BatchNormOptions::default().eps,
            Some(inputs[2]),
            save,
        )
    }

    fn autocast_to(&self) -> Option<DType> {
        Some(DType::F32)
    }
}

impl Backward for LayerNorm {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        Operands::restore(node, rows(node.shape(0))?, true)?.backward(&grad, node, true)
    }
}

#[derive(Debug)]
struct RmsNorm {
    eps: f32,
}

impl Op for RmsNorm {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        let (operands, out) = Operands::new(inputs, rows(inputs[0].shape())?, true)?;
        operands.forward(out, operands.measure()?, self.eps, None, save)
    }
}

impl Backward for RmsNorm {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        LayerNorm.backward(grad, node)
    }
}
