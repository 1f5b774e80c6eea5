//! Max pooling. A *plane* is one channel of one image.

use super::Window;
use super::prelude::*;
use crate::cpu::vector::vectorized;
use crate::layout::product;
use std::hint::select_unpredictable;
use std::ops::Range;

/// The largest element of each window, and where in its plane that lies.
pub struct MaxPool<'a> {
    pub out: Span<'a>,
    pub indices: Span<'a>,
    pub x: Span<'a>,
    pub window: Window,
}

impl Kernel for MaxPool<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        let window = self.window.checked();
        assert!(window.channels == window.out_channels, "pooling keeps the channels");
        kernel.function("max_pool", Grid::Threads(product(&window.output())));
        kernel.writes(F32, self.out, &window.output());
        kernel.writes(I64, self.indices, &window.output());
        kernel.reads(F32, self.x, &window.input());
        kernel.constant(window);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let out: &mut [f32] = operands.write();
        let indices: &mut [i64] = operands.write();
        let x: &[f32] = operands.read();
        let w = &self.window;
        let pixels = w.height * w.width;
        let outputs = w.out_height * w.out_width;
        let planes = threads::per_task(pixels);
        let results = out.chunks_mut(planes * outputs).zip(indices.chunks_mut(planes * outputs));
        threads::for_each(results.zip(x.chunks(planes * pixels)), |((out, indices), x)| {
            let results = out.chunks_mut(outputs).zip(indices.chunks_mut(outputs));
            for ((out, indices), plane) in results.zip(x.chunks(pixels)) {
                match (w.kernel_height, w.kernel_width, w.stride, w.padding) {
                    (2, 2, 2, 0) => vectorized(
                        #[inline(always)]
                        || pool_two_by_two(out, indices, plane, w),
                    ),
                    _ => pool(out, indices, plane, w),
                }
            }
        });
    }
}

fn pool(out: &mut [f32], indices: &mut [i64], plane: &[f32], w: &Window) {
    let lines = out.chunks_mut(w.out_width).zip(indices.chunks_mut(w.out_width));
    for (line, (out, indices)) in lines.enumerate() {
        let rows = covered(line, w.kernel_height, w.height, w);
        for (column, (out, index)) in out.iter_mut().zip(indices).enumerate() {
            let columns = covered(column, w.kernel_width, w.width, w);
            let (best, best_at) = largest(plane, w.width, rows.clone(), columns);
            *out = best;
            *index = best_at as i64;
        }
    }
}

/// [`pool`] for the usual window. With its size known, the compiler does several windows at once.
#[inline(always)]
fn pool_two_by_two(out: &mut [f32], indices: &mut [i64], plane: &[f32], w: &Window) {
    let width = w.width;
    let lines = out.chunks_mut(w.out_width).zip(indices.chunks_mut(w.out_width));
    for (line, (out, indices)) in lines.enumerate() {
        let first = 2 * line * width;
        let upper = plane[first..][..width].as_chunks::<2>().0;
        let lower = plane[first + width..][..width].as_chunks::<2>().0;
        let results = out.iter_mut().zip(indices).enumerate();
        for ((column, (out, index)), (upper, lower)) in results.zip(upper.iter().zip(lower)) {
            let (mut best, mut offset) = (upper[0], 0);
            for (value, place) in [(upper[1], 1), (lower[0], width), (lower[1], width + 1)] {
                let better = is_better(value, best);
                best = select_unpredictable(better, value, best);
                offset = select_unpredictable(better, place, offset);
            }
            *out = best;
            *index = (first + 2 * column + offset) as i64;
        }
    }
}

/// The first of the largest elements wins, but a NaN beats all before it, as in PyTorch.
fn is_better(value: f32, best: f32) -> bool {
    (value > best) | value.is_nan()
}

/// The rows, or the columns, of the image that the window of this output covers.
fn covered(output: usize, kernel: usize, size: usize, w: &Window) -> Range<usize> {
    let start = output * w.stride;
    start.saturating_sub(w.padding)..(start + kernel - w.padding).min(size)
}

/// The largest element, and its place.
#[inline(always)]
fn largest(plane: &[f32], width: usize, rows: Range<usize>, columns: Range<usize>) -> (f32, usize) {
    let mut best = f32::NEG_INFINITY;
    let mut best_at = rows.start * width + columns.start;
    for row in rows {
        for at in row * width + columns.start..row * width + columns.end {
            // Which is larger is as good as random, so a branch would be mispredicted.
            best_at = select_unpredictable(is_better(plane[at], best), at, best_at);
            best = plane[best_at];
        }
    }
    (best, best_at)
}

/// Sends each gradient to the element that was the largest.
pub struct MaxPoolGrad<'a> {
    pub out: Span<'a>,
    pub grad: Span<'a>,
    pub indices: Span<'a>,
    pub window: Window,
}

impl Kernel for MaxPoolGrad<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        let window = self.window.checked();
        assert!(window.channels == window.out_channels, "pooling keeps the channels");
        kernel.function("max_pool_grad", Grid::Threads(product(&window.input())));
        kernel.writes(F32, self.out, &window.input());
        kernel.reads(F32, self.grad, &window.output());
        kernel.reads(I64, self.indices, &window.output());
        kernel.constant(window);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let out: &mut [f32] = operands.write();
        let grad: &[f32] = operands.read();
        let indices: &[i64] = operands.read();
        let pixels = self.window.height * self.window.width;
        let outputs = self.window.out_height * self.window.out_width;
        let planes = threads::per_task(pixels);
        let inputs = grad.chunks(planes * outputs).zip(indices.chunks(planes * outputs));
        threads::for_each(out.chunks_mut(planes * pixels).zip(inputs), |(out, (grad, indices))| {
            let inputs = grad.chunks(outputs).zip(indices.chunks(outputs));
            for (plane, (grad, indices)) in out.chunks_mut(pixels).zip(inputs) {
                plane.fill(0.0);
                grad.iter().zip(indices).for_each(|(grad, &at)| plane[at as usize] += grad);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn the_usual_window_picks_what_any_window_would() {
        let values = [f32::NEG_INFINITY, -1.0, 0.0, 2.0, 2.0, 3.0, f32::NAN];
        for (height, width) in [(2, 2), (3, 5), (8, 8), (7, 37), (32, 32)] {
            let pick = |index| values[random::bits(1, index) as usize % values.len()];
            let plane: Vec<f32> = (0..(height * width) as u64).map(pick).collect();
            let window = Window {
                batch: 1,
                channels: 1,
                height,
                width,
                out_channels: 1,
                out_height: height / 2,
                out_width: width / 2,
                kernel_height: 2,
                kernel_width: 2,
                stride: 2,
                padding: 0,
            };
            let [any, usual] = [pool, pool_two_by_two].map(|pool| {
                let mut out = vec![9.0; (height / 2) * (width / 2)];
                let mut indices = vec![-1; out.len()];
                pool(&mut out, &mut indices, &plane, &window);
                (out.into_iter().map(f32::to_bits).collect::<Vec<_>>(), indices)
            });
            assert_eq!(usual, any, "{height}×{width}");
        }
    }
}
