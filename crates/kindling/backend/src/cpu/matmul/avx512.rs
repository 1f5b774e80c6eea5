//! A product for processors with AVX-512, where it is a good deal quicker than `matrixmultiply`.
//!
//! That crate first copies both factors into its own layout, which suits large square matrices
//! better than a batch of 64. This copies one, and reads the other where it is.

use super::Matrix;
use std::arch::x86_64::{
    _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_set1_ps, _mm512_setzero_ps, _mm512_storeu_ps,
};
use std::cell::RefCell;

/// The elements of a vector, and of a cache line.
const LANES: usize = 16;
/// A *tile* of the result is added up in the registers: this many rows, of up to four vectors.
const ROWS: usize = 6;
const MAX_WIDTH: usize = 4 * LANES;
/// A sum is added up in runs of this many terms, however the work is cut otherwise.
const TERMS: usize = 1024;
/// The elements that are copied at a time. They have to stay in the second-level cache.
const BLOCK: usize = TERMS * MAX_WIDTH;

type Tile = [[f32; MAX_WIDTH]; ROWS];

/// Working space, on a cache line.
#[repr(C, align(64))]
struct Room {
    panels: [f32; BLOCK],
    tile: Tile,
}

thread_local! {
    /// It is kept, since clearing a new one would take longer than a small product.
    static ROOM: RefCell<Room> =
        const { RefCell::new(Room { panels: [0.0; BLOCK], tile: [[0.0; MAX_WIDTH]; ROWS] }) };
}

/// # Safety
/// As for [`super::general`], with `a` and `b` checked, on a processor that has AVX-512.
#[target_feature(enable = "avx512f")]
pub unsafe fn product(out: *mut f32, pitch: usize, a: Matrix<'_>, b: Matrix<'_>, add: bool) {
    // SAFETY: passed on to the caller.
    ROOM.with_borrow_mut(|room| unsafe { product_in(room, out, pitch, [a, b], add) });
}

/// # Safety
/// As for [`product`].
#[target_feature(enable = "avx512f")]
unsafe fn product_in(
    room: &mut Room,
    out: *mut f32,
    pitch: usize,
    [a, b]: [Matrix<'_>; 2],
    add: bool,
) {
    // A copy that transposes is slow. If `b` needs one and is the larger, work out (bᵀ aᵀ)ᵀ.
    let (a, b, [down, across]) = if b.column_stride != 1 && a.rows < b.columns {
        (b.transposed(), a.transposed(), [1, pitch])
    } else {
        (a, b, [pitch, 1])
    };
    let width = if b.columns > MAX_WIDTH / 2 { MAX_WIDTH } else { MAX_WIDTH / 2 };
    let multiply = if width == MAX_WIDTH { multiply::<4> } else { multiply::<2> };
    let most_terms = TERMS.min(b.rows);
    let most_columns = width * (BLOCK / most_terms / width).min(b.columns.div_ceil(width));
    for first_term in (0..b.rows).step_by(TERMS) {
        let terms = TERMS.min(b.rows - first_term);
        let add = add || first_term > 0;
        let a = a.some_columns(first_term, terms);
        let b = b.some_rows(first_term, terms);
        for first_column in (0..b.columns).step_by(most_columns) {
            let b = b.some_columns(first_column, most_columns.min(b.columns - first_column));
            let panels = &mut room.panels[..terms * b.columns.next_multiple_of(width)];
            copy_into_panels(panels, width, b);
            for row in (0..a.rows).step_by(ROWS) {
                let a = a.some_rows(row, ROWS.min(a.rows - row));
                for (column, panel) in (0..).step_by(width).zip(panels.chunks(terms * width)) {
                    let columns = width.min(b.columns - column);
                    // SAFETY: `a` is whole and has `terms` columns, and the tile is cut to fit `out`.
                    unsafe {
                        multiply(&mut room.tile, a, panel);
                        let corner = out.add(row * down + (first_column + column) * across);
                        store(corner, [down, across], &room.tile[..a.rows], columns, add);
                    }
                }
            }
        }
    }
}

/// # Safety
/// `a` is whole, and has a column for each of the panel's rows of `VECTORS` vectors.
#[target_feature(enable = "avx512f")]
unsafe fn multiply<const VECTORS: usize>(tile: &mut Tile, a: Matrix<'_>, panel: &[f32]) {
    // Past the last row, that row is done again, and the sums are not used.
    let rows: [_; ROWS] = std::array::from_fn(|i| a.some_rows(i.min(a.rows - 1), 1).data.as_ptr());
    let panel = panel.as_chunks::<LANES>().0.as_chunks::<VECTORS>().0;
    let mut sums = [[_mm512_setzero_ps(); VECTORS]; ROWS];
    // SAFETY: each load and store is of one whole chunk, and the caller vouches for `a`.
    unsafe {
        for (term, vectors) in panel.iter().enumerate() {
            for (sums, row) in sums.iter_mut().zip(rows) {
                let factor = _mm512_set1_ps(*row.add(term * a.column_stride));
                for (sum, vector) in sums.iter_mut().zip(vectors) {
                    *sum = _mm512_fmadd_ps(factor, _mm512_loadu_ps(vector.as_ptr()), *sum);
                }
            }
        }
        for (row, sums) in tile.iter_mut().zip(sums) {
            for (chunk, sum) in row.as_chunks_mut::<LANES>().0.iter_mut().zip(sums) {
                _mm512_storeu_ps(chunk.as_mut_ptr(), sum);
            }
        }
    }
}

/// Cuts `b` into panels of `width` columns, each of which lies row after row.
#[target_feature(enable = "avx512f")]
fn copy_into_panels(panels: &mut [f32], width: usize, b: Matrix<'_>) {
    for row in 0..b.rows {
        for first in (0..b.columns).step_by(width) {
            let to = &mut panels[first * b.rows + row * width..][..width.min(b.columns - first)];
            let from = &b.data[row * b.row_stride + first * b.column_stride..];
            match b.column_stride {
                // With a length that the compiler knows, the copy is two instructions and not a call.
                1 if to.len() == 2 * LANES => to[..2 * LANES].copy_from_slice(&from[..2 * LANES]),
                1 => to.copy_from_slice(&from[..to.len()]),
                stride => to.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * stride]),
            }
        }
    }
}

/// # Safety
/// From `corner` on, there are that many rows and columns at these strides, for this thread alone.
#[target_feature(enable = "avx512f")]
unsafe fn store(
    corner: *mut f32,
    [down, across]: [usize; 2],
    sums: &[[f32; MAX_WIDTH]],
    columns: usize,
    add: bool,
) {
    let put = |out: &mut f32, sum: f32| *out = if add { *out + sum } else { sum };

    for (row, sums) in sums.iter().enumerate() {
        // SAFETY: passed on to the caller.
        unsafe {
            let first = corner.add(row * down);
            if across == 1 {
                let out = std::slice::from_raw_parts_mut(first, columns);
                out.iter_mut().zip(sums).for_each(|(out, &sum)| put(out, sum));
            } else {
                (0..columns).for_each(|i| put(&mut *first.add(i * across), sums[i]));
            }
        }
    }
}
