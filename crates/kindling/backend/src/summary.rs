//! A few numbers that stand for many: what an optimizer's fingerprint is made of.

use crate::random;

/// Sixteen sums of the values, each under its own random signs.
pub type Projections = [f64; 16];

/// The projections of these values, with the signs that `key` gives.
pub fn project(values: &[f32], key: u64) -> Projections {
    // Each value draws sixteen signs, as two bytes. Values with the same byte share eight signs,
    // so they are added up first: two additions a value, in place of sixteen.
    let mut by_signs = [[0.0_f64; 256]; 2];
    for (index, values) in (0..).zip(values.chunks(4)) {
        let bytes = random::bits(key, index).to_le_bytes();
        for (&value, signs) in values.iter().zip(bytes.chunks(2)) {
            by_signs[0][usize::from(signs[0])] += f64::from(value);
            by_signs[1][usize::from(signs[1])] += f64::from(value);
        }
    }
    std::array::from_fn(|projection| {
        let sums = by_signs[projection / 8].iter().enumerate();
        sums.map(|(signs, sum)| if signs >> (projection % 8) & 1 == 0 { *sum } else { -sum }).sum()
    })
}

pub fn sum_of_squares(values: &[f32]) -> f64 {
    values.iter().map(|&x| f64::from(x).powi(2)).sum()
}
