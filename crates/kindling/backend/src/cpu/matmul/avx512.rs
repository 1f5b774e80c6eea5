//! A product for processors with AVX-512, where it is a good deal quicker than `matrixmultiply`.
//!
//! That crate first copies both factors into its own layout, which suits large square matrices
//! better than a batch of 64. This copies one, and reads the other where it is, unless that is transposed.

use super::Matrix;
use std::arch::x86_64::{
    _MM_HINT_T0, _mm_prefetch, _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_set1_ps, _mm512_setzero_ps,
    _mm512_storeu_ps,
};
use std::cell::RefCell;

/// The elements of a vector, and of a cache line.
const LANES: usize = 16;
/// A *tile* of the result is added up in the registers: this many rows, of up to four vectors.
const ROWS: usize = 6;
const MAX_WIDTH: usize = 4 * LANES;
/// A sum is added up in runs of this many terms, however the threads share the work.
const TERMS: usize = 1024;
/// The runs are shorter if the left factor is transposed, so that each copied strip serves more columns.
const STRIP_TERMS: usize = 256;
/// The elements that are copied at a time. They have to stay in the second-level cache.
const BLOCK: usize = 2 * TERMS * MAX_WIDTH;
/// A *strip* is this many rows of the left factor: whole tiles, and whole cache lines of a column.
const STRIP: usize = 8 * ROWS;

type Tile = [[f32; MAX_WIDTH]; ROWS];
type Strip = [[f32; STRIP]; STRIP_TERMS];

/// Working space, on a cache line.
#[repr(C, align(64))]
struct Room {
    panels: [f32; BLOCK],
    strip: Strip,
    tile: Tile,
}

/// Where a part of the result goes.
#[derive(Clone, Copy)]
struct Out {
    corner: *mut f32,
    down: usize,
    across: usize,
    /// Whether it is added to what is there.
    add: bool,
}

impl Out {
    fn at(self, row: usize, column: usize) -> Self {
        Self { corner: self.corner.wrapping_add(row * self.down + column * self.across), ..self }
    }
}

/// Some columns of the right factor, as [`copy_into_panels`] leaves them.
struct Panels<'a> {
    data: &'a [f32],
    width: usize,
    columns: usize,
}

thread_local! {
    /// It is kept, since clearing a new one would take longer than a small product.
    static ROOM: RefCell<Room> =
        const { RefCell::new(Room { panels: [0.0; BLOCK], strip: [[0.0; STRIP]; STRIP_TERMS], tile: [[0.0; MAX_WIDTH]; ROWS] }) };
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
    let run = if a.column_stride == 1 { TERMS } else { STRIP_TERMS };
    // A copy that transposes is slow. If `b` needs one, and is larger than `a` and the result
    // together, transpose those instead: work out (bᵀ aᵀ)ᵀ.
    let is_largest = b.rows * b.columns > a.rows * (a.columns + b.columns);
    let (a, b, out) = if b.column_stride != 1 && is_largest {
        (b.transposed(), a.transposed(), Out { corner: out, down: 1, across: pitch, add })
    } else {
        (a, b, Out { corner: out, down: pitch, across: 1, add })
    };
    let width = if b.columns > MAX_WIDTH / 2 { MAX_WIDTH } else { MAX_WIDTH / 2 };
    let most_terms = run.min(b.rows);
    let most_columns = width * (BLOCK / most_terms / width).min(b.columns.div_ceil(width));
    for first_term in (0..b.rows).step_by(run) {
        let terms = run.min(b.rows - first_term);
        let out = Out { add: add || first_term > 0, ..out };
        let a = a.some_columns(first_term, terms);
        let b = b.some_rows(first_term, terms);
        for column in (0..b.columns).step_by(most_columns) {
            let columns = most_columns.min(b.columns - column);
            let data = &mut room.panels[..terms * columns.next_multiple_of(width)];
            copy_into_panels(data, width, b.some_columns(column, columns));
            let panels = Panels { data, width, columns };
            for row in (0..a.rows).step_by(STRIP) {
                let a = close_together(&mut room.strip, a.some_rows(row, STRIP.min(a.rows - row)));
                // SAFETY: `a` is whole and has `terms` columns, and both factors are cut to fit `out`.
                unsafe { tile_by_tile(out.at(row, column), a, &panels, &mut room.tile) };
            }
        }
    }
}

/// # Safety
/// `a` is whole and has a column for each of the panels' rows. `out` has room for their product,
/// for this thread alone.
#[target_feature(enable = "avx512f")]
unsafe fn tile_by_tile(out: Out, a: Matrix<'_>, panels: &Panels<'_>, tile: &mut Tile) {
    let &Panels { data, width, columns } = panels;
    let multiply = if width == MAX_WIDTH { multiply::<4> } else { multiply::<2> };
    for row in (0..a.rows).step_by(ROWS) {
        let a = a.some_rows(row, ROWS.min(a.rows - row));
        for (column, panel) in (0..).step_by(width).zip(data.chunks(a.columns * width)) {
            let out = out.at(row, column);
            prefetch(out);
            // SAFETY: passed on to the caller, and the tile is cut to fit.
            unsafe {
                multiply(tile, a, panel);
                store(out, &tile[..a.rows], width.min(columns - column));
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

/// Copies a whole strip whose columns lie far apart. At a distance of a power of two, which is the
/// usual one, they would push each other out of the cache.
#[target_feature(enable = "avx512f")]
fn close_together<'a>(strip: &'a mut Strip, a: Matrix<'a>) -> Matrix<'a> {
    let is_scattered = a.row_stride == 1 && a.column_stride > 2 * STRIP;
    if !is_scattered || a.rows < STRIP || a.columns > STRIP_TERMS {
        return a;
    }
    for (column, to) in strip[..a.columns].iter_mut().enumerate() {
        to.copy_from_slice(&a.data[column * a.column_stride..][..STRIP]);
    }
    Matrix::new(strip.as_flattened(), a.columns, STRIP).transposed()
}

/// Asks for a tile's place in the result, which then arrives while the tile is added up.
#[target_feature(enable = "avx512f")]
fn prefetch(out: Out) {
    // The processor foresees rows that follow one another.
    if out.down <= MAX_WIDTH {
        return;
    }
    for row in 0..ROWS {
        for column in (0..MAX_WIDTH).step_by(LANES) {
            _mm_prefetch::<_MM_HINT_T0>(out.at(row, column).corner.cast());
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
/// `out` has that many rows and columns, for this thread alone.
#[target_feature(enable = "avx512f")]
unsafe fn store(out: Out, sums: &[[f32; MAX_WIDTH]], columns: usize) {
    let Out { corner, down, across, add } = out;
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
