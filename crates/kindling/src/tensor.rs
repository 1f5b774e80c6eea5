//! The handle that users hold, and what stands behind it.

use crate::array::Array;
use crate::autograd::{self, Node};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, require};
use crate::handles;
use crate::origin::{self, Origin};
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};

/// A handle to numbers on a device, and to the graph that made them.
///
/// `clone` makes another handle to the same tensor, as assigning does in Python. For a second
/// buffer, as PyTorch's `clone` gives, use [`copy`](Self::copy). Memory is freed when the last
/// handle, view or graph node that needs it is dropped.
///
/// ```
/// # use kindling::*;
/// let device = Device::cpu();
/// let w = Tensor::from_slice(&[1.0, 2.0], &[2], &device)?.requires_grad_(true)?;
/// w.mul(&w)?.sum()?.backward()?;
/// assert_eq!(w.grad().unwrap().to_vec()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Tensor {
    pub(crate) variable: Rc<Variable>,
    slot: usize,
}

/// An array with its place in the graph. All clones of a handle share one.
pub(crate) struct Variable {
    pub array: Array,
    /// The node of the op that made it, if that op was recorded.
    pub node: OnceCell<Rc<Node>>,
    /// What it is a view of. As in PyTorch, a view keeps that tensor and its graph, even when it
    /// is made under `no_grad`.
    pub base: Option<Rc<Variable>>,
    /// Whether it is a leaf that collects a gradient.
    pub wants_grad: Cell<bool>,
    pub grad: RefCell<Option<Array>>,
    /// The node through which graphs reach this leaf. It holds the leaf, so this must be weak.
    pub leaf_node: RefCell<Weak<Node>>,
}

impl Variable {
    pub fn new(array: Array, base: Option<Rc<Self>>) -> Rc<Self> {
        Rc::new(Self {
            array,
            node: OnceCell::new(),
            base,
            wants_grad: Cell::new(false),
            grad: RefCell::new(None),
            leaf_node: RefCell::new(Weak::new()),
        })
    }

    pub fn requires_grad(&self) -> bool {
        self.wants_grad.get()
            || self.node.get().is_some()
            || self.base.as_ref().is_some_and(|base| base.requires_grad())
    }
}

impl Tensor {
    pub(crate) fn from_variable(variable: Rc<Variable>, origin: Origin) -> Self {
        Self { slot: handles::add(&variable, origin), variable }
    }

    /// A tensor with no graph, from the op that is running.
    pub(crate) fn from_array(array: Array) -> Self {
        Self::from_variable(Variable::new(array, None), origin::current())
    }

    /// The result of an op that is made of others. The user called `call`, and none of those.
    pub(crate) fn credited_to(self, call: Origin) -> Self {
        Self::from_variable(self.variable.clone(), call)
    }

    pub(crate) fn array(&self) -> &Array {
        &self.variable.array
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(shape: &[usize], device: &Device) -> Result<Self> {
        origin::begin("zeros");
        Ok(Self::from_array(Array::full(shape, 0.0, DType::default_float(), device)?))
    }

    /// A tensor with one value everywhere.
    #[track_caller]
    pub fn full(shape: &[usize], value: f32, device: &Device) -> Result<Self> {
        origin::begin("full");
        Ok(Self::from_array(Array::full(shape, value, DType::default_float(), device)?))
    }

    /// A tensor of these values, row after row.
    #[track_caller]
    pub fn from_slice(values: &[f32], shape: &[usize], device: &Device) -> Result<Self> {
        origin::begin("from_slice");
        Ok(Self::from_array(Array::from_f32(values, shape, DType::default_float(), device)?))
    }

    /// An `i64` tensor of these class labels or indices.
    #[track_caller]
    pub fn from_indices(values: &[i64], shape: &[usize], device: &Device) -> Result<Self> {
        origin::begin("from_indices");
        Ok(Self::from_array(Array::from_i64(values, shape, device)?))
    }

    /// A `bool` tensor of these values: a mask.
    #[track_caller]
    pub fn from_bools(values: &[bool], shape: &[usize], device: &Device) -> Result<Self> {
        origin::begin("from_bools");
        let bytes = Vec::from_iter(values.iter().map(|&value| u8::from(value)));
        Ok(Self::from_array(Array::from_bytes(&bytes, shape, DType::Bool, device)?))
    }

    /// An `i64` tensor of zeros.
    #[track_caller]
    pub fn zeros_i64(shape: &[usize], device: &Device) -> Result<Self> {
        origin::begin("zeros_i64");
        let array = Array::empty(shape, DType::I64, device)?;
        array.fill_i64(0)?;
        Ok(Self::from_array(array))
    }

    /// The size of each dimension. A single number has none.
    pub fn shape(&self) -> &[usize] {
        self.array().shape()
    }

    /// How many elements it has.
    pub fn numel(&self) -> usize {
        self.array().numel()
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.array().dtype
    }

    /// Where it lives.
    pub fn device(&self) -> &Device {
        self.array().device()
    }

    /// The one number in the tensor. A number holds neither device memory nor a graph.
    ///
    /// ```
    /// # use kindling::*;
    /// assert_eq!(Tensor::full(&[4], 0.5, &Device::cpu())?.sum()?.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn item(&self) -> Result<f32> {
        origin::begin("item");
        require!(self.numel() == 1, "{:?} is not one number; use `to_vec`", self.shape());
        Ok(self.array().note_crossing().to_f32()?[0])
    }

