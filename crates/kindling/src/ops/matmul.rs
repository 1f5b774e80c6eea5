//! Matrix products.

use super::arithmetic::save_factors;
use super::prelude::*;
use crate::autograd::autocast;
use crate::origin;
use backend::layout::{self, Layout};

impl Tensor {
    /// The matrix product, with PyTorch's rules for vectors and batches.
    /// **Saves each factor**, but only if the other needs a gradient.
    ///
    /// A device's first product also takes its workspace, for good.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let (a, b) = (Tensor::zeros(&[5, 2, 3], &device)?, Tensor::zeros(&[3, 4], &device)?);
    /// assert_eq!(a.matmul(&b)?.shape(), [5, 2, 4]);
    /// assert_eq!(device.memory_stats().workspace, Device::DEFAULT_WORKSPACE);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let call = origin::begin("matmul");
        // Before the views below: autocast caches a weight, but not a view of one.
        if let Some(cast) = autocast::cast(&[self, other], DType::BF16)? {
            return cast[0].matmul(&cast[1]);
        }
        expect_one_float_type(&[self.array(), other.array()])?;
        let a = self.shape();
        let b = other.shape();
        let fits = !b.is_empty() && a.last() == Some(&b[b.len().saturating_sub(2)]);
        require!(fits, "cannot multiply {a:?} by {b:?}");
        // Which of these ways is taken decides what is copied, and so what is saved.
        let result = match (a.len(), b.len()) {
            (2, 2) => return product(self, other),
            // A vector counts as one column on the right, and as one row on the left.
            (_, 1) => self.matmul(&other.reshape(&[b[0], 1])?)?.reshape(&a[..a.len() - 1]),
            (1, rank) => {
                let shape = [&b[..rank - 2], &b[rank - 1..]].concat();
                self.reshape(&[1, a[0]])?.matmul(other)?.reshape(&shape)
            }
            // A batch times one matrix is one tall matrix times it.
            (rank, 2) if other.requires_grad() || rows_merge(self.array()) => {
                let rows = self.reshape(&[a[..rank - 1].iter().product(), b[0]])?;
                product(&rows, other)?.reshape(&[&a[..rank - 1], &b[1..]].concat())
            }
            // One matrix times a batch is the same, transposed.
            (2, rank) if self.requires_grad() => {
                let flipped =
                    other.transpose(rank - 2, rank - 1)?.matmul(&self.transpose(0, 1)?)?;
                flipped.transpose(rank - 2, rank - 1)?.copy()
            }
            // A batch of one is not repeated, which would repeat its gradient too.
            (3, 3) if a[0] == 1 && b[0] != 1 && self.requires_grad() => {
                self.reshape(&a[1..])?.matmul(other)
            }
            (3, 3) if b[0] == 1 && a[0] != 1 && other.requires_grad() => {
                self.matmul(&other.reshape(&b[1..])?)
            }
            _ => batched(self, other),
        };
        Ok(result?.credited_to(call))
    }

    /// `self * weightᵀ + bias`, over the last dimension.
    /// **Saves its input** if the weight needs a gradient, and the weight if the input does.
    ///
    /// ```
    /// # use kindling::*;
    /// # let device = Device::cpu();
    /// let (x, weight) = (Tensor::zeros(&[32, 8], &device)?, Tensor::zeros(&[4, 8], &device)?);
    /// assert_eq!(x.linear(&weight, None)?.shape(), [32, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn linear(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        match bias {
            Some(bias) => apply("linear", Linear, &[self, weight, bias]),
            None => apply("linear", Linear, &[self, weight]),
        }
    }
}

fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply("matmul", Product, &[a, b])
}

/// Whether all dimensions but the last can be seen as one, without a copy.
fn rows_merge(x: &Array) -> bool {
    let shape = x.shape();
    let strides = &x.layout.strides;
    (0..x.rank() - 2).all(|dim| strides[dim] == strides[dim + 1] * shape[dim + 1])
}

fn batched(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (a_batch, a_matrix) = a.shape().split_at(a.shape().len() - 2);
    let (b_batch, b_matrix) = b.shape().split_at(b.shape().len() - 2);
    let batch = layout::broadcast(a_batch, b_batch)?;
    let stacked = |x: &Tensor, matrix: &[usize]| {
        let expanded = x.expand(&[&batch, matrix].concat())?;
        expanded.reshape(&[batch.iter().product(), matrix[0], matrix[1]])
    };
    let out = if a_batch == b_batch && batch.len() == 1 {
        product(a, b)?
    } else {
        product(&stacked(a, a_matrix)?, &stacked(b, b_matrix)?)?
    };
    if batch.len() == 1 {
        Ok(out)
    } else {
        out.reshape(&[&batch, &a_matrix[..1], &b_matrix[1..]].concat())
    }
}

