//! Sums over a strided view.

use super::prelude::*;
use crate::cpu::strided::{BLOCK, Strided};
use crate::cpu::vector::{self, vectorized};
use std::cell::RefCell;

/// `scale` times the sum along the middle axis.
pub struct Sum<'a> {
    pub out: Span<'a>,
    pub x: View<'a>,
    pub axis: Axis,
    pub scale: f32,
}

impl Kernel for Sum<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        assert!(self.x.layout.numel() == self.axis.numel(), "a sum along the wrong axis");
        kernel.function("sum", Grid::Blocks { sums: self.axis.lanes(), terms: self.axis.size });
        kernel.writes(F32, self.out, &[self.axis.lanes()]);
        kernel.view(Access::Read, &self.x);
        kernel.constant(&self.axis);
        kernel.constant(&self.scale);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let out: &mut [f32] = operands.write();
        let x = operands.strided();
        let Axis { size, inner, .. } = self.axis;
        let scale = f64::from(self.scale);
        // A slab is one index of the outer axis: `size` rows of `inner` elements.
        let slabs = threads::per_task(size * inner);
        threads::for_each(out.chunks_mut(slabs * inner).enumerate(), |(task, out)| {
            SCRATCH.with_borrow_mut(|scratch| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (slab, out) in (task * slabs..).zip(out.chunks_mut(inner)) {
                            let first = slab * size * inner;
                            // SAFETY: `x` has the elements of `axis`, and so those of this slab. It is
                            // declared as only read.
                            unsafe { sum_slab(out, &x, first, size, scale, scratch) };
                        }
                    },
                )
            });
        });
    }
}

struct Scratch {
    values: [f32; BLOCK],
    totals: [f64; BLOCK],
}

thread_local! {
    /// It is kept, since clearing a new one would take longer than a small sum.
    static SCRATCH: RefCell<Scratch> =
        const { RefCell::new(Scratch { values: [0.0; BLOCK], totals: [0.0; BLOCK] }) };
}

/// Adds up `rows` rows as long as `out`, which begin at element `first`.
///
/// # Safety
/// `x` has those elements, and nothing writes to them meanwhile.
#[inline(always)]
unsafe fn sum_slab(
    out: &mut [f32],
    x: &Strided<'_>,
    first: usize,
    rows: usize,
    scale: f64,
    scratch: &mut Scratch,
) {
    let width = out.len();
    // A single column lies side by side, and is added up a block at a time.
    if let [out] = out {
        let mut total = 0.0;
        for start in (0..rows).step_by(BLOCK) {
            let values = &mut scratch.values[..BLOCK.min(rows - start)];
            // SAFETY: passed on to the caller.
            total += vector::sum(unsafe { x.read(first + start, values) });
        }
        *out = (total * scale) as f32;
        return;
    }
    for (block, out) in out.chunks_mut(BLOCK).enumerate() {
        let totals = &mut scratch.totals[..out.len()];
        totals.fill(0.0);
        for row in 0..rows {
            let start = first + row * width + block * BLOCK;
            // SAFETY: passed on to the caller.
            let values = unsafe { x.read(start, &mut scratch.values[..out.len()]) };
            totals.iter_mut().zip(values).for_each(|(total, &x)| *total += f64::from(x));
        }
        out.iter_mut().zip(totals).for_each(|(out, total)| *out = (*total * scale) as f32);
    }
}
