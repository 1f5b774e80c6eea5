//! Real arithmetic on the processor.
//!
//! This file turns checked spans into slices. The kernels beside it are safe code, except where
//! strides or threads need raw pointers.

mod conv;
mod index;
mod map;
mod matmul;
mod norm;
mod optim;
mod pool;
mod softmax;
mod strided;
mod threads;
mod vector;

pub use threads::set_num_threads;

use super::{Driver, Kernel, Norm, Span};
use crate::error::Result;
use std::alloc::{self, GlobalAlloc, System};
use std::ptr;

pub enum Cpu {
    /// Stands in for a GPU. Its memory bypasses the global allocator, so that a program that
    /// measures its host heap sees the same as with a real one.
    Device,
    /// Ordinary host memory.
    Host,
}

/// Device memory starts on a cache line, so that no vector load straddles two.
const CACHE_LINE: usize = 64;

impl Cpu {
    fn memory_layout(&self, bytes: usize) -> Option<alloc::Layout> {
        // Asking for the alignment would make `alloc_zeroed` touch every page, so pad instead.
        let padding = if matches!(self, Self::Device) { CACHE_LINE } else { 0 };
        alloc::Layout::from_size_align(bytes.max(1) + padding, align_of::<i64>()).ok()
    }
}

impl Driver for Cpu {
    fn kind(&self) -> &'static str {
        match self {
            Self::Device => "cpu",
            Self::Host => "host",
        }
    }

    fn reserve(&self, bytes: usize) -> Result<Option<usize>> {
        let Some(layout) = self.memory_layout(bytes) else { return Ok(None) };
        // SAFETY: the size is not zero. The padding is 1 to 64 bytes of the allocation, and its
        // last byte holds its length for `release`.
        let start = unsafe {
            match self {
                Self::Host => alloc::alloc_zeroed(layout),
                Self::Device => {
                    let raw = System.alloc_zeroed(layout);
                    if raw.is_null() {
                        return Ok(None);
                    }
                    ask_for_huge_pages(raw, layout.size());
                    let padding = CACHE_LINE - raw.addr() % CACHE_LINE;
                    raw.add(padding - 1).write(padding as u8);
                    raw.add(padding)
                }
            }
        };
        Ok((!start.is_null()).then(|| start.expose_provenance()))
    }

    unsafe fn release(&self, address: usize, bytes: usize) {
        let layout = self.memory_layout(bytes).expect("`reserve` made this layout");
        let start = pointer::<u8>(address);
        // SAFETY: this undoes `reserve`, with the same allocator and layout.
        unsafe {
            match self {
                Self::Host => alloc::dealloc(start, layout),
                Self::Device => System.dealloc(start.sub(start.sub(1).read().into()), layout),
            }
        }
    }

    unsafe fn upload(&self, from: &[u8], to: usize) -> Result<()> {
        // SAFETY: the caller vouches for the destination.
        unsafe { ptr::copy_nonoverlapping(from.as_ptr(), pointer(to), from.len()) };
        Ok(())
    }

    unsafe fn download(&self, from: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the source.
        unsafe { ptr::copy_nonoverlapping(pointer(from), to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    unsafe fn run(&self, kernel: &Kernel<'_>) -> Result<()> {
        // SAFETY: each slice has the length that `bounds::check` found to fit its span, and that
        // check found no written one to overlap another.
        unsafe { dispatch(kernel) };
        Ok(())
    }
}

/// Touching a fresh segment 4 KiB at a time would take longer than most arithmetic on it.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: this is only advice, and changes no contents. If it is not taken, nothing is lost.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_start: *mut u8, _bytes: usize) {}

fn pointer<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}

/// # Safety
/// The span holds `count` elements, which nothing writes to meanwhile.
unsafe fn read<'a, T>(span: Span<'a>, count: usize) -> &'a [T] {
    // An empty span may have no address.
    if count == 0 {
        return &[];
    }
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts(pointer(span.address), count) }
}

/// # Safety
/// The span holds `count` elements, which nothing else uses meanwhile.
unsafe fn write<'a, T>(span: Span<'a>, count: usize) -> &'a mut [T] {
    if count == 0 {
        return &mut [];
    }
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts_mut(pointer(span.address), count) }
}

