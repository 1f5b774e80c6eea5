//! Element-wise formulas and sums over strided views.

use super::strided::{BLOCK, Strided};
use super::threads::{self, GRAIN};
use super::vector::{self, exp, tanh, vectorized};
use crate::{Axis, Formula, MapOp, View};

/// # Safety
/// The views have one shape and lie in live memory. Each input is `out` itself or apart from it.
pub unsafe fn map(formula: Formula, out: View<'_>, inputs: &[View<'_>]) {
    let count = out.layout.numel();
    let out = Strided::new(&out);
    let inputs: [_; 3] = std::array::from_fn(|i| inputs.get(i).map(Strided::new));
    threads::for_each((0..count).step_by(GRAIN), |first| {
        let [mut results, mut scratch @ ..] = [[0.0; BLOCK]; 4];
        let end = count.min(first + GRAIN);
        for start in (first..end).step_by(BLOCK) {
            let length = BLOCK.min(end - start);
            let mut blocks: [&[f32]; 3] = [&[]; 3];
            // SAFETY: each task has its own range of elements. An input that is also the output
            // is copied, so no slice of it is alive beside the output's.
            unsafe {
                for ((block, input), scratch) in blocks.iter_mut().zip(&inputs).zip(&mut scratch) {
                    let scratch = &mut scratch[..length];
                    *block = match input {
                        Some(input) if input.shares_memory_with(&out) => {
                            input.gather(start, scratch)
                        }
                        Some(input) => input.read(start, scratch),
                        None => scratch,
                    };
                }
                if let Some(first) = out.in_place(start) {
                    evaluate(formula, std::slice::from_raw_parts_mut(first, length), blocks);
                } else {
                    evaluate(formula, &mut results[..length], blocks);
                    out.scatter(start, &results[..length]);
                }
            }
        }
    });
}

fn evaluate(Formula { op, p, q }: Formula, out: &mut [f32], inputs: [&[f32]; 3]) {
    #[inline(always)]
    fn each(out: &mut [f32], [a, b, c]: [&[f32]; 3], formula: impl Fn(f32, f32, f32) -> f32) {
        for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
            *out = formula(a, b, c);
        }
    }
    // The comparisons are written so that a NaN goes through, as in PyTorch.
    vectorized(
        #[inline(always)]
        || match op {
            MapOp::Fill => out.fill(p),
            MapOp::Copy => out.copy_from_slice(inputs[0]),
            MapOp::Affine => each(out, inputs, |a, _, _| p * a + q),
            MapOp::Mix => each(out, inputs, |a, b, _| p * a + q * b),
            MapOp::Mul => each(out, inputs, |a, b, _| a * b),
            MapOp::Div => each(out, inputs, |a, b, _| a / b),
            MapOp::DivisorGrad => each(out, inputs, |grad, a, b| -grad * (a / b / b)),
            MapOp::Relu => each(out, inputs, |x, _, _| if x < 0.0 { 0.0 } else { x }),
            MapOp::ReluGrad => each(out, inputs, |grad, y, _| if y <= 0.0 { 0.0 } else { grad }),
            MapOp::Tanh => each(out, inputs, |x, _, _| tanh(x)),
            MapOp::TanhGrad => each(out, inputs, |grad, y, _| grad * (1.0 - y * y)),
            MapOp::Sigmoid => each(out, inputs, |x, _, _| 1.0 / (1.0 + exp(-x))),
            MapOp::SigmoidGrad => each(out, inputs, |grad, y, _| grad * y * (1.0 - y)),
            MapOp::Exp => each(out, inputs, |x, _, _| exp(x)),
            MapOp::Log => each(out, inputs, |x, _, _| x.ln()),
            MapOp::Abs => each(out, inputs, |x, _, _| x.abs()),
            MapOp::AbsGrad => {
                each(out, inputs, |grad, x, _| grad * (f32::from(x > 0.0) - f32::from(x < 0.0)))
            }
            MapOp::InverseRoot => each(out, inputs, |x, _, _| 1.0 / (x + p).sqrt()),
            MapOp::Huber => each(out, inputs, |a, b, _| {
                let gap = (a - b).abs();
                if gap > p { p * (gap - 0.5 * p) } else { 0.5 * gap * gap }
            }),
            MapOp::HuberGrad => each(out, inputs, |grad, a, b| {
                let gap = a - b;
                q * grad * if gap.abs() > p { p.copysign(gap) } else { gap }
            }),
        },
    );
}

/// # Safety
/// `x` lies in live memory, apart from `out`, and has `axis.numel()` elements.
pub unsafe fn sum(out: &mut [f32], x: View<'_>, axis: Axis, scale: f32) {
    let Axis { size, inner, .. } = axis;
    let (x, scale) = (Strided::new(&x), f64::from(scale));
    let per_task = threads::per_task(size * inner);
    threads::for_each(out.chunks_mut(per_task * inner).enumerate(), |(task, out)| {
        let (mut scratch, mut totals) = ([0.0; BLOCK], [0.0_f64; BLOCK]);
        vectorized(
            #[inline(always)]
            || {
                for (outer, out) in (task * per_task..).zip(out.chunks_mut(inner)) {
                    let first = outer * size * inner;
                    if inner == 1 {
                        let mut total = 0.0;
                        for start in (0..size).step_by(BLOCK) {
                            let scratch = &mut scratch[..BLOCK.min(size - start)];
                            // SAFETY: these elements are part of line `outer`.
                            total += vector::sum(unsafe { x.read(first + start, scratch) });
                        }
                        out[0] = (total * scale) as f32;
                        continue;
                    }
                    for (block, out) in out.chunks_mut(BLOCK).enumerate() {
                        let totals = &mut totals[..out.len()];
                        totals.fill(0.0);
                        for row in 0..size {
                            let start = first + row * inner + block * BLOCK;
                            // SAFETY: these elements are part of row `row` of slab `outer`.
                            let values = unsafe { x.read(start, &mut scratch[..out.len()]) };
                            totals.iter_mut().zip(values).for_each(|(t, &x)| *t += f64::from(x));
                        }
                        out.iter_mut().zip(totals).for_each(|(out, t)| *out = (*t * scale) as f32);
                    }
                }
            },
        );
    });
}
