//! The innermost loop of a product, which adds up one *tile* of the result in the vector registers.

use super::Matrix;
use std::arch::x86_64::*;

/// The rows of a tile.
pub const ROWS: usize = 6;
/// The most columns that any tile has.
pub const MAX_WIDTH: usize = 64;
/// The most elements that any processor copies at a time.
pub const MAX_BLOCK: usize = 128 << 10;
/// The elements of a cache line.
pub const LINE: usize = 16;

/// Where a part of the result goes.
#[derive(Clone, Copy)]
pub struct Out {
    pub corner: *mut f32,
    pub down: usize,
    pub across: usize,
    /// Whether it is added to what is there.
    pub add: bool,
}

impl Out {
    pub fn at(self, row: usize, column: usize) -> Self {
        Self { corner: self.corner.wrapping_add(row * self.down + column * self.across), ..self }
    }
}

/// The way to work out tiles on one kind of processor.
#[derive(Clone, Copy)]
pub struct Tiles {
    /// The columns of a tile.
    pub width: usize,
    /// How many elements of the right factor stay in such a processor's second-level cache.
    pub block: usize,
    /// An instance of [`multiply`].
    pub multiply: unsafe fn(Out, Matrix<'_>, &[f32]),
}

/// Whether this processor can work out tiles at all.
pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

impl Tiles {
    pub const AVX2: Self = Self { width: 16, block: 64 << 10, multiply: with_avx2 };

    /// The quickest on a supported processor, for a result of so many columns.
    pub fn best(columns: usize) -> Self {
        if is_x86_feature_detected!("avx512f") { Self::avx512(columns) } else { Self::AVX2 }
    }

    fn avx512(columns: usize) -> Self {
        if columns > 32 {
            Self { width: 64, block: MAX_BLOCK, multiply: with_avx512::<4> }
        } else {
            Self { width: 32, block: MAX_BLOCK, multiply: with_avx512::<2> }
        }
    }

    /// The same sizes in plain arithmetic, so that a processor without AVX-512 can test them.
    #[cfg(test)]
    pub fn like_avx512(columns: usize) -> Self {
        let real = Self::avx512(columns);
        match real.width {
            64 => Self { multiply: multiply::<[f32; 16], 4>, ..real },
            _ => Self { multiply: multiply::<[f32; 16], 2>, ..real },
        }
    }
}

#[target_feature(enable = "avx512f")]
unsafe fn with_avx512<const VECTORS: usize>(out: Out, a: Matrix<'_>, panel: &[f32]) {
    // SAFETY: passed on to the caller.
    unsafe { multiply::<__m512, VECTORS>(out, a, panel) }
}

/// Twelve of the sixteen registers hold the sums.
#[target_feature(enable = "avx2,fma")]
unsafe fn with_avx2(out: Out, a: Matrix<'_>, panel: &[f32]) {
    // SAFETY: passed on to the caller.
    unsafe { multiply::<__m256, 2>(out, a, panel) }
}

/// Up to [`ROWS`] rows of `a`, times a panel whose rows are `VECTORS` vectors.
///
/// # Safety
/// The processor has such vectors. `a` is whole, and has a column for each of the panel's rows.
/// `out` has room for their product, for this thread alone, and each of its rows lies side by side.
#[inline(always)]
unsafe fn multiply<V: Vector, const VECTORS: usize>(out: Out, a: Matrix<'_>, panel: &[f32]) {
    // SAFETY: passed on to the caller.
    unsafe {
        // The usual strides get loops of their own, in which they are constants.
        match a.column_stride {
            1 => add_up::<V, VECTORS>(out, a, 1, panel),
            ROWS => add_up::<V, VECTORS>(out, a, ROWS, panel),
            stride => add_up::<V, VECTORS>(out, a, stride, panel),
        }
    }
}

/// # Safety
/// As for [`multiply`], and `stride` is that of `a`'s columns.
#[inline(always)]
unsafe fn add_up<V: Vector, const VECTORS: usize>(
    out: Out,
    a: Matrix<'_>,
    stride: usize,
    panel: &[f32],
) {
    let width = VECTORS * V::LANES;
    // Past the last row, that row is done again, and the sums are not used.
    let rows: [_; ROWS] =
        std::array::from_fn(|i| a.data.as_ptr().wrapping_add(i.min(a.rows - 1) * a.row_stride));
    // SAFETY: passed on to the caller. Each load from the panel is inside one of its rows.
    unsafe {
        // The tile's place in the result arrives while the sums are added up.
        for row in 0..ROWS {
            for column in (0..width).step_by(LINE) {
                _mm_prefetch::<_MM_HINT_T0>(out.at(row, column).corner.cast());
            }
        }
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        // Four terms at a time leave fewer instructions for the loop itself, which counts when
        // another thread shares the core.
        let mut term = 0;
        while term + 4 <= a.columns {
            for term in term..term + 4 {
                add_term(&mut sums, rows, term * stride, panel.as_ptr().add(term * width));
            }
            term += 4;
        }
        for term in term..a.columns {
            add_term(&mut sums, rows, term * stride, panel.as_ptr().add(term * width));
        }
        for (row, sums) in sums.iter().enumerate() {
            if row == a.rows {
                break;
            }
            for (index, &sum) in sums.iter().enumerate() {
                let place = out.corner.add(row * out.down + index * V::LANES);
                let sum = if out.add { V::splat(1.0).mul_add(V::load(place), sum) } else { sum };
                sum.store(place);
            }
        }
    }
}

/// Adds each row's element at `offset` times the vectors to that row's sums.
///
/// # Safety
/// Those elements and `VECTORS` vectors exist, and the processor has such vectors.
#[inline(always)]
unsafe fn add_term<V: Vector, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    rows: [*const f32; ROWS],
    offset: usize,
    vectors: *const f32,
) {
    for (sums, row) in sums.iter_mut().zip(rows) {
        for (index, sum) in sums.iter_mut().enumerate() {
            // SAFETY: passed on to the caller.
            *sum = unsafe {
                V::splat(*row.add(offset)).mul_add(V::load(vectors.add(index * V::LANES)), *sum)
            };
        }
    }
}

/// What fits in one register. Every function needs a processor that has such registers.
trait Vector: Copy {
    const LANES: usize;

    /// The same value in every lane.
    unsafe fn splat(value: f32) -> Self;

    /// `self * factor + term`, rounded once.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;

    unsafe fn load(first: *const f32) -> Self {
        // SAFETY: the caller vouches for that many elements.
        unsafe { first.cast::<Self>().read_unaligned() }
    }

    unsafe fn store(self, first: *mut f32) {
        // SAFETY: the caller vouches for that many elements.
        unsafe { first.cast::<Self>().write_unaligned(self) }
    }
}

impl Vector for __m256 {
    const LANES: usize = 8;

    #[target_feature(enable = "avx2")]
    unsafe fn splat(value: f32) -> Self {
        _mm256_set1_ps(value)
    }

    #[target_feature(enable = "fma")]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        _mm256_fmadd_ps(self, factor, term)
    }
}

impl Vector for __m512 {
    const LANES: usize = 16;

    #[target_feature(enable = "avx512f")]
    unsafe fn splat(value: f32) -> Self {
        _mm512_set1_ps(value)
    }

    #[target_feature(enable = "avx512f")]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        _mm512_fmadd_ps(self, factor, term)
    }
}

#[cfg(test)]
impl Vector for [f32; 16] {
    const LANES: usize = 16;

    unsafe fn splat(value: f32) -> Self {
        [value; 16]
    }

    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        std::array::from_fn(|lane| self[lane].mul_add(factor[lane], term[lane]))
    }
}
