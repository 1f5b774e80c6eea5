//! Copies. Each has a buffer of its own, and still holds the graph of its source.

use super::prelude::*;
use crate::device::Device;
use crate::origin;

impl Tensor {
    /// A contiguous copy: PyTorch's `clone`. **Saves nothing.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let row = Tensor::zeros(&[1000, 10], &device)?.narrow(0, 7, 1)?.copy()?;
    /// assert_eq!(device.memory_stats().requested, 40);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        apply("copy", Transfer { from: self.device().clone(), to: self.device().clone() }, &[self])
    }

    /// This same tensor if it lies row after row in memory, and otherwise a copy that does. **Saves nothing.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let x = Tensor::zeros(&[2, 3], &device)?;
    /// let (same, copy) = (x.contiguous()?, x.transpose(0, 1)?.contiguous()?);
    /// assert_eq!(device.memory_stats().requested, 2 * 24);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        if self.array().layout.is_contiguous() {
            return Ok(Self::from_variable(self.variable.clone(), origin::begin("contiguous")));
        }
        apply(
            "contiguous",
            Transfer { from: self.device().clone(), to: self.device().clone() },
            &[self],
        )
    }

    /// A copy of another type, or this same tensor if it has that type: PyTorch's `to(dtype)`. Only a
    /// float keeps the graph. **Saves nothing.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// assert_eq!(Tensor::full(&[], 257.0, &device)?.to_dtype(DType::BF16)?.item()?, 256.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        self.cast("to_dtype", dtype)
    }

    /// A copy on another device, or this same tensor if it is there already. **Saves nothing.**
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let batch = Tensor::zeros(&[128], &Device::host())?;
    /// assert_eq!(batch.to_device(&device)?.device(), &device);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        self.moved("to_device", device)
    }

    /// A copy in host memory: PyTorch's `cpu()`. **Saves nothing**, but it keeps the graph, and so
    /// all that the graph saved on the device. [`detach`](Self::detach) first to let that go.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let kept = Tensor::zeros(&[128], &device)?.to_host()?;
    /// assert_eq!(device.memory_stats().allocated, 0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn to_host(&self) -> Result<Self> {
        self.moved("to_host", &Device::host())
    }

    #[track_caller]
    pub(crate) fn cast(&self, name: &'static str, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            return Ok(Self::from_variable(self.variable.clone(), origin::begin(name)));
        }
        apply(name, Cast { dtype }, &[self])
    }

    #[track_caller]
    pub(crate) fn moved(&self, name: &'static str, device: &Device) -> Result<Self> {
        if self.device() == device {
            return Ok(Self::from_variable(self.variable.clone(), origin::begin(name)));
        }
        apply(name, Transfer { from: self.device().clone(), to: device.clone() }, &[self])
    }
}

#[derive(Debug)]
struct Transfer {
    from: Device,
    to: Device,
}

impl Op for Transfer {
    fn forward(&self, inputs: &[&Array], _: &mut Saver<'_>) -> Result<Array> {
        let x = inputs[0];
        // A traced op is run again on other tensors, and a plain copy then follows them.
        if self.from == self.to {
            return x.copy();
        }
        require!(x.device() == &self.from, "traced on {}, but run on {}", self.from, x.device());
        x.to_device(&self.to)
    }
}

impl Backward for Transfer {
    fn backward(&self, grad: Array, _: &Node) -> Result<Grads> {
        Ok(vec![Some(if self.from == self.to { grad } else { grad.to_device(&self.from)? })])
    }
}

#[derive(Debug)]
struct Cast {
    dtype: DType,
}

impl Op for Cast {
    fn forward(&self, inputs: &[&Array], _: &mut Saver<'_>) -> Result<Array> {
        inputs[0].to_dtype(self.dtype)
    }
}

impl Backward for Cast {
    /// Like any gradient, this one then gets the type of its input.
    fn backward(&self, grad: Array, _: &Node) -> Result<Grads> {
        Ok(vec![Some(grad)])
    }
}
