//! Element-wise formulas over strided views.

use super::formula::{Formula, evaluate};
use super::prelude::*;
use crate::cpu::strided::Strided;
use crate::cpu::threads::GRAIN;
use std::cell::RefCell;

const MAX_INPUTS: usize = 3;
/// Elements in a block. It is longer than other kernels', since these blocks are cleared only once.
const BLOCK: usize = 2048;

/// Room for a block of the result, and for one of each input.
type Blocks = [[f32; BLOCK]; 1 + MAX_INPUTS];

thread_local! {
    /// They are kept, since clearing new ones would take longer than a small tensor's arithmetic.
    static BLOCKS: RefCell<Blocks> = const { RefCell::new([[0.0; BLOCK]; 1 + MAX_INPUTS]) };
}

/// `out = formula(inputs)`, element by element. `out` may be one of the inputs.
pub struct Map<'a> {
    pub formula: Formula,
    pub out: View<'a>,
    pub inputs: &'a [View<'a>],
}

impl Kernel for Map<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        assert!(self.inputs.len() == self.formula.inputs(), "a formula with the wrong inputs");
        let has_the_shape = |input: &View<'_>| input.layout.shape == self.out.layout.shape;
        assert!(self.inputs.iter().all(has_the_shape), "a map of unequal shapes");
        let count = self.out.layout.numel();
        kernel.function("map", Grid::Threads(count));
        kernel.view(Access::Write, &self.out);
        for index in 0..MAX_INPUTS {
            kernel.view(Access::ReadInPlace, self.inputs.get(index).unwrap_or(&View::EMPTY));
        }
        kernel.count(count);
        kernel.constant(&self.formula);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let out = operands.strided();
        let inputs = std::array::from_fn(|i| (i < self.inputs.len()).then(|| operands.strided()));
        let count = self.out.layout.numel();
        threads::for_each((0..count).step_by(GRAIN), |first| {
            let elements = first..count.min(first + GRAIN);
            // SAFETY: the views have `count` elements, each task has its own range of them, and
            // each input was checked to be `out` itself or apart from it.
            BLOCKS.with_borrow_mut(|blocks| unsafe {
                map_range(self.formula, &out, &inputs, elements, blocks)
            });
        });
    }
}

/// # Safety
/// The views have these elements, and no other thread writes to them. Each input is `out` itself
/// or apart from it.
unsafe fn map_range(
    formula: Formula,
    out: &Strided<'_>,
    inputs: &[Option<Strided<'_>>; MAX_INPUTS],
    elements: std::ops::Range<usize>,
    [results, scratch @ ..]: &mut Blocks,
) {
    for start in elements.clone().step_by(BLOCK) {
        let length = BLOCK.min(elements.end - start);
        let mut blocks: [&[f32]; MAX_INPUTS] = [&[]; MAX_INPUTS];
        // SAFETY: passed on to the caller. An input that is also the output is copied, so no slice
        // of it is alive beside the output's.
        unsafe {
            for ((block, input), scratch) in blocks.iter_mut().zip(inputs).zip(&mut *scratch) {
                let scratch = &mut scratch[..length];
                *block = match input {
                    Some(input) if input.shares_memory_with(out) => input.gather(start, scratch),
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
}
