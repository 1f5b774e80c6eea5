//! What a kernel says about itself, once: its operands, and how it runs on a GPU.
//!
//! The bounds check, the slices that the CPU works on and the arguments of the CUDA launch all
//! follow from this, so they cannot disagree.

use crate::layout::Layout;
use crate::{Element, Span};
use arrayvec::ArrayVec;
use std::any::Any;

pub const MAX_OPERANDS: usize = 10;
const MAX_CONSTANTS: usize = 4;

/// Elements at any strides, which a kernel sees as `f32`. A bare [`Span`] in a kernel is contiguous.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub span: Span<'a>,
    pub layout: Layout,
}

impl View<'_> {
    /// Stands for an operand that is left out. Its pointer is null.
    pub const EMPTY: Self = Self { span: Span::EMPTY, layout: Layout::EMPTY };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    /// Read, and allowed to be the very view that the kernel writes.
    ReadInPlace,
    /// Written, and perhaps read too.
    Write,
}

/// The part of one span that a kernel touches.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub access: Access,
    /// What the kernel sees.
    pub element: Element,
    pub span: Span<'a>,
    /// How many elements it covers, from the start of the span.
    pub count: usize,
    /// `None` if it is contiguous.
    pub layout: Option<&'a Layout>,
}

impl Operand<'_> {
    /// What a kernel sees as `f32` is converted from and to whatever its span has.
    pub fn stored(&self) -> Element {
        if self.element == Element::F32 { self.span.element } else { self.element }
    }
}

/// An argument that is passed by value.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub enum Constant<'a> {
    Count(usize),
    /// A number, a `bool` or a `#[repr(C)]` struct that `kernels.cu` mirrors.
    Value(&'a dyn Any),
}

/// How the work is shared out on a GPU.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub enum Grid {
    /// A thread for each of this many results.
    Threads(usize),
    /// A block of threads for each sum.
    Blocks { sums: usize, terms: usize },
    /// A block for each tile, with a thread for each of its rows.
    Tiles { count: usize, rows: usize },
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub enum Launch {
    /// The function of this name in `kernels.cu`. It takes a pointer for each operand (`Floats` for an `f32`),
    /// followed by its layout if it is a view, and then the constants.
    Function(&'static str, Grid),
    /// cuBLAS, whose operands are the result, the two factors and the workspace.
    Gemm { add: bool },
}

/// It lives on the stack, so that running a kernel takes nothing from the heap.
#[derive(Default)]
pub struct Declaration<'a> {
    pub(crate) launch: Option<Launch>,
    pub(crate) operands: ArrayVec<Operand<'a>, MAX_OPERANDS>,
    pub(crate) constants: ArrayVec<Constant<'a>, MAX_CONSTANTS>,
}

impl<'a> Declaration<'a> {
    pub(crate) fn function(&mut self, name: &'static str, grid: Grid) {
        self.launch = Some(Launch::Function(name, grid));
    }

    pub(crate) fn gemm(&mut self, add: bool) {
        self.launch = Some(Launch::Gemm { add });
    }

    pub(crate) fn reads(&mut self, element: Element, span: Span<'a>, shape: &[usize]) {
        self.contiguous(Access::Read, element, span, shape);
    }

    pub(crate) fn writes(&mut self, element: Element, span: Span<'a>, shape: &[usize]) {
        self.contiguous(Access::Write, element, span, shape);
    }

    #[inline(always)]
    pub(crate) fn view(&mut self, access: Access, view: &'a View<'a>) {
        let count = view.layout.extent();
        let layout = Some(&view.layout);
        self.operands.push(Operand {
            access,
            element: Element::F32,
            span: if count == 0 { Span::EMPTY } else { view.span },
            count,
            layout,
        });
    }

    pub(crate) fn count(&mut self, count: usize) {
        self.constants.push(Constant::Count(count));
    }

    pub(crate) fn constant(&mut self, value: &'a dyn Any) {
        self.constants.push(Constant::Value(value));
    }

    fn contiguous(&mut self, access: Access, element: Element, span: Span<'a>, shape: &[usize]) {
        let count = crate::layout::product(shape);
        // A GPU's kernel tells an operand that is left out by its null pointer.
        let span = if count == 0 { Span::EMPTY } else { span };
        self.operands.push(Operand { access, element, span, count, layout: None });
    }
}
