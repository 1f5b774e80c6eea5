//! Matrix products.

#[cfg(target_arch = "x86_64")]
mod blocked;
#[cfg(target_arch = "x86_64")]
mod pack;
#[cfg(target_arch = "x86_64")]
mod tile;

use super::vector::{sum_of, vectorized};
use super::{pointer, threads};
use crate::layout::Layout;

/// A product of fewer multiplications than this stays on one thread.
const WORTH_SHARING: usize = 1 << 20;

/// A buffer, and the `[batch, rows, columns]` that lie in it.
pub type Batch<'a> = (&'a [f32], &'a Layout);

/// A matrix at any strides.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    data: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    pub fn new(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Self { data, rows, columns, row_stride: columns, column_stride: 1 }
    }

    /// One matrix of `[batch, rows, columns]`.
    fn in_batch((data, layout): Batch<'a>, index: usize) -> Self {
        Self {
            data: &data[layout.offset + index * layout.strides[0]..],
            rows: layout.shape[1],
            columns: layout.shape[2],
            row_stride: layout.strides[1],
            column_stride: layout.strides[2],
        }
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self {
            data,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    fn some_rows(self, first: usize, rows: usize) -> Self {
        Self { data: &self.data[first * self.row_stride..], rows, ..self }
    }

    fn some_columns(self, first: usize, columns: usize) -> Self {
        self.transposed().some_rows(first, columns).transposed()
    }

    fn get(&self, row: usize, column: usize) -> f32 {
        self.data[row * self.row_stride + column * self.column_stride]
    }

    fn is_whole(&self) -> bool {
        (self.rows - 1) * self.row_stride + (self.columns - 1) * self.column_stride
            < self.data.len()
    }
}

/// `out = a * b`, or `out += a * b`, for each matrix of the batch, on as many threads as it is worth.
pub fn batched(out: &mut [f32], a: Batch<'_>, b: Batch<'_>, add: bool) {
    let Matrix { rows: m, columns: k, .. } = Matrix::in_batch(a, 0);
    let n = Matrix::in_batch(b, 0).columns;
    let multiplications = (m * n).saturating_mul(k);
    let is_single = out.len() == m * n;
    if is_single && multiplications >= WORTH_SHARING && m > 1 && n > 1 {
        return multiply_on_all_threads(out, Matrix::in_batch(a, 0), Matrix::in_batch(b, 0), add);
    }
    let per_task = WORTH_SHARING.div_ceil(multiplications);
    threads::for_each(out.chunks_mut(per_task * m * n).enumerate(), |(task, out)| {
        for (index, out) in (task * per_task..).zip(out.chunks_mut(m * n)) {
            multiply(out, Matrix::in_batch(a, index), Matrix::in_batch(b, index), add);
        }
    });
}

fn multiply_on_all_threads(out: &mut [f32], a: Matrix<'_>, b: Matrix<'_>, add: bool) {
    let m = a.rows;
    let n = b.columns;
    assert!(out.len() == m * n);
    let first = out.as_mut_ptr().expose_provenance();
    // Each thread packs the whole of the factor that is not cut, so cut the larger one.
    let length = m.max(n);
    let share = length.div_ceil(threads::count()).next_multiple_of(16);
    threads::for_each((0..length).step_by(share), |start| {
        let count = share.min(length - start);
        let (a, b, offset) = if m >= n {
            (a.some_rows(start, count), b, start * n)
        } else {
            (a, b.some_columns(start, count), start)
        };
        // SAFETY: each task writes its own rows, or its own columns, of `out`.
        unsafe { general(pointer::<f32>(first).add(offset), n, a, b, add) }
    });
}

/// `out = a * b`, or `out += a * b`, on this thread.
pub fn multiply(out: &mut [f32], a: Matrix<'_>, b: Matrix<'_>, add: bool) {
    if b.columns == 1 {
        times_vector(out, a, b, add);
    } else if a.rows == 1 {
        times_vector(out, b.transposed(), a.transposed(), add);
    } else {
        assert!(out.len() == a.rows * b.columns);
        // SAFETY: `out` has just that many elements.
        unsafe { general(out.as_mut_ptr(), b.columns, a, b, add) }
    }
}

/// # Safety
/// `out` has `a.rows` rows of `b.columns` elements, `pitch` apart, which nothing else uses meanwhile.
unsafe fn general(out: *mut f32, pitch: usize, a: Matrix<'_>, b: Matrix<'_>, add: bool) {
    assert!(a.is_whole() && b.is_whole() && a.columns == b.rows);
    #[cfg(target_arch = "x86_64")]
    if tile::is_supported() {
        // SAFETY: the factors and the processor have been checked, and the caller vouches for `out`.
        return unsafe { blocked::product(out, pitch, [a, b], add, tile::Tiles::best) };
    }
    // SAFETY: the factors have been checked, and the caller vouches for `out`.
    unsafe { portable(out, pitch, a, b, add) }
}

/// # Safety
/// As for [`general`], with `a` and `b` checked.
unsafe fn portable(out: *mut f32, pitch: usize, a: Matrix<'_>, b: Matrix<'_>, add: bool) {
    // SAFETY: passed on to the caller.
    #[rustfmt::skip]
    unsafe {
        matrixmultiply::sgemm(
            a.rows, a.columns, b.columns, 1.0,
            a.data.as_ptr(), a.row_stride as isize, a.column_stride as isize,
            b.data.as_ptr(), b.row_stride as isize, b.column_stride as isize,
            f32::from(add), out, pitch as isize, 1,
        );
    };
}

/// A blocked product would waste most of each block on a single column.
fn times_vector(out: &mut [f32], a: Matrix<'_>, vector: Matrix<'_>, add: bool) {
    if !add {
        out.fill(0.0);
    }
    let k = a.columns;
    vectorized(
        #[inline(always)]
        || {
            if k > 1 && a.column_stride == 1 && vector.row_stride == 1 {
                for (row, out) in out.iter_mut().enumerate() {
                    let row = &a.data[row * a.row_stride..][..k];
                    *out += sum_of(row, vector.data, row, |a, b, _| a * b) as f32;
                }
                return;
            }
            for column in 0..k {
                let factor = vector.get(column, 0);
                if a.row_stride == 1 {
                    let column = &a.data[column * a.column_stride..];
                    out.iter_mut().zip(column).for_each(|(out, a)| *out += a * factor);
                } else {
                    (0..a.rows).for_each(|row| out[row] += a.get(row, column) * factor);
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    /// Small whole numbers, whose sums are exact in any order.
    fn numbers(key: u64, count: usize) -> Vec<f32> {
        (0..count as u64).map(|index| (random::bits(key, index) % 9) as f32 - 4.0).collect()
    }

    fn matrix(data: &[f32], rows: usize, columns: usize, transposed: bool) -> Matrix<'_> {
        match transposed {
            true => Matrix::new(data, columns, rows).transposed(),
            false => Matrix::new(data, rows, columns),
        }
    }

    type Product = unsafe fn(*mut f32, usize, Matrix<'_>, Matrix<'_>, bool);

    /// Every way to multiply that this processor can run.
    fn products() -> Vec<Product> {
        let everywhere: [Product; 2] = [general, portable];
        #[cfg(target_arch = "x86_64")]
        if tile::is_supported() {
            let others: [Product; 2] = [
                // SAFETY: the processor has been checked, and the caller vouches for the rest.
                |out, pitch, a, b, add| unsafe {
                    blocked::product(out, pitch, [a, b], add, |_| tile::Tiles::AVX2)
                },
                // SAFETY: likewise, and these tiles run anywhere.
                |out, pitch, a, b, add| unsafe {
                    blocked::product(out, pitch, [a, b], add, tile::Tiles::like_avx512)
                },
            ];
            return [everywhere, others].concat();
        }
        everywhere.to_vec()
    }

    #[test]
    fn every_product_gives_the_plain_sum_at_every_edge() {
        let shapes = [
            (1, 1, 1),
            (6, 3, 32),
            (7, 5, 65),
            (70, 9, 33),
            (13, 1025, 130),
            (101, 257, 70),
            (7, 256, 515),
            (12, 8, 128),
            (150, 260, 20),
            (9, 5, 16),
            (9, 1030, 64),
        ];

        for ((m, k, n), case) in shapes.into_iter().flat_map(|s| (0..8).map(move |c| (s, c))) {
            let a = numbers(1, m * k);
            let b = numbers(2, k * n);
            let add = case & 4 > 0;
            let a = matrix(&a, m, k, case & 1 > 0);
            let b = matrix(&b, k, n, case & 2 > 0);
            // Each row has a gap after it, and the last a whole row, which must stay as they are.
            let pitch = n + 3;
            let out = numbers(3, (m + 1) * (n + 3));
            let mut expected = out.clone();
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let start = if add { out[i * pitch + j] } else { 0.0 };
                expected[i * pitch + j] = (0..k).fold(start, |s, t| s + a.get(i, t) * b.get(t, j));
            }
            for (index, product) in products().into_iter().enumerate() {
                let mut out = out.clone();
                // SAFETY: `out` has those rows, and the factors are whole.
                unsafe { product(out.as_mut_ptr(), pitch, a, b, add) };
                assert!(out == expected, "{m}×{k}×{n}, case {case}, product {index}");
            }
        }
    }
}