    /// The values of an `f32` or `bf16` tensor, row after row.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        origin::begin("to_vec");
        self.array().note_crossing().to_f32()
    }

    /// The values of an `i64` tensor, row after row.
    #[track_caller]
    pub fn to_indices(&self) -> Result<Vec<i64>> {
        origin::begin("to_indices");
        self.array().note_crossing().to_i64()
    }

    /// The values of a `bool` tensor, row after row.
    #[track_caller]
    pub fn to_bools(&self) -> Result<Vec<bool>> {
        origin::begin("to_bools");
        self.array().expect(DType::Bool, "the tensor")?;
        Ok(self.array().note_crossing().to_bytes()?.into_iter().map(|byte| byte != 0).collect())
    }

    /// Whether ops on it are recorded.
    pub fn requires_grad(&self) -> bool {
        self.variable.requires_grad()
    }

    /// Says whether this tensor, which must have no graph, collects a gradient. Returns it.
    #[track_caller]
    pub fn requires_grad_(&self, wanted: bool) -> Result<Self> {
        let origin = origin::begin("requires_grad_");
        let has_graph = self.variable.node.get().is_some();
        require!(wanted || !has_graph, "this tensor has a graph; use `detach` to leave it behind");
        if wanted {
            self.array().expect_float("a tensor with a gradient")?;
        }
        self.variable.wants_grad.set(wanted && !has_graph);
        Ok(Self::from_variable(self.variable.clone(), origin))
    }

    /// The gradient that backward has left on this leaf. It shares the gradient's buffer.
    #[track_caller]
    pub fn grad(&self) -> Option<Self> {
        origin::begin("grad");
        self.variable.grad.borrow().clone().map(Self::from_array)
    }

    /// Replaces this leaf's gradient, or drops it: PyTorch's `grad = ...`. The gradient shares the buffer
    /// that it is given, and backward adds to it there.
    #[track_caller]
    pub fn set_grad(&self, grad: Option<&Self>) -> Result<()> {
        origin::begin("set_grad");
        if let Some(grad) = grad {
            let fits = (grad.shape(), grad.dtype(), grad.device())
                == (self.shape(), self.dtype(), self.device());
            require!(fits, "{grad:?} cannot be the gradient of {self:?}");
        }
        self.variable.grad.replace(grad.map(|grad| grad.array().clone()));
        Ok(())
    }

    /// The same numbers without the graph. It shares the whole buffer, and copies nothing.
    ///
    /// ```
    /// # use kindling::*;
    /// let device = Device::cpu();
    /// let x = Tensor::zeros(&[1000], &device)?.requires_grad_(true)?;
    /// let mut total = x.exp()?.sum()?;
    /// assert_eq!(device.memory_stats().requested, 8004); // the graph keeps exp's output
    /// total = total.detach();
    /// assert_eq!(device.memory_stats().requested, 4004);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn detach(&self) -> Self {
        origin::begin("detach");
        let detached = Self::from_array(self.array().clone());
        autograd::tape::note_detach(self, &detached);
        detached
    }

    /// Overwrites the values with those of `source`, which may be on any device, and a float of the other
    /// type. It is never recorded, so where either tensor requires a gradient, call it under
    /// [`no_grad`](crate::no_grad).
    ///
    /// ```
    /// # use kindling::*;
    /// let device = Device::cpu();
    /// let rows = Tensor::zeros(&[2, 2], &device)?;
    /// rows.narrow(0, 1, 1)?.copy_(&Tensor::full(&[1, 2], 7.0, &device)?)?;
    /// assert_eq!(rows.to_vec()?, [0.0, 0.0, 7.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn copy_(&self, source: &Self) -> Result<()> {
        origin::begin("copy_");
        autograd::tape::refuse()?;
        let recorded =
            autograd::is_grad_enabled() && (self.requires_grad() || source.requires_grad());
        require!(!recorded, "a change in place cannot be recorded; use `no_grad` or `detach`");
        let to = self.array();
        let from = source.array();
        require!(
            to.shape() == from.shape(),
            "cannot copy {:?} into {:?}",
            from.shape(),
            to.shape()
        );
        if !(to.dtype.is_float() && from.dtype.is_float()) {
            from.expect(to.dtype, "the source")?;
        }
        to.copy_from(&if to.shares_buffer(from) { from.copy()? } else { from.clone() })?;
        to.mark_changed();
        Ok(())
    }

    /// Adds floats of the same shape and device to this tensor, in place. Like [`copy_`](Self::copy_), it
    /// is never recorded.
    #[track_caller]
    pub fn add_(&self, other: &Self) -> Result<()> {
        origin::begin("add_");
        autograd::tape::refuse()?;
        let recorded =
            autograd::is_grad_enabled() && (self.requires_grad() || other.requires_grad());
        require!(!recorded, "a change in place cannot be recorded; use `no_grad` or `detach`");
        let (to, from) = (self.array(), other.array());
        let fits = to.shape() == from.shape() && to.device() == from.device();
        require!(
            fits && to.dtype.is_float() && from.dtype.is_float(),
            "cannot add {other:?} to {self:?}"
        );
        to.add_(&if to.shares_buffer(from) { from.copy()? } else { from.clone() })?;
        to.mark_changed();
        Ok(())
    }

    /// Adds the gradient of this one number to every leaf of its graph.
    ///
    /// What the graph saved is released on the way, so a second backward through it fails.
    #[track_caller]
    pub fn backward(&self) -> Result<()> {
        autograd::backward(self, None, false)
    }

    /// As [`backward`](Self::backward), but the graph keeps what it saved: PyTorch's
    /// `retain_graph=True`. That memory then stays until the graph's last holder is dropped.
    ///
    /// ```
    /// # use kindling::*;
    /// let x = Tensor::zeros(&[3], &Device::cpu())?.requires_grad_(true)?;
    /// let loss = x.tanh()?.sum()?;
    /// loss.backward_retain_graph()?;
    /// loss.backward()?;
    /// assert_eq!(loss.backward().unwrap_err().kind(), ErrorKind::GraphFreed);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn backward_retain_graph(&self) -> Result<()> {
        autograd::backward(self, None, true)
    }

    /// Backward from a tensor of any shape, whose own gradient is given: PyTorch's
    /// `backward(gradient, retain_graph)`.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let x = Tensor::zeros(&[2], &device)?.requires_grad_(true)?;
    /// x.scale(3.0)?.backward_with(&Tensor::from_slice(&[1.0, 10.0], &[2], &device)?, false)?;
    /// assert_eq!(x.grad().unwrap().to_vec()?, [3.0, 30.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn backward_with(&self, gradient: &Self, retain_graph: bool) -> Result<()> {
        autograd::backward(self, Some(gradient), retain_graph)
    }
}

impl Clone for Tensor {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::from_variable(self.variable.clone(), origin::here("clone"))
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        handles::remove(self.slot);
    }
}

/// Shows no values: reading them could take memory, and so change the curve.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?}, {}, {}", self.shape(), self.dtype(), self.device())?;
        match self.variable.node.get() {
            Some(node) => write!(f, ", graph from {})", node.origin.op),
            None if self.requires_grad() => f.write_str(", requires_grad)"),
            None => f.write_str(")"),
        }
    }
}
