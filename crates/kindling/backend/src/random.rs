//! Counter-based random numbers. Tensors of them are made on the host, so they cannot differ
//! between back ends.

/// The `index`th random number under `key`, by SplitMix64. `kernels.cu` has the same function.
#[inline]
pub fn bits(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The top 24 bits as a number in `[0, 1)`.
#[inline]
pub fn unit_interval(bits: u64) -> f32 {
    (bits >> 40) as u32 as f32 / (1 << 24) as f32
}

/// Fills `bytes` with `f32`s of mean 0 and deviation 1.
pub fn normal(bytes: &mut [u8], key: u64) {
    // The Box-Muller transform makes two normal numbers from two uniform ones.
    for (index, pair) in (0..).zip(bytes.as_chunks_mut().0.chunks_mut(2)) {
        let bits = bits(key, index);
        let radius = (-2.0 * (1.0 - unit_interval(bits)).ln()).sqrt();
        let (sin, cos) = (std::f32::consts::TAU * unit_interval(bits << 24)).sin_cos();
        pair.iter_mut().zip([sin, cos]).for_each(|(to, x)| *to = (radius * x).to_le_bytes());
    }
}

/// Fills `bytes` with `f32`s between `low` and `high`.
pub fn uniform(bytes: &mut [u8], key: u64, low: f32, high: f32) {
    for (index, to) in (0..).zip(bytes.as_chunks_mut().0) {
        *to = (low + (high - low) * unit_interval(bits(key, index))).to_le_bytes();
    }
}

/// Fills `bytes` with `i64`s in `0..limit`.
pub fn indices(bytes: &mut [u8], key: u64, limit: usize) {
    for (index, to) in (0..).zip(bytes.as_chunks_mut().0) {
        *to = (bits(key, index) % limit as u64).to_le_bytes();
    }
}

/// The numbers `0..count`, shuffled.
pub fn permutation(key: u64, count: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    for last in (1..count).rev() {
        order.swap(last, (bits(key, last as u64) % (last as u64 + 1)) as usize);
    }
    order
}
