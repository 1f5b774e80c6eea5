//! Copies parts of the factors into the order in which the tiles read them.

use super::Matrix;
use super::tile::{LINE, ROWS};
use std::arch::x86_64::{
    _MM_HINT_T0, _MM_TRANSPOSE4_PS, _mm_loadu_ps, _mm_prefetch, _mm_storeu_ps,
};

/// A *strip* is this many rows of the left factor: whole tiles, and whole cache lines of a column.
pub const STRIP: usize = 8 * ROWS;

/// Cuts a strip whose columns each lie side by side into tiles' rows, which lie column after column.
#[target_feature(enable = "avx2")]
pub fn strip(to: &mut [f32], a: Matrix<'_>) {
    let to = to.as_chunks_mut::<ROWS>().0;
    for column in 0..a.columns {
        // The processor does not foresee reads that lie so far apart.
        let later = a.data.as_ptr().wrapping_add((column + 8) * a.column_stride);
        for row in (0..=STRIP).step_by(LINE) {
            _mm_prefetch::<_MM_HINT_T0>(later.wrapping_add(row.min(STRIP - 1)).cast());
        }
        let (tiles, rest) = a.data[column * a.column_stride..][..a.rows].as_chunks::<ROWS>();
        for (tile, from) in tiles.iter().enumerate() {
            to[tile * a.columns + column] = *from;
        }
        if !rest.is_empty() {
            to[tiles.len() * a.columns + column][..rest.len()].copy_from_slice(rest);
        }
    }
}

/// Cuts `b` into panels of `width` columns, each of which lies row after row.
#[target_feature(enable = "avx2")]
pub fn panels<'a>(room: &'a mut [f32], width: usize, b: Matrix<'a>) -> &'a [f32] {
    if (b.columns, b.row_stride, b.column_stride) == (width, width, 1) {
        // It is one such panel already.
        return &b.data[..b.rows * width];
    }
    let to = &mut room[..b.rows * b.columns.next_multiple_of(width)];
    if b.column_stride == 1 {
        copy_lines(to, width, b);
        return to;
    }
    for (first, panel) in (0..).step_by(width).zip(to.chunks_mut(b.rows * width)) {
        transpose(panel, width, b.some_columns(first, width.min(b.columns - first)));
    }
    to
}

/// Fills the panels a cache line at a time, from a few rows at a time.
#[target_feature(enable = "avx2")]
fn copy_lines(panels: &mut [f32], width: usize, b: Matrix<'_>) {
    const AT_A_TIME: usize = 8;
    for first_row in (0..b.rows).step_by(AT_A_TIME) {
        let rows = first_row..b.rows.min(first_row + AT_A_TIME);
        for column in (0..b.columns).step_by(LINE) {
            let top = column / width * width * b.rows + column % width;
            let from = |row: usize| &b.data[row * b.row_stride + column..];
            // With a length that the compiler knows, a copy is a few instructions and not a call.
            if column + LINE <= b.columns {
                for row in rows.clone() {
                    panels[top + row * width..][..LINE].copy_from_slice(&from(row)[..LINE]);
                }
            } else {
                let rest = b.columns - column;
                for row in rows.clone() {
                    panels[top + row * width..][..rest].copy_from_slice(&from(row)[..rest]);
                }
            }
        }
    }
}

/// Fills one panel from a matrix whose rows do not lie side by side.
#[target_feature(enable = "avx2")]
fn transpose(panel: &mut [f32], width: usize, b: Matrix<'_>) {
    // If its columns do, squares of four by four are turned in the registers.
    let rows = if b.row_stride == 1 { b.rows / 4 * 4 } else { 0 };
    let columns = b.columns / 4 * 4;
    assert!(b.is_whole() && b.columns <= width && panel.len() == b.rows * width);
    for column in (0..columns).step_by(4) {
        for row in (0..rows).step_by(4) {
            // SAFETY: the square lies inside `b`, and so inside the panel.
            unsafe {
                let from = b.data.as_ptr().add(column * b.column_stride + row);
                let to = panel.as_mut_ptr().add(row * width + column);
                let mut square = [0, 1, 2, 3].map(|i| _mm_loadu_ps(from.add(i * b.column_stride)));
                let [first, second, third, fourth] = &mut square;
                _MM_TRANSPOSE4_PS(first, second, third, fourth);
                (0..4).for_each(|i| _mm_storeu_ps(to.add(i * width), square[i]));
            }
        }
    }
    // The rest, one by one.
    let first_row = if columns == b.columns { rows } else { 0 };
    for row in first_row..b.rows {
        for column in (if row < rows { columns } else { 0 })..b.columns {
            panel[row * width + column] = b.get(row, column);
        }
    }
}
