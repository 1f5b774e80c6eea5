//! Softmax and log-softmax.

use super::threads;
use super::vector::{self, exp, sum_of, vectorized};
use crate::Axis;

pub fn forward(out: &mut [f32], x: &[f32], axis: Axis, log: bool) {
    for_each_lane(out, x, x, axis, &|out, x, _| {
        vectorized(
            #[inline(always)]
            || {
                // Without the largest taken off, the exponentials could overflow.
                let largest = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                out.iter_mut().zip(x).for_each(|(out, x)| *out = exp(x - largest));
                let total = vector::sum(out) as f32;
                if log {
                    let log_total = total.ln();
                    out.iter_mut().zip(x).for_each(|(out, x)| *out = x - largest - log_total);
                } else {
                    out.iter_mut().for_each(|out| *out /= total);
                }
            },
        );
    });
}

pub fn backward(out: &mut [f32], grad: &[f32], y: &[f32], axis: Axis, log: bool) {
    for_each_lane(out, grad, y, axis, &|out, grad, y| {
        vectorized(
            #[inline(always)]
            || {
                let lane = out.iter_mut().zip(grad).zip(y);
                if log {
                    let total = vector::sum(grad) as f32;
                    lane.for_each(|((out, grad), &y)| *out = grad - exp(y) * total);
                } else {
                    let total = sum_of(grad, y, y, |grad, y, _| grad * y) as f32;
                    lane.for_each(|((out, grad), y)| *out = y * (grad - total));
                }
            },
        );
    });
}

type LaneWork<'a> = &'a (dyn Fn(&mut [f32], &[f32], &[f32]) + Sync);

/// Runs `work` on each line along the middle axis, copied to lie side by side where it does not.
fn for_each_lane(out: &mut [f32], a: &[f32], b: &[f32], axis: Axis, work: LaneWork<'_>) {
    let Axis { size, inner, .. } = axis;
    let slab = size * inner;
    let task = threads::per_task(slab) * slab;
    threads::for_each(
        out.chunks_mut(task).zip(a.chunks(task)).zip(b.chunks(task)),
        |((out, a), b)| {
            for ((out, a), b) in out.chunks_mut(slab).zip(a.chunks(slab)).zip(b.chunks(slab)) {
                if inner == 1 {
                    work(out, a, b);
                    continue;
                }
                let mut results = vec![0.0; size];
                for lane in 0..inner {
                    let line =
                        |x: &[f32]| x[lane..].iter().step_by(inner).copied().collect::<Vec<_>>();
                    work(&mut results, &line(a), &line(b));
                    out[lane..]
                        .iter_mut()
                        .step_by(inner)
                        .zip(&results)
                        .for_each(|(out, y)| *out = *y);
                }
            }
        },
    );
}
