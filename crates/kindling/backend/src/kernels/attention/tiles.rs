//! One head's attention on the CPU, a tile of scores at a time.

use super::Heads;
use crate::cpu::matmul::{Matrix, multiply};
use crate::cpu::strided::Strided;
use crate::cpu::vector::{self, exp, sum_of, vectorized};
use std::ops::Range;

/// A tile has the scores of this many queries with this many keys.
const TILE: usize = 64;

/// Each is `[rows, width]`.
pub struct Head<'a> {
    heads: Heads,
    index: usize,
    query: Vec<f32>,
    key: Vec<f32>,
    value: Vec<f32>,
    bias: Option<Strided<'a>>,
}

pub struct Grads {
    pub query: Vec<f32>,
    pub key: Vec<f32>,
    pub value: Vec<f32>,
}

fn tiles(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(TILE).map(move |start| start..count.min(start + TILE))
}

impl<'h> Head<'h> {
    /// # Safety
    /// The bias has a score for each query and key of head `index`, and nothing writes to it.
    pub unsafe fn new(
        heads: Heads,
        index: usize,
        inputs: [Vec<f32>; 3],
        bias: Option<Strided<'h>>,
    ) -> Self {
        let [mut query, key, value] = inputs;
        // Scaling the queries once is less work than scaling every score.
        query.iter_mut().for_each(|x| *x *= heads.scale);
        Self { heads, index, query, key, value, bias }
    }

