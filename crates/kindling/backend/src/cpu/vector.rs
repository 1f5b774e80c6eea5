//! Plain loops, compiled again for wide vectors and chosen at run time.

/// Runs `work` with AVX-512 or AVX2 where the processor has it.
///
/// Mark the closure `#[inline(always)]`: only inlined code is compiled for the wider vectors.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just been found to support it.
        return unsafe { with_avx512(work) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just been found to support it.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The sum of `term(a[i], b[i], c[i])`.
///
/// Sixteen running sums fill the vector registers. They move into an `f64` every so often, so that
/// a long sum stays accurate.
#[inline(always)]
pub fn sum_of(a: &[f32], b: &[f32], c: &[f32], term: impl Fn(f32, f32, f32) -> f32) -> f64 {
    const LANES: usize = 16;
    const FLUSH: usize = 64;
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b[..a.len()].as_chunks::<LANES>();
    let (c_chunks, c_rest) = c[..a.len()].as_chunks::<LANES>();
    let mut total = 0.0;
    for start in (0..a_chunks.len()).step_by(FLUSH) {
        let mut sums = [0.0_f32; LANES];
        for chunk in start..a_chunks.len().min(start + FLUSH) {
            let a = &a_chunks[chunk];
            let b = &b_chunks[chunk];
            let c = &c_chunks[chunk];
            for lane in 0..LANES {
                sums[lane] += term(a[lane], b[lane], c[lane]);
            }
        }
        total += f64::from(sums.iter().sum::<f32>());
    }
    let rest = a_rest.iter().zip(b_rest).zip(c_rest);
    total + f64::from(rest.map(|((&a, &b), &c)| term(a, b, c)).sum::<f32>())
}

#[inline(always)]
pub fn sum(x: &[f32]) -> f64 {
    sum_of(x, x, x, |x, _, _| x)
}

/// The largest element that is a number.
#[inline(always)]
pub fn largest(x: &[f32]) -> f32 {
    let larger = |best: f32, x: f32| if x > best { x } else { best };
    let (chunks, rest) = x.as_chunks::<16>();
    let mut lanes = [f32::NEG_INFINITY; 16];
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| larger(lanes[lane], chunk[lane]));
    }
    lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, larger)
}

/// `e^x` without a library call, so that loops over it vectorise. Within two units in the last place.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits of the sum.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts. The first has few bits, so that `n` times it is exact.
    const LN2_HIGH: f32 = 355.0 / 512.0;
    const LN2_LOW: f32 = -2.121_944_4e-4;
    // e^x = 2^n * e^r with a small r, for which the Taylor series is short.
    // Below this the result is no normal number, and processors are very slow at making those.
    let vanishes = x < -87.3;
    let x = x.clamp(-87.3, 89.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN2_HIGH - n * LN2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    // 2^n in two halves, since it may not be a normal number itself.
    let n = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let power = |n: i32| f32::from_bits((n.wrapping_add(127) as u32) << 23);
    if vanishes { 0.0 } else { series * power(n >> 1) * power(n - (n >> 1)) }
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    // Near zero the closed form loses its digits, and the series needs few terms.
    let square = x * x;
    let series =
        x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0 - square * (17.0 / 315.0))));
    let closed = 1.0 - 2.0 / (exp(2.0 * x) + 1.0);
    if square < 0.04 { series } else { closed }
}

/// The normal distribution's share below `x`, and its density there.
#[inline(always)]
pub fn normal(x: f32) -> (f32, f32) {
    let density = 0.398_942_3 * exp(-0.5 * x * x);
    // Formula 26.2.17 of Abramowitz and Stegun, which is within 1e-7.
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let series = 1.781_477_9 + t * (-1.821_256 + t * 1.330_274_5);
    let tail = density * t * (0.319_381_54 + t * (-0.356_563_78 + t * series));
    (if x < 0.0 { tail } else { 1.0 - tail }, density)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_and_tanh_agree_with_the_standard_library() {
        for x in (-87_000..88_000).map(|i| i as f32 / 1000.0) {
            assert!((super::exp(x) - x.exp()).abs() <= 2.4e-7 * x.exp(), "exp({x})");
            assert!((super::tanh(x) - x.tanh()).abs() <= 1e-6 * x.tanh().abs(), "tanh({x})");
        }
        assert_eq!([f32::NEG_INFINITY, 0.0, 100.0].map(super::exp), [0.0, 1.0, f32::INFINITY]);
        assert!(super::exp(f32::NAN).is_nan() && super::tanh(f32::NAN).is_nan());
    }
}
