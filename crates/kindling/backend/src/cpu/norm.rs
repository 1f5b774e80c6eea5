//! Batch norm and layer norm. A *group* is one index of the middle axis: a channel, or a row.

use super::threads;
use super::vector::{self, sum_of, vectorized};
use crate::Axis;
use std::ops::Range;

/// The stretches of a tensor that make up one group.
fn stretches(axis: Axis, group: usize) -> impl Iterator<Item = Range<usize>> {
    (0..axis.outer).map(move |outer| {
        let start = (outer * axis.size + group) * axis.inner;
        start..start + axis.inner
    })
}

/// Fills in two numbers for each group.
#[inline(always)]
fn per_group(
    first: &mut [f32],
    second: &mut [f32],
    axis: Axis,
    compute: impl Fn(usize) -> (f64, f64) + Sync,
) {
    let groups = threads::per_task(axis.lanes());
    let tasks = first.chunks_mut(groups).zip(second.chunks_mut(groups)).enumerate();
    threads::for_each(tasks, |(task, (first, second))| {
        for (group, (first, second)) in (task * groups..).zip(first.iter_mut().zip(second)) {
            let (a, b) = vectorized(
                #[inline(always)]
                || compute(group),
            );
            (*first, *second) = (a as f32, b as f32);
        }
    });
}

pub fn moments(mean: &mut [f32], variance: &mut [f32], x: &[f32], axis: Axis) {
    let count = axis.lanes() as f64;
    per_group(
        mean,
        variance,
        axis,
        #[inline(always)]
        |group| {
            let (mut total, mut squares) = (0.0, 0.0);
            for stretch in stretches(axis, group) {
                total += vector::sum(&x[stretch]);
            }
            let mean = (total / count) as f32;
            for x in stretches(axis, group).map(|stretch| &x[stretch]) {
                squares += sum_of(x, x, x, |x, _, _| (x - mean) * (x - mean));
            }
            (total / count, squares / count)
        },
    );
}

pub struct Inputs<'a> {
    pub x: &'a [f32],
    pub mean: &'a [f32],
    pub inverse_deviation: &'a [f32],
    pub weight: &'a [f32],
    pub axis: Axis,
    pub inner_weights: bool,
}

impl Inputs<'_> {
    pub fn forward(&self, out: &mut [f32], bias: &[f32]) {
        self.per_stretch(
            out,
            #[inline(always)]
            |out, group, stretch| {
                let (mean, scale) = (self.mean[group], self.inverse_deviation[group]);
                let elements = out.iter_mut().zip(&self.x[stretch]);
                if self.inner_weights {
                    for ((out, x), (weight, bias)) in elements.zip(self.weight.iter().zip(bias)) {
                        *out = (x - mean) * scale * weight + bias;
                    }
                } else {
                    let (scale, bias) = (scale * self.weight[group], bias[group]);
                    elements.for_each(|(out, x)| *out = (x - mean) * scale + bias);
                }
            },
        );
    }

    pub fn input_grad(&self, out: &mut [f32], grad: &[f32], own_moments: bool) {
        // Each element also moves its group's mean and deviation. These sums carry that back.
        let (mut slopes, mut shifts) = (vec![0.0; self.axis.size], vec![0.0; self.axis.size]);
        if own_moments {
            self.group_sums(&mut slopes, &mut shifts, grad);
        }
        let count = self.axis.lanes() as f32;
        self.per_stretch(
            out,
            #[inline(always)]
            |out, group, stretch| {
                let (mean, scale) = (self.mean[group], self.inverse_deviation[group]);
                let (slope, shift) = (slopes[group] * scale / count, shifts[group] / count);
                let elements = out.iter_mut().zip(&self.x[stretch.clone()]).zip(&grad[stretch]);
                if self.inner_weights {
                    for (((out, x), grad), weight) in elements.zip(self.weight) {
                        *out = (grad * weight - shift - (x - mean) * slope) * scale;
                    }
                } else {
                    let scale = scale * self.weight[group];
                    elements
                        .for_each(|((out, x), g)| *out = (g - shift - (x - mean) * slope) * scale);
                }
            },
        );
    }

    pub fn weight_grads(&self, weight_grad: &mut [f32], bias_grad: &mut [f32], grad: &[f32]) {
        if !self.inner_weights {
            return self.group_sums(weight_grad, bias_grad, grad);
        }
        weight_grad.fill(0.0);
        bias_grad.fill(0.0);
        let rows = self.x.chunks(self.axis.inner).zip(grad.chunks(self.axis.inner));
        for ((x, grad), group) in rows.zip((0..self.axis.size).cycle()) {
            let (mean, scale) = (self.mean[group], self.inverse_deviation[group]);
            let sums = weight_grad.iter_mut().zip(bias_grad.iter_mut());
            for ((weight_grad, bias_grad), (x, grad)) in sums.zip(x.iter().zip(grad)) {
                *weight_grad += grad * (x - mean) * scale;
                *bias_grad += grad;
            }
        }
    }

    /// For each group, the sums of `grad * normalised x` and of `grad`. Weights that vary inside a
    /// group are multiplied in; a group's single weight is left to the caller.
    fn group_sums(&self, with_x: &mut [f32], plain: &mut [f32], grad: &[f32]) {
        per_group(
            with_x,
            plain,
            self.axis,
            #[inline(always)]
            |group| {
                let (mean, mut with_x, mut plain) = (self.mean[group], 0.0, 0.0);
                for stretch in stretches(self.axis, group) {
                    let (grad, x) = (&grad[stretch.clone()], &self.x[stretch]);
                    if self.inner_weights {
                        with_x += sum_of(grad, x, self.weight, |g, x, w| g * w * (x - mean));
                        plain += sum_of(grad, x, self.weight, |g, _, w| g * w);
                    } else {
                        with_x += sum_of(grad, x, x, |g, x, _| g * (x - mean));
                        plain += vector::sum(grad);
                    }
                }
                (with_x * f64::from(self.inverse_deviation[group]), plain)
            },
        );
    }

    /// Runs `work` on each stretch of `out`, with its group and its place in the tensor.
    #[inline(always)]
    fn per_stretch(&self, out: &mut [f32], work: impl Fn(&mut [f32], usize, Range<usize>) + Sync) {
        let Axis { size, inner, .. } = self.axis;
        let per_task = threads::per_task(inner);
        threads::for_each(out.chunks_mut(per_task * inner).enumerate(), |(task, out)| {
            vectorized(
                #[inline(always)]
                || {
                    for (index, out) in (task * per_task..).zip(out.chunks_mut(inner)) {
                        work(out, index % size, index * inner..(index + 1) * inner);
                    }
                },
            );
        });
    }
}
