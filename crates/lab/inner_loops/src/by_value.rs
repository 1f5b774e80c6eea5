//! Sums over a model's weights that do not depend on how those are sharded, flattened or replicated.
//!
//! A weight's place tells nothing once a model is cut up, so each is known by the value that it began
//! with. Its signs come from that, and weights that began alike and are still alike are replicas.

use crate::projection::{Projections, sign_bits};

/// Replicas may have rounded differently, by up to this share of their change.
const ALIKE: f32 = 1e-3;

/// Each weight's first value, with a number about it, such as its change.
pub type Weights = Vec<(u32, f32)>;

pub fn add(weights: &mut Weights, start: &[f32], numbers: impl Iterator<Item = f32>) {
    weights.extend(start.iter().map(|value| value.to_bits()).zip(numbers));
}

pub fn changes(weights: &mut Weights, start: &[f32], now: &[f32]) {
    add(weights, start, now.iter().zip(start).map(|(now, start)| now - start));
}

fn without_replicas(mut weights: Weights) -> Weights {
    weights.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    weights.dedup_by(|a, b| a.0 == b.0 && (a.1 - b.1).abs() <= ALIKE * b.1.abs());
    weights
}

pub fn project(weights: Weights) -> Projections {
    let mut sums = Projections::default();
    for (start, number) in without_replicas(weights) {
        let signs = sign_bits(0, start.into());
        for (projection, sum) in sums.iter_mut().enumerate() {
            *sum += f64::from(if signs >> projection & 1 == 0 { number } else { -number });
        }
    }
    sums
}

pub fn length(weights: Weights) -> f64 {
    let squares = without_replicas(weights).into_iter().map(|(_, it)| f64::from(it).powi(2));
    squares.sum::<f64>().sqrt()
}
