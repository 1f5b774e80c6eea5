//! Fused attention: `softmax(scale * q kᵀ + bias) v`, without the matrix of all the scores.
//!
//! Forward goes through the keys a tile at a time, and keeps a running softmax for each query.
//! It leaves one number a query, the log-sum-exp of its scores. With that, backward can work out any
//! tile of the probabilities again.

mod tiles;

use super::prelude::*;
use crate::cpu::strided::Strided;
use crate::layout::product;
use tiles::{Grads, Head};

/// The widest head. A GPU's thread keeps a whole row.
pub const MAX_HEAD_WIDTH: usize = 256;
/// The rows that a GPU's block takes; `ROWS` in `kernels.cu`.
const ROWS_OF_A_BLOCK: usize = 32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Heads {
    /// Those of all the batch together.
    pub count: usize,
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
    /// From one head's log-sum-exps to the next's.
    pub pitch: usize,
    pub scale: f32,
    /// Whether a query sees only the keys up to its own place.
    pub causal: bool,
}

/// The last operands of both kernels, each `[.., rows, width]`.
#[derive(Clone, Copy)]
pub struct AttentionInputs<'a> {
    pub query: View<'a>,
    pub key: View<'a>,
    pub value: View<'a>,
    /// `[.., queries, keys]`, or empty.
    pub bias: View<'a>,
    pub heads: Heads,
}

impl Heads {
    fn blocks(&self, rows: usize) -> usize {
        self.count.saturating_mul(rows.div_ceil(ROWS_OF_A_BLOCK))
    }

    fn view<'a>(
        &self,
        kernel: &mut Declaration<'a>,
        access: Access,
        view: &'a View<'a>,
        rows: usize,
    ) {
        let fits = view.layout.numel() == product(&[self.count, rows, self.width]);
        assert!(fits, "an attention of unequal shapes");
        kernel.view(access, view);
    }

    /// One head's rows, as `f32`s side by side.
    ///
    /// # Safety
    /// The view has `count` heads of this many rows, and nothing writes to it meanwhile.
    unsafe fn load(&self, view: &Strided<'_>, head: usize, rows: usize) -> Vec<f32> {
        let mut values = vec![0.0; rows * self.width];
        // SAFETY: passed on to the caller.
        unsafe { view.gather(head * values.len(), &mut values) };
        values
    }
}

impl AttentionInputs<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        let heads = &self.heads;
        let scores = product(&[heads.count, heads.queries, heads.keys]);
        let fits = heads.width <= MAX_HEAD_WIDTH && heads.pitch >= heads.queries && scores > 0;
        assert!(
            fits && [0, scores].contains(&self.bias.layout.numel()),
            "an attention of unequal shapes"
        );
        heads.view(kernel, Access::Read, &self.query, heads.queries);
        heads.view(kernel, Access::Read, &self.key, heads.keys);
        heads.view(kernel, Access::Read, &self.value, heads.keys);
        kernel.view(Access::Read, &self.bias);
        kernel.constant(heads);
    }

    /// A function that loads any one head.
    fn loader<'a>(
        &self,
        operands: &mut Operands<'a>,
    ) -> impl Fn(usize) -> Head<'a> + Sync + use<'a> {
        let [query, key, value, bias] = std::array::from_fn(|_| operands.strided());
        let bias = (self.bias.layout.numel() > 0).then_some(bias);
        let heads = self.heads;
        move |index| {
            assert!(index < heads.count);
            // SAFETY: `declare` has checked the shapes, and these are only read.
            unsafe {
                let query = heads.load(&query, index, heads.queries);
                let key = heads.load(&key, index, heads.keys);
                let value = heads.load(&value, index, heads.keys);
                Head::new(heads, index, [query, key, value], bias)
            }
        }
    }

    /// Those of `q kᵀ`, as if no key were masked.
    fn multiplications(&self) -> usize {
        self.query.layout.numel().saturating_mul(self.heads.keys)
    }
}

pub struct Attention<'a> {
    pub out: View<'a>,
    /// `[heads, pitch]`, or empty if no backward is to come.
    pub log_sum_exp: Span<'a>,
    pub inputs: AttentionInputs<'a>,
}

impl Kernel for Attention<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        let heads = &self.inputs.heads;
        kernel.function(
            "attention",
            Grid::Tiles { count: heads.blocks(heads.queries), rows: ROWS_OF_A_BLOCK },
        );
        heads.view(kernel, Access::Write, &self.out, heads.queries);
        kernel.writes(
            F32,
            self.log_sum_exp,
            &[self.log_sum_exp.if_given(heads.count), heads.pitch],
        );
        self.inputs.declare(kernel);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let heads = self.inputs.heads;
        let out = operands.strided();
        let mut log_sum_exp = operands.write::<f32>().chunks_mut(heads.pitch);
        let load = self.inputs.loader(operands);
        let tasks = (0..heads.count).map(|index| (index, log_sum_exp.next()));
        threads::for_each(tasks, |(index, kept)| {
            let (output, log_sum_exp) = load(index).forward();
            if let Some(kept) = kept {
                kept[..heads.queries].copy_from_slice(&log_sum_exp);
            }
            // SAFETY: `declare` has checked the shape, and each task has a head of its own.
            unsafe { out.scatter(index * output.len(), &output) };
        });
    }

    fn multiplications(&self) -> usize {
        self.inputs.multiplications().saturating_mul(2)
    }
}

pub struct AttentionGrad<'a> {
    pub query_grad: View<'a>,
    pub key_grad: View<'a>,
    pub value_grad: View<'a>,
    pub grad: View<'a>,
    pub out: View<'a>,
    pub log_sum_exp: Span<'a>,
    pub inputs: AttentionInputs<'a>,
}

impl Kernel for AttentionGrad<'_> {
    fn declare<'a>(&'a self, kernel: &mut Declaration<'a>) {
        let heads = &self.inputs.heads;
        let count = heads.blocks(heads.queries).saturating_add(heads.blocks(heads.keys));
        kernel.function("attention_grad", Grid::Tiles { count, rows: ROWS_OF_A_BLOCK });
        heads.view(kernel, Access::Write, &self.query_grad, heads.queries);
        heads.view(kernel, Access::Write, &self.key_grad, heads.keys);
        heads.view(kernel, Access::Write, &self.value_grad, heads.keys);
        heads.view(kernel, Access::Read, &self.grad, heads.queries);
        heads.view(kernel, Access::Read, &self.out, heads.queries);
        kernel.reads(F32, self.log_sum_exp, &[heads.count, heads.pitch]);
        self.inputs.declare(kernel);
    }

    fn on_cpu(&self, operands: &mut Operands<'_>) {
        let heads = self.inputs.heads;
        let [query_grad, key_grad, value_grad, grad, out] =
            std::array::from_fn(|_| operands.strided());
        let log_sum_exp: &[f32] = operands.read();
        let load = self.inputs.loader(operands);
        threads::for_each(log_sum_exp.chunks(heads.pitch).enumerate(), |(index, log_sum_exp)| {
            // SAFETY: `declare` has checked the shapes, and each task has a head of its own.
            unsafe {
                let grad = heads.load(&grad, index, heads.queries);
                let out = heads.load(&out, index, heads.queries);
                let Grads { query, key, value } = load(index).backward(&grad, &out, log_sum_exp);
                query_grad.scatter(index * query.len(), &query);
                key_grad.scatter(index * key.len(), &key);
                value_grad.scatter(index * value.len(), &value);
            }
        });
    }

    fn multiplications(&self) -> usize {
        self.inputs.multiplications().saturating_mul(4)
    }
}
