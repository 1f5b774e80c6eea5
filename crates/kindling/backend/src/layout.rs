//! Shapes and strides: where in its buffer each element of a tensor lies.

use crate::error::{Error, Result};
use std::fmt;
use std::ops::{Deref, DerefMut};

pub const MAX_DIMS: usize = 6;
/// Far above any device's memory, and low enough that no byte count can overflow.
const MAX_ELEMENTS: usize = usize::MAX >> 12;

/// A short list of sizes or strides, kept inline so that an op allocates nothing for it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Dims {
    len: usize,
    items: [usize; MAX_DIMS],
}

impl Dims {
    /// With a length that the compiler knows, the copy is a few instructions and not a call.
    fn of(items: &[usize]) -> Self {
        assert!(items.len() <= MAX_DIMS);
        Self {
            len: items.len(),
            items: std::array::from_fn(|i| items.get(i).copied().unwrap_or(0)),
        }
    }

    pub fn push(&mut self, item: usize) {
        self.items[self.len] = item;
        self.len += 1;
    }
}

/// For so few items, a loop is quicker than the derived call to `memcmp`.
impl PartialEq for Dims {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl FromIterator<usize> for Dims {
    fn from_iter<I: IntoIterator<Item = usize>>(items: I) -> Self {
        let mut dims = Self::default();
        items.into_iter().for_each(|item| dims.push(item));
        dims
    }
}

impl Deref for Dims {
    type Target = [usize];
    fn deref(&self) -> &[usize] {
        &self.items[..self.len]
    }
}

impl DerefMut for Dims {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.items[..self.len]
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Element `[i, j, ..]` lies at `offset + i * strides[0] + j * strides[1] + ..`.
///
/// The CUDA kernels take this struct as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Layout {
    pub shape: Dims,
    /// Zero past the last dimension. With no length of their own, a layout and an array are small
    /// enough to be moved without a call to `memcpy`.
    pub strides: [usize; MAX_DIMS],
    pub offset: usize,
}

impl Layout {
    /// No elements.
    pub const EMPTY: Self =
        Self { shape: Dims { len: 1, items: [0; MAX_DIMS] }, strides: [0; MAX_DIMS], offset: 0 };

