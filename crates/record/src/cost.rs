//! What a run spent besides device memory.

use crate::Place;
use serde::{Deserialize, Serialize};

/// These are counts and not times, so every machine gives the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cost {
    /// Those in matrix products, convolutions and attention, on any device.
    pub multiplications: u64,
    /// The kernels that did them.
    pub products: u64,
    /// The bytes that were copied to or from the host, or between two devices.
    pub traffic: u64,
    /// The most that the host's tensors took. For a line, the bytes by which it raised that.
    pub host_peak: u64,
}

/// A run's cost, line by line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    pub lines: Vec<LineCost>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineCost {
    /// The line, and then those that called it, as far as they are known.
    pub places: Vec<Place>,
    pub cost: Cost,
}

impl Spending {
    pub fn total(&self) -> Cost {
        let sum = |part: fn(&Cost) -> u64| {
            self.lines.iter().map(|line| part(&line.cost)).fold(0, u64::saturating_add)
        };
        Cost {
            multiplications: sum(|cost| cost.multiplications),
            products: sum(|cost| cost.products),
            traffic: sum(|cost| cost.traffic),
            host_peak: sum(|cost| cost.host_peak),
        }
    }
}
