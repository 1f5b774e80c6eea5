//! The primitives that every op is made of. `cpu` and `cuda` implement each of them once.

use super::Span;
use crate::layout::Layout;

/// `f32` elements at any strides. A bare [`Span`] in a kernel is contiguous.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub span: Span<'a>,
    pub layout: Layout,
}

#[rustfmt::skip]
pub enum Kernel<'a> {
    /// `out = formula(inputs)`, element by element. `out` may be one of the inputs.
    Map { formula: Formula, out: View<'a>, inputs: &'a [View<'a>] },
    /// `scale` times the sum along the middle axis.
    Sum { out: Span<'a>, x: View<'a>, axis: Axis, scale: f32 },
    /// `[batch, m, k]` times `[batch, k, n]`, written or added to `out`.
    Matmul { out: Span<'a>, a: View<'a>, b: View<'a>, add: bool, workspace: Span<'a> },
    Softmax { out: Span<'a>, x: Span<'a>, axis: Axis, log: bool },
    SoftmaxGrad { out: Span<'a>, grad: Span<'a>, y: Span<'a>, axis: Axis, log: bool },
    /// The element that each label names along the middle axis.
    Pick { out: Span<'a>, x: Span<'a>, labels: Span<'a>, axis: Axis },
    /// `grad` is one number.
    CrossEntropyGrad { out: Span<'a>, grad: Span<'a>, log_p: Span<'a>, labels: Span<'a>, axis: Axis },
    GatherRows { out: Span<'a>, table: Span<'a>, indices: Span<'a>, rows: Rows },
    /// Adds each row of `x` to the row of `table` that its index names.
    ScatterRows { table: Span<'a>, x: Span<'a>, indices: Span<'a>, rows: Rows },
    Conv { out: Span<'a>, x: Span<'a>, weight: Span<'a>, window: Window },
    ConvInputGrad { out: Span<'a>, grad: Span<'a>, weight: Span<'a>, window: Window },
    ConvWeightGrad { out: Span<'a>, grad: Span<'a>, x: Span<'a>, window: Window },
    MaxPool { out: Span<'a>, indices: Span<'a>, x: Span<'a>, window: Window },
    MaxPoolGrad { out: Span<'a>, grad: Span<'a>, indices: Span<'a>, window: Window },
    /// One mean and one variance for each index of the middle axis.
    Moments { mean: Span<'a>, variance: Span<'a>, x: Span<'a>, axis: Axis },
    Normalize { out: Span<'a>, norm: Norm<'a>, bias: Span<'a> },
    /// `own_moments` says that the mean and the deviation were computed from `x`.
    NormalizeGrad { out: Span<'a>, grad: Span<'a>, norm: Norm<'a>, own_moments: bool },
    NormalizeWeightGrad { weight_grad: Span<'a>, bias_grad: Span<'a>, grad: Span<'a>, norm: Norm<'a> },
    /// One byte an element: 1 where its random number is at least `p`.
    RandomMask { mask: Span<'a>, count: usize, key: u64, p: f32 },
    ApplyMask { out: Span<'a>, x: Span<'a>, mask: Span<'a>, count: usize, scale: f32 },
    /// `velocity` is empty without momentum.
    Sgd { weight: Span<'a>, grad: Span<'a>, velocity: Span<'a>, count: usize, step: SgdStep },
    Adam { weight: Span<'a>, grad: Span<'a>, mean: Span<'a>, square: Span<'a>, count: usize, step: AdamStep },
}

impl Kernel<'_> {
    /// The work of a matrix product or a convolution. Other kernels count as none.
    pub fn multiplications(&self) -> u64 {
        let (outputs, terms) = match self {
            Self::Matmul { a, b, .. } => (b.layout.shape[2], a.layout.numel()),
            Self::Conv { window, .. }
            | Self::ConvInputGrad { window, .. }
            | Self::ConvWeightGrad { window, .. } => {
                (window.output().iter().product(), window.weight()[1..].iter().product())
            }
            _ => (0, 0),
        };
        (outputs as u64).saturating_mul(terms as u64)
    }
}

/// An element-wise formula of up to three inputs `a`, `b`, `c` and two constants `p`, `q`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Formula {
    pub op: MapOp,
    pub p: f32,
    pub q: f32,
}

/// `kernels.cu` lists these in the same order. In a gradient, `a` is the incoming one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum MapOp {
    /// `p`
    Fill,
    Copy,
    /// `p * a + q`
    Affine,
    /// `p * a + q * b`
    Mix,
    Mul,
    Div,
    /// `-a * b / c²`
    DivisorGrad,
    Relu,
    ReluGrad,
    Tanh,
    TanhGrad,
    Sigmoid,
    SigmoidGrad,
    Exp,
    Log,
    Abs,
    AbsGrad,
    /// `1 / sqrt(a + p)`
    InverseRoot,
    /// Half the square of `a - b` up to a distance of `p`, and a straight line beyond.
    Huber,
    /// `q * a * clamp(b - c, -p, p)`
    HuberGrad,
}

impl MapOp {
    pub fn with(self, p: f32, q: f32) -> Formula {
        Formula { op: self, p, q }
    }
}

impl From<MapOp> for Formula {
    fn from(op: MapOp) -> Self {
        op.with(0.0, 0.0)
    }
}

/// A tensor seen as `[outer, size, inner]`, around one of its dimensions.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Axis {
    pub outer: usize,
    pub size: usize,
    pub inner: usize,
}

impl Axis {
    /// The dimensions in `dims` together make the middle axis.
    pub fn around(shape: &[usize], dims: std::ops::Range<usize>) -> Self {
        Self {
            outer: shape[..dims.start].iter().product(),
            inner: shape[dims.end..].iter().product(),
            size: shape[dims].iter().product(),
        }
    }

    pub fn numel(self) -> usize {
        self.lanes().saturating_mul(self.size)
    }

    /// How many lines run along the middle axis.
    pub fn lanes(self) -> usize {
        self.outer.saturating_mul(self.inner)
    }
}

/// `count` indices into a `[table_rows, width]` table.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    pub count: usize,
    pub table_rows: usize,
    pub width: usize,
}

/// A window that slides over `[batch, channels, height, width]`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Window {
    pub batch: usize,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub out_channels: usize,
    pub out_height: usize,
    pub out_width: usize,
    pub kernel_height: usize,
    pub kernel_width: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Window {
    pub fn input(&self) -> [usize; 4] {
        [self.batch, self.channels, self.height, self.width]
    }

    pub fn output(&self) -> [usize; 4] {
        [self.batch, self.out_channels, self.out_height, self.out_width]
    }

    pub fn weight(&self) -> [usize; 4] {
        [self.out_channels, self.channels, self.kernel_height, self.kernel_width]
    }
}

/// `(x - mean) * inverse_deviation * weight`, with one mean for each index of the middle axis.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    pub x: Span<'a>,
    pub mean: Span<'a>,
    pub inverse_deviation: Span<'a>,
    pub weight: Span<'a>,
    pub axis: Axis,
    /// The weights run along the inner axis (layer norm), not the middle one (batch norm).
    pub inner_weights: bool,
}

impl Norm<'_> {
    pub fn weights(&self) -> usize {
        if self.inner_weights { self.axis.inner } else { self.axis.size }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SgdStep {
    pub lr: f32,
    pub weight_decay: f32,
    pub momentum: f32,
    /// The share of the gradient that enters the velocity.
    pub intake: f32,
    pub nesterov: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct AdamStep {
    /// The learning rate over the first moment's bias correction.
    pub step_size: f32,
    pub weight_decay: f32,
    /// `1 - beta` of the first and of the second moment.
    pub mean_intake: f32,
    pub square_intake: f32,
    /// One over the root of the second moment's bias correction.
    pub root_correction: f32,
    pub eps: f32,
}