fn transposed(x: &Array) -> Array {
    x.transpose(x.rank() - 2, x.rank() - 1)
}

/// Two matrices, or two equally long stacks of them.
#[derive(Debug)]
struct Product;

impl Op for Product {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        expect_one_float_type(inputs)?;
        let fits = match (inputs[0].shape(), inputs[1].shape()) {
            ([_, k], [rows, _]) => k == rows,
            ([batch, _, k], [other_batch, rows, _]) => batch == other_batch && k == rows,
            _ => false,
        };
        require!(fits, "cannot multiply {:?} by {:?}", inputs[0].shape(), inputs[1].shape());
        save_factors(save);
        inputs[0].matmul(inputs[1], None)
    }

    fn autocast_to(&self) -> Option<DType> {
        Some(DType::BF16)
    }
}

impl Backward for Product {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let right = node.grad_of(1, || {
            product_like(&node.edges[1].layout, &transposed(&node.saved("left factor")), &grad)
        })?;
        let left = node.grad_of(0, || {
            product_like(&node.edges[0].layout, &grad, &transposed(&node.saved("right factor")))
        })?;
        Ok(vec![left, right])
    }
}

/// `a` times `b`, transposed in memory if `factor` is a transposed matrix. The gradient of a weight
/// that was used transposed then needs no copy.
fn product_like(factor: &Layout, a: &Array, b: &Array) -> Result<Array> {
    if factor.shape.len() == 2 && factor.strides[..2] == [1, factor.shape[0]] {
        return Ok(transposed(&transposed(b).matmul(&transposed(a), None)?));
    }
    a.matmul(b, None)
}

#[derive(Debug)]
struct Linear;

/// `[.., features]` as `[rows, features]`.
fn as_rows(x: &Array) -> Result<Array> {
    if x.rank() == 2 {
        return Ok(x.clone());
    }
    let (leading, features) = x.shape().split_at(x.rank() - 1);
    x.reshape(&[leading.iter().product(), features[0]])
}

/// Undoes [`as_rows`].
fn from_rows(rows: Array, shape: &[usize]) -> Result<Array> {
    if shape.len() == 2 { Ok(rows) } else { rows.reshape(shape) }
}

impl Op for Linear {
    fn forward(&self, inputs: &[&Array], save: &mut Saver<'_>) -> Result<Array> {
        expect_one_float_type(inputs)?;
        let x = inputs[0];
        let weight = inputs[1];
        let bias = inputs.get(2).copied();
        let mut shape = x.layout.shape;
        let weights = weight.shape();
        let fits = weights.len() == 2 && shape.last() == Some(&weights[1]);
        require!(fits, "an input of {shape:?} does not fit a weight of {weights:?}");
        let biases = bias.map_or(&weights[..1], Array::shape);
        require!(
            biases == &weights[..1],
            "a bias of {biases:?} does not fit a weight of {weights:?}"
        );

        let rows = as_rows(x)?;
        if save.needs(1) {
            // If the rows had to be copied, it is the copy that is kept.
            if rows.shares_buffer(x) { save.input("input", 0) } else { save.result("input", &rows) }
        }
        if save.needs(0) {
            save.input("weight", 1);
        }
        shape[x.rank() - 1] = weights[0];
        from_rows(rows.matmul(&transposed(weight), bias)?, &shape)
    }

    fn autocast_to(&self) -> Option<DType> {
        Some(DType::BF16)
    }
}

impl Backward for Linear {
    fn prepare(&self, grad: Array) -> Result<Array> {
        as_rows(&grad)
    }

    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let of_input = || from_rows(grad.matmul(&node.saved("weight"), None)?, node.shape(0));
        let of_weight = || {
            // PyTorch transposes the weight, so its gradient is a view.
            let mut product = transposed(&grad).matmul(&as_rows(&node.saved("input"))?, None)?;
            product.is_view = true;
            Ok(product)
        };
        // The order is PyTorch's, and decides which blocks they get. With no bias, it is a plain product.
        if node.edges.len() == 2 {
            let weight = node.grad_of(1, of_weight)?;
            return Ok(vec![node.grad_of(0, of_input)?, weight]);
        }
        Ok(vec![node.grad_of(0, of_input)?, node.grad_of(1, of_weight)?, Some(grad)])
    }
}
