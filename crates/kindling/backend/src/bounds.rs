//! The one check that stands between safe code and the kernels.
//!
//! Ops validate what users give them. A failure here is the engine's own mistake, and a panic in
//! place of a stray read or write.

use super::{Kernel, MapOp, Norm, Span, View};

/// The bytes of one span that a kernel touches.
#[derive(Clone, Copy)]
struct Use<'a> {
    span: Span<'a>,
    bytes: usize,
}

impl Use<'_> {
    fn overlaps(&self, other: &Self) -> bool {
        let (a, b) = (self.span.address, other.span.address);
        self.bytes > 0 && other.bytes > 0 && a < b + other.bytes && b < a + self.bytes
    }
}

fn sized<'a>(span: &Span<'a>, element: usize, shape: &[usize]) -> Use<'a> {
    Use { span: *span, bytes: shape.iter().fold(element, |bytes, &n| bytes.saturating_mul(n)) }
}

fn floats<'a>(span: &Span<'a>, shape: &[usize]) -> Use<'a> {
    sized(span, size_of::<f32>(), shape)
}

fn longs<'a>(span: &Span<'a>, shape: &[usize]) -> Use<'a> {
    sized(span, size_of::<i64>(), shape)
}

fn strided<'a>(view: &View<'a>) -> Use<'a> {
    floats(&view.span, &[view.layout.extent()])
}

/// Panics unless the kernel stays inside spans of `owner`, and writes nothing that it also reads
/// elsewhere. Returns whether it has anything to write.
pub fn check(kernel: &Kernel<'_>, owner: usize) -> bool {
    let inside = |used: &Use<'_>| {
        let fits = used.span.owner == owner && used.bytes <= used.span.bytes;
        assert!(used.bytes == 0 || fits, "a kernel would reach outside its buffer");
    };
    let access = |writes: &[Use<'_>], reads: &[Use<'_>]| {
        writes.iter().chain(reads).for_each(inside);
        for (index, written) in writes.iter().enumerate() {
            let mut others = writes[..index].iter().chain(reads);
            assert!(!others.any(|other| written.overlaps(other)), "a kernel's buffers overlap");
        }
        writes[0].bytes > 0
    };
    let with_norm = |writes: &[Use<'_>], read: Use<'_>, norm: &Norm<'_>| {
        let x = floats(&norm.x, &[norm.axis.numel()]);
        let mean = floats(&norm.mean, &[norm.axis.size]);
        let deviation = floats(&norm.inverse_deviation, &[norm.axis.size]);
        access(writes, &[read, x, mean, deviation, floats(&norm.weight, &[norm.weights()])])
    };
    match kernel {
        Kernel::Map { formula, out, inputs } => {
            assert!(inputs.len() == arity(formula.op), "{formula:?} with the wrong inputs");
            let mut dims = out.layout.shape.iter().zip(out.layout.strides.iter());
            assert!(dims.all(|(&size, &stride)| size < 2 || stride > 0), "an expanded output");
            for input in *inputs {
                assert!(input.layout.shape == out.layout.shape, "a map of unequal shapes");
                if input.span.address == out.span.address && input.layout == out.layout {
                    inside(&strided(input));
                } else {
                    access(&[strided(out)], &[strided(input)]);
                }
            }
            access(&[strided(out)], &[])
        }
        Kernel::Sum { out, x, axis, .. } => {
            assert!(x.layout.numel() == axis.numel(), "a sum along the wrong axis");
            access(&[floats(out, &[axis.lanes()])], &[strided(x)])
        }
        Kernel::Matmul { out, a, b, workspace, .. } => {
            let (&[batch, m, k], &[batches, rows, n]) = (&*a.layout.shape, &*b.layout.shape) else {
                panic!("a matmul takes three dimensions")
            };
            assert!(batch == batches && k == rows && k > 0, "a matmul of unequal shapes");
            let workspace = sized(workspace, 1, &[workspace.bytes]);
            access(&[floats(out, &[batch, m, n]), workspace], &[strided(a), strided(b)])
        }
        Kernel::Softmax { out, x, axis, .. } => {
            access(&[floats(out, &[axis.numel()])], &[floats(x, &[axis.numel()])])
        }
        Kernel::SoftmaxGrad { out, grad, y, axis, .. } => {
            let all = [axis.numel()];
            access(&[floats(out, &all)], &[floats(grad, &all), floats(y, &all)])
        }
        Kernel::Pick { out, x, labels, axis } => {
            let lanes = [axis.lanes()];
            access(&[floats(out, &lanes)], &[floats(x, &[axis.numel()]), longs(labels, &lanes)])
        }
        Kernel::CrossEntropyGrad { out, grad, log_p, labels, axis } => {
            let (all, labels) = ([axis.numel()], longs(labels, &[axis.lanes()]));
            access(&[floats(out, &all)], &[floats(grad, &[1]), floats(log_p, &all), labels])
        }
        Kernel::GatherRows { out, table, indices, rows } => access(
            &[floats(out, &[rows.count, rows.width])],
            &[floats(table, &[rows.table_rows, rows.width]), longs(indices, &[rows.count])],
        ),
        Kernel::ScatterRows { table, x, indices, rows } => access(
            &[floats(table, &[rows.table_rows, rows.width])],
            &[floats(x, &[rows.count, rows.width]), longs(indices, &[rows.count])],
        ),
        Kernel::Conv { out, x, weight, window: w } => access(
            &[floats(out, &w.output())],
            &[floats(x, &w.input()), floats(weight, &w.weight())],
        ),
        Kernel::ConvInputGrad { out, grad, weight, window: w } => access(
            &[floats(out, &w.input())],
            &[floats(grad, &w.output()), floats(weight, &w.weight())],
        ),
        Kernel::ConvWeightGrad { out, grad, x, window: w } => {
            access(&[floats(out, &w.weight())], &[floats(grad, &w.output()), floats(x, &w.input())])
        }
        Kernel::MaxPool { out, indices, x, window: w } => {
            assert!(w.channels == w.out_channels, "pooling keeps the channels");
            access(
                &[floats(out, &w.output()), longs(indices, &w.output())],
                &[floats(x, &w.input())],
            )
        }
        Kernel::MaxPoolGrad { out, grad, indices, window: w } => {
            assert!(w.channels == w.out_channels, "pooling keeps the channels");
            let reads = [floats(grad, &w.output()), longs(indices, &w.output())];
            access(&[floats(out, &w.input())], &reads)
        }
        Kernel::Moments { mean, variance, x, axis } => access(
            &[floats(mean, &[axis.size]), floats(variance, &[axis.size])],
            &[floats(x, &[axis.numel()])],
        ),
        Kernel::Normalize { out, norm, bias } => {
            with_norm(&[floats(out, &[norm.axis.numel()])], floats(bias, &[norm.weights()]), norm)
        }
        Kernel::NormalizeGrad { out, grad, norm, .. } => {
            let all = [norm.axis.numel()];
            with_norm(&[floats(out, &all)], floats(grad, &all), norm)
        }
        Kernel::NormalizeWeightGrad { weight_grad, bias_grad, grad, norm } => {
            let writes = [weight_grad, bias_grad].map(|span| floats(span, &[norm.weights()]));
            with_norm(&writes, floats(grad, &[norm.axis.numel()]), norm)
        }
        Kernel::RandomMask { mask, count, .. } => access(&[sized(mask, 1, &[*count])], &[]),
        Kernel::ApplyMask { out, x, mask, count, .. } => {
            access(&[floats(out, &[*count])], &[floats(x, &[*count]), sized(mask, 1, &[*count])])
        }
        Kernel::Sgd { weight, grad, velocity, count, step } => {
            let velocity = floats(velocity, &[if step.momentum == 0.0 { 0 } else { *count }]);
            access(&[floats(weight, &[*count]), velocity], &[floats(grad, &[*count])])
        }
        Kernel::Adam { weight, grad, mean, square, count, .. } => {
            let writes = [weight, mean, square].map(|span| floats(span, &[*count]));
            access(&writes, &[floats(grad, &[*count])])
        }
    }
}

