//! Optimizer updates, each in one pass over its memory.

use super::threads::{self, GRAIN};
use super::vector::vectorized;
use crate::{AdamStep, SgdStep};

pub fn sgd(weight: &mut [f32], grad: &[f32], velocity: &mut [f32], step: SgdStep) {
    let SgdStep { lr, weight_decay, momentum, intake, nesterov } = step;
    let tasks = weight.chunks_mut(GRAIN).zip(grad.chunks(GRAIN));
    if momentum == 0.0 {
        return threads::for_each(tasks, |(weight, grad)| {
            weight.iter_mut().zip(grad).for_each(|(w, grad)| *w -= lr * (grad + weight_decay * *w));
        });
    }
    threads::for_each(tasks.zip(velocity.chunks_mut(GRAIN)), |((weight, grad), velocity)| {
        for ((weight, grad), velocity) in weight.iter_mut().zip(grad).zip(velocity) {
            let grad = grad + weight_decay * *weight;
            *velocity = momentum * *velocity + intake * grad;
            *weight -= lr * if nesterov != 0 { grad + momentum * *velocity } else { *velocity };
        }
    });
}

pub fn adam(
    weight: &mut [f32],
    grad: &[f32],
    mean: &mut [f32],
    square: &mut [f32],
    step: AdamStep,
) {
    let moments = mean.chunks_mut(GRAIN).zip(square.chunks_mut(GRAIN));
    let tasks = weight.chunks_mut(GRAIN).zip(grad.chunks(GRAIN)).zip(moments);
    threads::for_each(tasks, |((weight, grad), (mean, square))| {
        vectorized(
            #[inline(always)]
            move || {
                let moments = mean.iter_mut().zip(square);
                for ((weight, grad), (mean, square)) in weight.iter_mut().zip(grad).zip(moments) {
                    let grad = grad + step.weight_decay * *weight;
                    *mean = flush(*mean + step.mean_intake * (grad - *mean));
                    *square = flush(*square + step.square_intake * (grad * grad - *square));
                    let scale = square.sqrt() * step.root_correction + step.eps;
                    *weight -= step.step_size * *mean / scale;
                }
            },
        );
    });
}

/// The moments of a dead unit decay into subnormal numbers, which processors handle very slowly.
#[inline(always)]
fn flush(x: f32) -> f32 {
    if x.abs() < 1e-30 { 0.0 } else { x }
}
