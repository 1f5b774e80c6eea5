//! Arithmetic on arrays. Every result and every scratch copy is taken from the allocator here,
//! above the back ends, which is why they all give one curve.

use super::{Array, scratch};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use backend::View;
use backend::kernels::{self, Axis, Formula, MapOp};
use backend::layout::{self, Dims};
use std::ops::Range;

impl Array {
    pub fn full(shape: &[usize], value: f32, dtype: DType, device: &Device) -> Result<Self> {
        let out = Self::empty(shape, dtype, device)?;
        out.assign(Formula::fill(value), [])?;
        Ok(out)
    }

    /// Zeros of this array's type and device.
    pub fn new_zeros(&self, shape: &[usize]) -> Result<Self> {
        Self::full(shape, 0.0, self.dtype, self.device())
    }

    /// A new array: the formula of these floats, broadcast to one shape.
    pub fn map<const N: usize>(formula: impl Into<Formula>, inputs: [&Self; N]) -> Result<Self> {
        inputs.iter().try_for_each(|input| input.expect_float("an input"))?;
        Self::map_to(Self::promoted(&inputs), formula, inputs)
    }

    /// The type of a result of these floats: the widest. As in PyTorch, a single number has no say
    /// beside a tensor with dimensions.
    pub fn promoted(floats: &[&Self]) -> DType {
        let widest = floats.iter().max_by_key(|x| (x.rank() > 0, x.dtype.size()));
        widest.map_or(DType::F32, |x| x.dtype)
    }

    /// [`map`](Self::map) from any types to `dtype`.
    pub fn map_to<const N: usize>(
        dtype: DType,
        formula: impl Into<Formula>,
        inputs: [&Self; N],
    ) -> Result<Self> {
        let device = inputs[0].device();
        let mut shape = inputs[0].layout.shape;
        for input in &inputs[1..] {
            shape = layout::broadcast(&shape, input.shape())?;
        }
        if inputs.iter().all(|input| input.layout.is_contiguous()) {
            let out = Self::empty(&shape, dtype, device)?;
            out.assign(formula, inputs)?;
            return Ok(out);
        }
        // Work through the elements in the order in which the inputs have them in memory.
        let inputs = inputs.map(|x| x.expand(&shape));
        let order = layout::memory_order(&inputs.each_ref().map(|x| x.layout));
        let out = Self::empty_in_order(&shape, &order, dtype, device)?;
        out.permute(&order).assign(formula, inputs.map(|x| x.permute(&order)).each_ref())?;
        Ok(out)
    }

    /// This array if it has the type, and otherwise a copy that has.
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        if self.dtype == dtype {
            return Ok(self.clone());
        }
        let out = Self::map_to(dtype, MapOp::Copy, [self])?;
        out.note_index_range(i64::MIN, i64::MAX);
        Ok(out)
    }

    /// Overwrites this array with the formula of the inputs, of which it may be one.
    pub fn assign<const N: usize>(
        &self,
        formula: impl Into<Formula>,
        inputs: [&Self; N],
    ) -> Result<()> {
        let mut inputs = inputs.map(Self::view);
        for input in inputs.iter_mut().filter(|input| input.layout.shape != self.layout.shape) {
            input.layout = input.layout.expand(self.shape());
        }
        self.run(kernels::Map { formula: formula.into(), out: self.view(), inputs: &inputs })
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        Self::map(Formula::weighted_sum(1.0, 1.0), [self, other])
    }

    pub fn sub(&self, other: &Self) -> Result<Self> {
        Self::map(Formula::weighted_sum(1.0, -1.0), [self, other])
    }

    pub fn mul(&self, other: &Self) -> Result<Self> {
        Self::map(MapOp::Mul, [self, other])
    }

    pub fn div(&self, other: &Self) -> Result<Self> {
        Self::map(MapOp::Div, [self, other])
    }

    pub fn add_scalar(&self, term: f32) -> Result<Self> {
        Self::map(Formula::affine(1.0, term), [self])
    }

    pub fn scale(&self, factor: f32) -> Result<Self> {
        // Adding -0.0 changes nothing, where 0.0 would lose the sign of a zero.
        Self::map(Formula::affine(factor, -0.0), [self])
    }

    /// `self += other`
    pub fn add_(&self, other: &Self) -> Result<()> {
        self.assign(Formula::weighted_sum(1.0, 1.0), [self, other])
    }

    /// `scale` times the sum over `dims`, each of which is left with a size of one.
    pub fn sum(&self, dims: Range<usize>, scale: f32) -> Result<Self> {
        self.sum_as(self.dtype, dims, scale)
    }

    /// [`sum`](Self::sum) with a result of any float type.
    pub fn sum_as(&self, dtype: DType, dims: Range<usize>, scale: f32) -> Result<Self> {
        self.expect_float("the input")?;
        let mut shape = self.layout.shape;
        shape[dims.clone()].fill(1);
        let out = Self::empty(&shape, dtype, self.device())?;
        let axis = Axis::around(self.shape(), dims);
        let _parts = self.new_scratch(if self.layout.is_contiguous() {
            scratch::column_sum(axis)
        } else {
            0
        })?;
        self.run(kernels::Sum { out: out.span(), x: self.view(), axis, scale })?;
        Ok(out)
    }

    /// Undoes broadcasting: sums over the dimensions that `shape` lacks or has only once.
    pub fn sum_to(mut self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self);
        }
        let added = self.rank() - shape.len();
        let target: Dims = std::iter::repeat_n(1, added).chain(shape.iter().copied()).collect();
        // Each pass sums over one run of neighbouring dimensions, from the last run to the first.
        while let Some(last) = (0..target.len()).rfind(|&dim| self.shape()[dim] != target[dim]) {
            let first = (0..last).rfind(|&dim| target[dim] != 1).map_or(0, |kept| kept + 1);
            self = self.sum(first..last + 1, 1.0)?;
        }
        self.reshape(shape)
    }

    /// `[m, k]` times `[k, n]`, or a batch of such, plus a bias if there is one.
    pub fn matmul(&self, other: &Self, bias: Option<&Self>) -> Result<Self> {
        let mut shape = self.layout.shape;
        shape[self.rank() - 1] = other.shape()[other.rank() - 1];
        let out = self.new_empty(&shape)?;
        let nothing_to_multiply = self.numel() == 0 || other.numel() == 0;
        match bias {
            Some(bias) => out.assign(MapOp::Copy, [bias])?,
            None if nothing_to_multiply => out.assign(Formula::fill(0.0), [])?,
            None => {}
        }
        if !nothing_to_multiply {
            let a = self.copy_for_blas()?;
            let b = other.copy_for_blas()?;
            let workspace = self.device().workspace()?;
            self.run(kernels::Matmul {
                out: out.span(),
                a: a.as_ref().unwrap_or(self).as_batch(),
                b: b.as_ref().unwrap_or(other).as_batch(),
                add: bias.is_some(),
                workspace,
            })?;
        }
        Ok(out)
    }

    /// A copy of this matrix or batch, unless its rows or its columns lie side by side.
    fn copy_for_blas(&self) -> Result<Option<Self>> {
        let usable = self.layout.row_pitch().or(self.layout.column_pitch()).is_some();
        if usable { Ok(None) } else { self.copy().map(Some) }
    }

    /// As `[batch, rows, columns]`.
    fn as_batch(&self) -> View<'_> {
        let mut view = self.view();
        if let [rows, columns] = *self.shape() {
            view.layout = self.layout.expand(&[1, rows, columns]);
        }
        view
    }
}