fn arity(op: MapOp) -> usize {
    use MapOp::*;
    match op {
        Fill => 0,
        Copy | Affine | Relu | Tanh | Sigmoid | Exp | Log | Abs | InverseRoot => 1,
        Mix | Mul | Div | ReluGrad | TanhGrad | SigmoidGrad | AbsGrad | Huber => 2,
        DivisorGrad | HuberGrad => 3,
    }
}

#[cfg(test)]
mod tests {
    use crate::{Axis, Backend, Kernel, Span};

    fn softmax<'a>(out: Span<'a>, x: Span<'a>) -> Kernel<'a> {
        Kernel::Softmax { out, x, axis: Axis { outer: 1, size: 4, inner: 1 }, log: false }
    }

    #[test]
    #[should_panic(expected = "outside its buffer")]
    fn a_short_buffer_is_refused() {
        let backend = Backend::cpu();
        let memory = backend.reserve(64).unwrap().unwrap();
        let _ = backend.run(&softmax(memory.span(0, 12), memory.span(32, 16)));
    }

    #[test]
    #[should_panic(expected = "overlap")]
    fn an_output_on_top_of_an_input_is_refused() {
        let backend = Backend::cpu();
        let memory = backend.reserve(64).unwrap().unwrap();
        let _ = backend.run(&softmax(memory.span(0, 16), memory.span(12, 16)));
    }

    #[test]
    #[should_panic(expected = "outside its buffer")]
    fn another_back_ends_memory_is_refused() {
        let memory = Backend::dry().reserve(64).unwrap().unwrap();
        let _ = Backend::cpu().run(&softmax(memory.span(0, 16), memory.span(32, 16)));
    }
}
