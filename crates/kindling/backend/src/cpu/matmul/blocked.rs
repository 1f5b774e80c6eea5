//! A product for processors with AVX2 or AVX-512, where it is quicker than `matrixmultiply`.
//!
//! That crate first copies both factors into its own layout, which suits large square matrices
//! better than a batch of 64. This copies one, a block at a time, and reads the other where it is,
//! unless that is transposed.
//!
//! For `a` times `b`, from the outermost loop to the innermost:
//! - a *run* is some of each sum's terms: some columns of `a`, and the same rows of `b`;
//! - a *block* is as many columns of that part of `b` as stay in the cache;
//! - a *strip* is some rows of `a`;
//! - a *tile* is the few rows and columns of the result that fit in the registers. It comes from that
//!   many rows of the strip, and from one *panel*: that many columns of the block.

use super::Matrix;
use super::pack::{self, STRIP};
use super::tile::{MAX_BLOCK, MAX_WIDTH, Out, ROWS, Tiles};
use std::cell::RefCell;

/// A sum is added up in runs of this many terms, however the threads share the work.
const TERMS: usize = 1024;
/// The runs are shorter if the left factor is transposed, so that each copied strip serves more columns.
const STRIP_TERMS: usize = 256;

type Tile = [[f32; MAX_WIDTH]; ROWS];

/// Working space, on a cache line.
#[repr(C, align(64))]
struct Room {
    panels: [f32; MAX_BLOCK],
    strip: [f32; STRIP * STRIP_TERMS],
    tile: Tile,
}

/// Some columns of the right factor, as [`pack::panels`] leaves them.
struct Panels<'a> {
    data: &'a [f32],
    tiles: Tiles,
    columns: usize,
}

thread_local! {
    /// It is kept, since clearing a new one would take longer than a small product.
    static ROOM: RefCell<Room> =
        const { RefCell::new(Room { panels: [0.0; MAX_BLOCK], strip: [0.0; STRIP * STRIP_TERMS], tile: [[0.0; MAX_WIDTH]; ROWS] }) };
}

/// # Safety
/// As for [`super::general`], with `a` and `b` checked. The processor has AVX2, and can run the
/// tiles that `tiles_for` gives for a number of columns.
#[target_feature(enable = "avx2")]
pub unsafe fn product(
    out: *mut f32,
    pitch: usize,
    [a, b]: [Matrix<'_>; 2],
    add: bool,
    tiles_for: fn(usize) -> Tiles,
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
    // SAFETY: passed on to the caller.
    ROOM.with_borrow_mut(|room| unsafe {
        block_by_block(room, out, [a, b], run, tiles_for(b.columns))
    });
}

/// # Safety
/// As for [`product`].
#[target_feature(enable = "avx2")]
unsafe fn block_by_block(
    room: &mut Room,
    out: Out,
    [a, b]: [Matrix<'_>; 2],
    run: usize,
    tiles: Tiles,
) {
    let Tiles { width, block, .. } = tiles;
    let most_columns = block / run.min(b.rows) / width * width;
    for first_term in (0..b.rows).step_by(run) {
        let terms = run.min(b.rows - first_term);
        let out = Out { add: out.add || first_term > 0, ..out };
        let a = a.some_columns(first_term, terms);
        let b = b.some_rows(first_term, terms);
        for column in (0..b.columns).step_by(most_columns) {
            let columns = most_columns.min(b.columns - column);
            let data = pack::panels(&mut room.panels, width, b.some_columns(column, columns));
            let panels = Panels { data, tiles, columns };
            for row in (0..a.rows).step_by(STRIP) {
                let a = a.some_rows(row, STRIP.min(a.rows - row));
                let out = out.at(row, column);
                // SAFETY: `a` is whole and has `terms` columns, and both factors are cut to fit `out`.
                unsafe { strip_times_panels(out, a, &panels, &mut room.strip, &mut room.tile) };
            }
        }
    }
}

/// # Safety
/// `a` is whole and has a column for each of the panels' rows. `out` has room for their product,
/// for this thread alone. The processor can run the panels' tiles.
#[target_feature(enable = "avx2")]
unsafe fn strip_times_panels(
    out: Out,
    a: Matrix<'_>,
    panels: &Panels<'_>,
    strip: &mut [f32],
    tile: &mut Tile,
) {
    // Columns that lie far apart are copied. At a distance of a power of two, which is the usual
    // one, they would push each other out of the cache.
    let is_scattered = a.row_stride == 1 && a.column_stride > 2 * STRIP;
    let is_copied = is_scattered && a.columns <= STRIP_TERMS;
    if is_copied {
        pack::strip(strip, a);
    }
    let Tiles { width, multiply, .. } = panels.tiles;
    for row in (0..a.rows).step_by(ROWS) {
        let rows = ROWS.min(a.rows - row);
        let a = if is_copied {
            Matrix::new(&strip[row * a.columns..], a.columns, ROWS).transposed().some_rows(0, rows)
        } else {
            a.some_rows(row, rows)
        };
        for (index, panel) in panels.data.chunks(width * a.columns).enumerate() {
            let column = index * width;
            let out = out.at(row, column);
            let columns = width.min(panels.columns - column);
            // SAFETY: passed on to the caller. Only a tile of the whole width goes straight into `out`.
            unsafe {
                if columns == width && out.across == 1 {
                    multiply(out, a, panel);
                } else {
                    let corner = tile.as_flattened_mut().as_mut_ptr();
                    multiply(Out { corner, down: MAX_WIDTH, across: 1, add: false }, a, panel);
                    store(out, &tile[..a.rows], columns);
                }
            }
        }
    }
}

/// # Safety
/// `out` has that many rows and columns, for this thread alone.
#[target_feature(enable = "avx2")]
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
