//! Sums of a tensor's values under seeded random signs.

/// Sixteen sums of some values, each under its own random signs.
pub type Projections = [f64; 16];

pub fn add(totals: &mut Projections, parts: Projections) {
    totals.iter_mut().zip(parts).for_each(|(total, part)| *total += part);
}

/// The signs depend on the shape alone, so the order of the tensors in a sum does not matter.
pub fn project(values: &[f32], shape: &[usize]) -> Projections {
    let key = shape.iter().fold(0, |key, &size| sign_bits(key, size as u64));

    // Each value draws sixteen signs, as two bytes. Values with the same byte share eight signs,
    // so they are added up first: two additions a value, in place of sixteen.
    let mut by_signs = [[0.0_f64; 256]; 2];
    for (index, values) in (0..).zip(values.chunks(4)) {
        let bytes = sign_bits(key, index).to_le_bytes();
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
    values.iter().map(|&x| f64::from(x) * f64::from(x)).sum()
}

/// SplitMix64. Stored references hold projections, so these bits can never change.
pub(crate) fn sign_bits(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