/// # Safety
/// As [`read`], for each span.
unsafe fn read_norm(norm: Norm<'_>) -> norm::Inputs<'_> {
    // SAFETY: passed on to the caller.
    unsafe {
        norm::Inputs {
            x: read(norm.x, norm.axis.numel()),
            mean: read(norm.mean, norm.axis.size),
            inverse_deviation: read(norm.inverse_deviation, norm.axis.size),
            weight: read(norm.weight, norm.weights()),
            axis: norm.axis,
            inner_weights: norm.inner_weights,
        }
    }
}

/// # Safety
/// The kernel has passed `bounds::check`.
#[rustfmt::skip]
unsafe fn dispatch(kernel: &Kernel<'_>) {
    let size = |shape: [usize; 4]| shape.iter().product();
    // SAFETY: passed on to the caller.
    unsafe {
        match *kernel {
            Kernel::Map { formula, out, inputs } => map::map(formula, out, inputs),
            Kernel::Sum { out, x, axis, scale } => map::sum(write(out, axis.lanes()), x, axis, scale),
            Kernel::Matmul { out, a, b, add, .. } => matmul::batched(out, a, b, add),
            Kernel::Softmax { out, x, axis, log } => {
                softmax::forward(write(out, axis.numel()), read(x, axis.numel()), axis, log);
            }
            Kernel::SoftmaxGrad { out, grad, y, axis, log } => {
                let n = axis.numel();
                softmax::backward(write(out, n), read(grad, n), read(y, n), axis, log);
            }
            Kernel::Pick { out, x, labels, axis } => {
                let n = axis.lanes();
                index::pick(write(out, n), read(x, axis.numel()), read(labels, n), axis);
            }
            Kernel::CrossEntropyGrad { out, grad, log_p, labels, axis } => {
                let (n, labels) = (axis.numel(), read(labels, axis.lanes()));
                index::cross_entropy_grad(write(out, n), read(grad, 1)[0], read(log_p, n), labels, axis);
            }
            Kernel::GatherRows { out, table, indices, rows } => {
                let table = read(table, rows.table_rows * rows.width);
                index::gather(write(out, rows.count * rows.width), table, read(indices, rows.count), rows.width);
            }
            Kernel::ScatterRows { table, x, indices, rows } => {
                let table = write(table, rows.table_rows * rows.width);
                index::scatter(table, read(x, rows.count * rows.width), read(indices, rows.count), rows.width);
            }
            Kernel::Conv { out, x, weight, window: w } => {
                conv::forward(write(out, size(w.output())), read(x, size(w.input())), read(weight, size(w.weight())), &w);
            }
            Kernel::ConvInputGrad { out, grad, weight, window: w } => {
                conv::input_grad(write(out, size(w.input())), read(grad, size(w.output())), read(weight, size(w.weight())), &w);
            }
            Kernel::ConvWeightGrad { out, grad, x, window: w } => {
                conv::weight_grad(write(out, size(w.weight())), read(grad, size(w.output())), read(x, size(w.input())), &w);
            }
            Kernel::MaxPool { out, indices, x, window: w } => {
                let n = size(w.output());
                pool::forward(write(out, n), write(indices, n), read(x, size(w.input())), &w);
            }
            Kernel::MaxPoolGrad { out, grad, indices, window: w } => {
                let n = size(w.output());
                pool::backward(write(out, size(w.input())), read(grad, n), read(indices, n), &w);
            }
            Kernel::Moments { mean, variance, x, axis } => {
                norm::moments(write(mean, axis.size), write(variance, axis.size), read(x, axis.numel()), axis);
            }
            Kernel::Normalize { out, norm, bias } => {
                read_norm(norm).forward(write(out, norm.axis.numel()), read(bias, norm.weights()));
            }
            Kernel::NormalizeGrad { out, grad, norm, own_moments } => {
                let n = norm.axis.numel();
                read_norm(norm).input_grad(write(out, n), read(grad, n), own_moments);
            }
            Kernel::NormalizeWeightGrad { weight_grad, bias_grad, grad, norm } => {
                let (n, grad) = (norm.weights(), read(grad, norm.axis.numel()));
                read_norm(norm).weight_grads(write(weight_grad, n), write(bias_grad, n), grad);
            }
            Kernel::RandomMask { mask, count, key, p } => index::random_mask(write(mask, count), key, p),
            Kernel::ApplyMask { out, x, mask, count, scale } => {
                index::apply_mask(write(out, count), read(x, count), read(mask, count), scale);
            }
            Kernel::Sgd { weight, grad, velocity, count, step } => {
                let velocity = write(velocity, if step.momentum == 0.0 { 0 } else { count });
                optim::sgd(write(weight, count), read(grad, count), velocity, step);
            }
            Kernel::Adam { weight, grad, mean, square, count, step } => {
                optim::adam(write(weight, count), read(grad, count), write(mean, count), write(square, count), step);
            }
        }
    }
}
