//! The one check that stands between safe code and the kernels.
//!
//! Ops validate what users give them. A failure here is the engine's own mistake, and a panic in
//! place of a stray read or write.

use crate::declaration::{Access, MAX_OPERANDS, Operand};

/// Panics unless each operand is aligned and lies inside a span of `owner`, and nothing that is
/// written is also used elsewhere.
pub fn check(operands: &[Operand<'_>], owner: usize) {
    // The address at which each operand ends. An empty one overlaps nothing, as if it ended at zero.
    let mut ends = [0; MAX_OPERANDS];
    for (index, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.count > 0) {
        let span = operand.span;
        let size = operand.stored().size();
        let bytes = operand.count.saturating_mul(size);
        assert!(
            span.owner == owner && bytes <= span.bytes,
            "a kernel would reach outside its buffer"
        );
        // Every size is a power of two, so this needs no division.
        assert!(span.address & (size - 1) == 0, "a kernel's buffer is misaligned");
        if operand.access == Access::Write {
            // Two threads would otherwise write one element.
            let is_distinct = operand.layout.is_none_or(|layout| layout.has_distinct_elements());
            assert!(is_distinct, "a kernel's output overlaps itself");
        }
        let end = span.address + bytes;
        for (other, &other_end) in operands[..index].iter().zip(&ends) {
            let overlap = span.address < other_end && other.span.address < end;
            assert!(!overlap || may_overlap(operand, other), "a kernel's buffers overlap");
        }
        ends[index] = end;
    }
}

fn may_overlap(a: &Operand<'_>, b: &Operand<'_>) -> bool {
    match (a.access, b.access) {
        (Access::Write, Access::ReadInPlace) | (Access::ReadInPlace, Access::Write) => {
            a.span.address == b.span.address && a.stored() == b.stored() && a.layout == b.layout
        }
        (Access::Write, _) | (_, Access::Write) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use crate::kernels::{Axis, Choice, Conv, Formula, Gather, Map, MapOp, Softmax, Sum, Window};
    use crate::layout::Layout;
    use crate::{Backend, Element, Kernel, Segment, Span, View};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    const FOUR: Axis = Axis { outer: 1, size: 4, inner: 1 };

    fn memory() -> (Backend, Segment) {
        let backend = Backend::cpu();
        let segment = backend.reserve(256).unwrap().unwrap();
        (backend, segment)
    }

    #[track_caller]
    fn assert_refused(backend: &Backend, kernel: &dyn Kernel, reason: &str) {
        let panic = catch_unwind(AssertUnwindSafe(|| backend.run(kernel))).unwrap_err();
        let message = panic.downcast_ref::<&str>().expect("the check's own panic has a fixed text");
        assert!(message.contains(reason), "{message}");
    }

    fn softmax<'a>(out: Span<'a>, x: Span<'a>) -> Softmax<'a> {
        Softmax { out, x, axis: FOUR, log: false }
    }

    fn view<'a>(span: Span<'a>, shape: &[usize], strides: &[usize], offset: usize) -> View<'a> {
        let shape = shape.iter().copied().collect();
        let strides = std::array::from_fn(|dim| strides.get(dim).copied().unwrap_or(0));
        View { span, layout: Layout { shape, strides, offset } }
    }

    fn fill(out: View<'_>) -> Map<'_> {
        Map { formula: Formula::fill(1.0), out, inputs: &[] }
    }

    #[test]
    fn a_short_or_foreign_buffer_is_refused() {
        let (backend, memory) = memory();
        backend.run(&softmax(memory.span(0, 16), memory.span(32, 16))).unwrap();
        assert_refused(&backend, &softmax(memory.span(0, 12), memory.span(32, 16)), "outside");
        assert_refused(
            &Backend::cpu(),
            &softmax(memory.span(0, 16), memory.span(32, 16)),
            "outside",
        );
    }

    #[test]
    fn an_output_may_be_its_own_input_and_overlap_nothing_else() {
        let (backend, memory) = memory();
        assert_refused(&backend, &softmax(memory.span(0, 16), memory.span(12, 16)), "overlap");
        let out = view(memory.span(0, 64), &[2, 2], &[2, 1], 0);
        let formula = MapOp::Exp.into();
        backend.run(&Map { formula, out, inputs: &[out] }).unwrap();
        let transposed = view(out.span, &[2, 2], &[1, 2], 0);
        assert_refused(&backend, &Map { formula, out, inputs: &[transposed] }, "overlap");
        for strides in [[0, 1], [1, 1], [1, 2]] {
            assert_refused(
                &backend,
                &fill(view(out.span, &[3, 2], &strides, 0)),
                "overlaps itself",
            );
        }
    }

    #[test]
    fn a_misaligned_buffer_is_refused() {
        let (backend, memory) = memory();
        assert_refused(&backend, &softmax(memory.span(1, 16), memory.span(32, 16)), "misaligned");
        let skipped = memory.span(32, 32).skip(2);
        assert_refused(&backend, &softmax(memory.span(0, 16), skipped), "misaligned");
        assert_refused(&backend, &fill(view(skipped, &[4], &[1], 0)), "misaligned");
        let x = view(memory.span(32, 16), &[4], &[1], 0);
        let choice = Choice { indices: Axis { size: 1, ..FOUR }, size: 4 };
        let gather = Gather { out: memory.span(0, 4), x, indices: memory.span(68, 8), choice };
        assert_refused(&backend, &gather, "misaligned");
    }

    #[test]
    fn an_operand_takes_the_bytes_of_what_is_stored_in_it() {
        let (backend, memory) = memory();
        let eight_bytes = |element| view(memory.span(0, 8).of(element), &[4], &[1], 0);
        backend.run(&fill(eight_bytes(Element::BF16))).unwrap();
        assert_refused(&backend, &fill(eight_bytes(Element::F32)), "outside");
        let inputs = &[eight_bytes(Element::U8)];
        let widen = Map { formula: MapOp::Copy.into(), out: eight_bytes(Element::BF16), inputs };
        assert_refused(&backend, &widen, "overlap");
    }

    #[test]
    fn sizes_that_would_wrap_round_are_refused() {
        let (backend, memory) = memory();
        let span = memory.span(0, 64);
        let half = usize::MAX / 2 + 1;
        for wrapping in [
            view(span, &[1], &[1], usize::MAX),
            view(span, &[4], &[1], usize::MAX - 3),
            view(span, &[3], &[half], 0),
            view(span, &[2, 2], &[half, half], 0),
            view(span, &[half, 2], &[1, 1], 0),
        ] {
            assert_refused(&backend, &fill(wrapping), "outside");
        }
        let x = view(span, &[half, 4], &[0, 0], 0);
        let axis = Axis { outer: 1, size: usize::MAX, inner: 1 };
        assert_refused(&backend, &Sum { out: memory.span(64, 4), x, axis, scale: 1.0 }, "outside");
        assert!(backend.reserve(usize::MAX - 8).unwrap().is_none());
    }

    #[test]
    fn a_window_whose_sizes_disagree_is_refused() {
        let (backend, memory) = memory();
        let window = Window::new([1, 1, 2, 2], 1, [2, 2], 1, 0).unwrap();
        let out = memory.span(0, 64);
        let x = memory.span(64, 16);
        let weight = memory.span(128, 16);
        backend.run(&Conv { out, x, weight, window }).unwrap();
        for window in [
            Window { out_height: 3, ..window },
            Window { stride: 0, ..window },
            Window { padding: usize::MAX, ..window },
        ] {
            assert_refused(&backend, &Conv { out, x, weight, window }, "window");
        }
    }
}