    fn rows<'a>(&self, all: &'a [f32], rows: &Range<usize>) -> Matrix<'a> {
        Matrix::new(&all[rows.start * self.heads.width..], rows.len(), self.heads.width)
    }

    fn rows_mut<'a>(&self, all: &'a mut [f32], rows: &Range<usize>) -> &'a mut [f32] {
        &mut all[rows.start * self.heads.width..rows.end * self.heads.width]
    }

    /// Under a causal mask, the tiles above the diagonal are skipped.
    fn key_tiles(&self, queries: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        tiles(if self.heads.causal { self.heads.keys.min(queries.end) } else { self.heads.keys })
    }

    /// `[queries, keys]`, with minus infinity where a key is masked.
    #[inline(always)]
    fn scores<'a>(
        &self,
        room: &'a mut [f32],
        queries: &Range<usize>,
        keys: &Range<usize>,
    ) -> &'a mut [f32] {
        let scores = &mut room[..queries.len() * keys.len()];
        if let Some(bias) = &self.bias {
            for (query, row) in queries.clone().zip(scores.chunks_mut(keys.len())) {
                let first =
                    (self.index * self.heads.queries + query) * self.heads.keys + keys.start;
                // SAFETY: the caller of `new` vouches for the bias.
                unsafe { bias.gather(first, row) };
            }
        }
        let key = self.rows(&self.key, keys).transposed();
        multiply(scores, self.rows(&self.query, queries), key, self.bias.is_some());
        if self.heads.causal {
            for (query, row) in queries.clone().zip(scores.chunks_mut(keys.len())) {
                let visible = (query + 1).saturating_sub(keys.start).min(keys.len());
                row[visible..].fill(f32::NEG_INFINITY);
            }
        }
        scores
    }

    /// The output, and each query's log-sum-exp.
    pub fn forward(&self) -> (Vec<f32>, Vec<f32>) {
        let mut out = vec![0.0; self.query.len()];
        let mut log_sum_exp = Vec::with_capacity(self.heads.queries);
        for queries in tiles(self.heads.queries) {
            let out = self.rows_mut(&mut out, &queries);
            vectorized(
                #[inline(always)]
                || self.forward_tile(out, &mut log_sum_exp, &queries),
            );
        }
        (out, log_sum_exp)
    }

    #[inline(always)]
    fn forward_tile(&self, out: &mut [f32], log_sum_exp: &mut Vec<f32>, queries: &Range<usize>) {
        let width = self.heads.width;
        let mut room = [0.0; TILE * TILE];
        // For each query, its largest score so far, and the sum of `exp(score - largest)`.
        let mut largest = [f32::MIN; TILE];
        let mut total = [0.0; TILE];
        for keys in self.key_tiles(queries) {
            let scores = self.scores(&mut room, queries, &keys);
            let rows = scores.chunks_mut(keys.len()).zip(out.chunks_mut(width));
            for (row, (scores, out)) in rows.enumerate() {
                // A larger score shrinks all that has been added up before it.
                let new_largest = largest[row].max(vector::largest(scores));
                let shrink = exp(largest[row] - new_largest);
                scores.iter_mut().for_each(|score| *score = exp(*score - new_largest));
                out.iter_mut().for_each(|sum| *sum *= shrink);
                total[row] = total[row] * shrink + vector::sum(scores) as f32;
                largest[row] = new_largest;
            }
            let weights = Matrix::new(scores, queries.len(), keys.len());
            multiply(out, weights, self.rows(&self.value, &keys), true);
        }
        for (row, out) in out.chunks_mut(width).enumerate() {
            // A query that may see no key gets zeros, as in PyTorch.
            let total = if total[row] == 0.0 { 1.0 } else { total[row] };
            out.iter_mut().for_each(|sum| *sum /= total);
            log_sum_exp.push(largest[row] + total.ln());
        }
    }

    pub fn backward(&self, grad: &[f32], out: &[f32], log_sum_exp: &[f32]) -> Grads {
        let zeros = |like: &[f32]| vec![0.0; like.len()];
        let mut grads =
            Grads { query: zeros(&self.query), key: zeros(&self.key), value: zeros(&self.value) };
        vectorized(
            #[inline(always)]
            || self.add_up_grads(&mut grads, grad, out, log_sum_exp),
        );
        grads.query.iter_mut().for_each(|x| *x *= self.heads.scale);
        grads
    }

    #[inline(always)]
    fn add_up_grads(&self, grads: &mut Grads, grad: &[f32], out: &[f32], log_sum_exp: &[f32]) {
        // Softmax's backward takes this off each probability's gradient.
        let mut deltas = Vec::with_capacity(self.heads.queries);
        for (grad, out) in grad.chunks(self.heads.width).zip(out.chunks(self.heads.width)) {
            deltas.push(sum_of(grad, out, out, |grad, out, _| grad * out) as f32);
        }
        let mut room = [0.0; TILE * TILE];
        let mut grad_room = [0.0; TILE * TILE];
        for queries in tiles(self.heads.queries) {
            let grad = self.rows(grad, &queries);
            for keys in self.key_tiles(&queries) {
                // The probabilities again, and the gradients of their scores.
                let weights = self.scores(&mut room, &queries, &keys);
                let score_grads = &mut grad_room[..weights.len()];
                multiply(score_grads, grad, self.rows(&self.value, &keys).transposed(), false);
                let rows = weights.chunks_mut(keys.len()).zip(score_grads.chunks_mut(keys.len()));
                for (query, (weights, score_grads)) in queries.clone().zip(rows) {
                    let (log_sum_exp, delta) = (log_sum_exp[query], deltas[query]);
                    for (weight, score_grad) in weights.iter_mut().zip(score_grads) {
                        *weight = exp(*weight - log_sum_exp);
                        *score_grad = *weight * (*score_grad - delta);
                    }
                }

                // This tile's share of each input's gradient.
                let weights = Matrix::new(weights, queries.len(), keys.len());
                let score_grads = Matrix::new(score_grads, queries.len(), keys.len());
                let query = self.rows(&self.query, &queries);
                let key = self.rows(&self.key, &keys);
                multiply(self.rows_mut(&mut grads.value, &keys), weights.transposed(), grad, true);
                multiply(
                    self.rows_mut(&mut grads.key, &keys),
                    score_grads.transposed(),
                    query,
                    true,
                );
                multiply(self.rows_mut(&mut grads.query, &queries), score_grads, key, true);
            }
        }
    }
}
