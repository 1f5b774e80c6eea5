//! Convolution as a matrix product, one image at a time.
//!
//! The unfolded image is the processor's own working space, as a GPU's registers are. It is not
//! device memory, so it shows in no curve.

use super::matmul::{Matrix, multiply};
use super::threads;
use super::vector::vectorized;
use crate::Window;
use std::ops::Range;

/// The batch is cut into this many parts whatever the number of threads, so that the weight's
/// gradient always adds up in one order.
const PARTS: usize = 8;

/// The unfolded image has a row for each weight of a filter and a column for each output pixel.
fn unfolded_shape(w: &Window) -> (usize, usize) {
    (w.channels * w.kernel_height * w.kernel_width, w.out_height * w.out_width)
}

fn image_size(w: &Window) -> usize {
    w.channels * w.height * w.width
}

pub fn forward(out: &mut [f32], x: &[f32], weight: &[f32], w: &Window) {
    let (taps, pixels) = unfolded_shape(w);
    let (images, out_size) = (w.batch.div_ceil(PARTS), w.out_channels * pixels);
    let parts = out.chunks_mut(images * out_size).zip(x.chunks(images * image_size(w)));
    threads::for_each(parts, |(out, x)| {
        let mut unfolded = vec![0.0; taps * pixels];
        for (out, image) in out.chunks_mut(out_size).zip(x.chunks(image_size(w))) {
            unfold(&mut unfolded, image, w);
            let weight = Matrix::new(weight, w.out_channels, taps);
            multiply(out, weight, Matrix::new(&unfolded, taps, pixels), false);
        }
    });
}

pub fn input_grad(out: &mut [f32], grad: &[f32], weight: &[f32], w: &Window) {
    let (taps, pixels) = unfolded_shape(w);
    let (images, out_size) = (w.batch.div_ceil(PARTS), w.out_channels * pixels);
    let parts = out.chunks_mut(images * image_size(w)).zip(grad.chunks(images * out_size));
    threads::for_each(parts, |(out, grad)| {
        let mut unfolded = vec![0.0; taps * pixels];
        for (image, grad) in out.chunks_mut(image_size(w)).zip(grad.chunks(out_size)) {
            let weight = Matrix::new(weight, w.out_channels, taps).transposed();
            multiply(&mut unfolded, weight, Matrix::new(grad, w.out_channels, pixels), false);
            fold(image, &unfolded, w);
        }
    });
}

pub fn weight_grad(out: &mut [f32], grad: &[f32], x: &[f32], w: &Window) {
    let (taps, pixels) = unfolded_shape(w);
    let (images, out_size) = (w.batch.div_ceil(PARTS).max(1), w.out_channels * pixels);
    let mut sums = vec![0.0; PARTS * out.len()];
    let inputs = grad.chunks(images * out_size).zip(x.chunks(images * image_size(w)));
    threads::for_each(sums.chunks_mut(out.len()).zip(inputs), |(sum, (grad, x))| {
        let mut unfolded = vec![0.0; taps * pixels];
        for (grad, image) in grad.chunks(out_size).zip(x.chunks(image_size(w))) {
            unfold(&mut unfolded, image, w);
            let unfolded = Matrix::new(&unfolded, taps, pixels).transposed();
            multiply(sum, Matrix::new(grad, w.out_channels, pixels), unfolded, true);
        }
    });
    out.fill(0.0);
    for sum in sums.chunks(out.len()) {
        out.iter_mut().zip(sum).for_each(|(out, part)| *out += part);
    }
}

/// Leaves the entries that fall on padding as they are: zero, from one image to the next.
fn unfold(unfolded: &mut [f32], image: &[f32], w: &Window) {
    for_each_run(w, |entries, pixel| {
        let entries = &mut unfolded[entries];
        if w.stride == 1 {
            entries.copy_from_slice(&image[pixel..pixel + entries.len()]);
        } else {
            entries
                .iter_mut()
                .zip(image[pixel..].iter().step_by(w.stride))
                .for_each(|(e, x)| *e = *x);
        }
    });
}

fn fold(image: &mut [f32], unfolded: &[f32], w: &Window) {
    image.fill(0.0);
    for_each_run(w, |entries, pixel| {
        let (pixels, entries) = (image[pixel..].iter_mut(), &unfolded[entries]);
        if w.stride == 1 {
            pixels.zip(entries).for_each(|(x, entry)| *x += entry);
        } else {
            pixels.step_by(w.stride).zip(entries).for_each(|(x, entry)| *x += entry);
        }
    });
}

/// Visits each run of unfolded entries that lies on one row of the image, with its first pixel.
#[inline(always)]
fn for_each_run(w: &Window, mut visit: impl FnMut(Range<usize>, usize)) {
    // The outputs for which a tap at this offset falls on the image and not on padding.
    let on_image = |tap: usize, size: usize, outputs: usize| {
        let end = (size + w.padding).saturating_sub(tap).div_ceil(w.stride);
        w.padding.saturating_sub(tap).div_ceil(w.stride)..end.min(outputs)
    };
    let taps = w.kernel_height * w.kernel_width;
    vectorized(
        #[inline(always)]
        || {
            for tap in 0..taps {
                let (down, across) = (tap / w.kernel_width, tap % w.kernel_width);
                let rows = on_image(down, w.height, w.out_height);
                let columns = on_image(across, w.width, w.out_width);
                if columns.is_empty() {
                    continue;
                }
                let left = columns.start * w.stride + across - w.padding;
                for channel in 0..w.channels {
                    for row in rows.clone() {
                        let entry = ((channel * taps + tap) * w.out_height + row) * w.out_width;
                        let y = channel * w.height + row * w.stride + down - w.padding;
                        visit(entry + columns.start..entry + columns.end, y * w.width + left);
                    }
                }
            }
        },
    );
}