    /// Row after row, with no gaps.
    #[inline(always)]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        if shape.len() > MAX_DIMS {
            return Err(Error::Shape(format!("{shape:?} has more than {MAX_DIMS} dimensions")));
        }
        let mut strides = [0; MAX_DIMS];
        let mut count = 1_usize;
        // A loop of a fixed length is unrolled, and keeps the strides in registers.
        for dim in (0..MAX_DIMS).rev() {
            if let Some(&size) = shape.get(dim) {
                strides[dim] = count;
                count = count.saturating_mul(size.max(1));
            }
        }
        if count > MAX_ELEMENTS {
            return Err(Error::Shape(format!("the size of {shape:?} overflows")));
        }
        Ok(Self { shape: Dims::of(shape), strides, offset: 0 })
    }

    pub fn numel(&self) -> usize {
        product(&self.shape)
    }

    /// How many elements of the buffer it takes to cover this layout. The fields are public, so
    /// they may be anything: for sizes that no tensor has, this is more than any buffer holds.
    pub fn extent(&self) -> usize {
        let numel = self.numel();
        if numel == 0 {
            return 0;
        }
        if numel > MAX_ELEMENTS {
            return usize::MAX;
        }
        let mut last = self.offset;
        for (size, stride) in self.dims() {
            last = last.saturating_add((size - 1).saturating_mul(stride));
        }
        last.saturating_add(1)
    }

    /// Whether each element has a place of its own. Those of an expanded layout have not.
    pub fn has_distinct_elements(&self) -> bool {
        // Each dimension must step over all that the dimensions inside it cover.
        let steps_over_the_rest = |(dim, (size, stride)): (usize, (usize, usize))| {
            let mut covered = 0_usize;
            for (other, (other_size, other_stride)) in self.dims().enumerate() {
                if other != dim && other_stride <= stride {
                    covered = covered.saturating_add((other_size - 1).saturating_mul(other_stride));
                }
            }
            size == 1 || stride > covered
        };
        self.is_contiguous() || self.dims().enumerate().all(steps_over_the_rest)
    }

    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1_usize;
        for (size, stride) in self.dims().rev() {
            if size != 1 && stride != expected {
                return self.numel() == 0;
            }
            expected = expected.saturating_mul(size);
        }
        true
    }

    fn dims(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// For `[.., rows, columns]` whose rows each lie side by side: from one row to the next.
    pub fn row_pitch(&self) -> Option<usize> {
        let rank = self.shape.len();
        self.pitch(rank - 2, rank - 1)
    }

    /// Likewise for columns.
    pub fn column_pitch(&self) -> Option<usize> {
        let rank = self.shape.len();
        self.pitch(rank - 1, rank - 2)
    }

    fn pitch(&self, outer: usize, inner: usize) -> Option<usize> {
        let length = self.shape[inner];
        let pitch = if self.shape[outer] == 1 { length } else { self.strides[outer] };
        ((length == 1 || self.strides[inner] == 1) && pitch >= length).then_some(pitch)
    }

    pub fn transpose(mut self, a: usize, b: usize) -> Self {
        self.shape.swap(a, b);
        self.strides.swap(a, b);
        self
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        let pick = |from: &[usize]| Dims::from_iter(order.iter().map(|&dim| from[dim]));
        Self { shape: pick(&self.shape), strides: pick(&self.strides).items, offset: self.offset }
    }

    pub fn narrow(mut self, dim: usize, start: usize, length: usize) -> Self {
        self.offset += start * self.strides[dim];
        self.shape[dim] = length;
        self
    }

    /// Repeats the elements to fill `shape`, by giving the repeated dimensions a stride of zero.
    pub fn expand(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.shape.len();
        let mut strides = [0; MAX_DIMS];
        for (dim, (size, stride)) in (added..).zip(self.dims()) {
            if size == shape[dim] {
                strides[dim] = stride;
            }
        }
        Self { shape: Dims::of(shape), strides, offset: self.offset }
    }

    /// The same elements in the same order, in as few dimensions as can be (at least one).
    pub fn merged(&self) -> Self {
        let mut merged = Self { shape: Dims::default(), strides: [0; MAX_DIMS], ..*self };
        for (size, stride) in self.dims().filter(|&(size, _)| size != 1) {
            match merged.shape.len().checked_sub(1) {
                Some(last) if merged.strides[last] == size * stride => {
                    merged.shape[last] *= size;
                    merged.strides[last] = stride;
                }
                _ => {
                    merged.strides[merged.shape.len()] = stride;
                    merged.shape.push(size);
                }
            }
        }
        if merged.shape.is_empty() {
            merged.shape.push(1);
            merged.strides[0] = 1;
        }
        merged
    }

    /// The same elements under another shape, or `None` if that would need a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut reshaped = Self { offset: self.offset, ..Self::contiguous(shape)? };
        if reshaped.numel() != self.numel() {
            return Err(Error::Shape(format!("cannot make {:?} into {shape:?}", self.shape)));
        }
        if self.is_contiguous() {
            return Ok(Some(reshaped));
        }
        // Each evenly spaced run of elements must be cut into whole new dimensions.
        let merged = self.merged();
        let mut runs = merged.dims().rev();
        let mut left = 1;
        let mut stride = 1;
        for dim in (0..shape.len()).rev() {
            if left == 1 && shape[dim] != 1 {
                (left, stride) = runs.next().expect("both shapes have as many elements");
            }
            if left % shape[dim] != 0 {
                return Ok(None);
            }
            reshaped.strides[dim] = stride;
            left /= shape[dim];
            stride *= shape[dim];
        }
        Ok(Some(reshaped))
    }
}

/// The product of these sizes. It stops at `usize::MAX`, where a plain one could wrap round to zero.
pub fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// The shape that two shapes broadcast to, by NumPy's rule.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::of(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size != other && *size != 1 && other != 1 {
            return Err(Error::Shape(format!("{a:?} and {b:?} do not broadcast")));
        }
        if *size == 1 {
            *size = other;
        }
    }
    Ok(shape)
}

/// The order of dimensions that undoes this one.
pub fn inverse(order: &[usize]) -> Dims {
    let mut inverse = Dims::of(order);
    for (place, &dim) in order.iter().enumerate() {
        inverse[dim] = place;
    }
    inverse
}

/// The dimensions of an element-wise result from outermost to innermost in memory.
///
/// As in PyTorch, the result of a transposed input is transposed too. That decides whether a later
/// `reshape` is a view or a copy. The first input that has an opinion on two dimensions wins.
pub fn memory_order(inputs: &[Layout]) -> Dims {
    let shape = inputs[0].shape;
    let belongs_outside = |a: usize, b: usize| {
        inputs.iter().find_map(|input| match (input.strides[a], input.strides[b]) {
            (0, _) | (_, 0) => None,
            (first, second) if first == second => (shape[a] > shape[b]).then_some(true),
            (first, second) => Some(first > second),
        })
    };
    // An insertion sort from the innermost dimension, which moves past those with no opinion.
    let mut order: Dims = (0..shape.len()).rev().collect();
    for start in 1..order.len() {
        let mut moving = start;
        for inner in (0..start).rev() {
            match belongs_outside(order[inner], order[moving]) {
                Some(true) => {
                    order.swap(inner, moving);
                    moving = inner;
                }
                Some(false) => break,
                None => {}
            }
        }
    }
    order.reverse();
    order
}
