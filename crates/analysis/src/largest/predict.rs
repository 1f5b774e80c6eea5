//! Where a job's peak will reach a given height, from the peaks that have been measured.

use std::collections::BTreeMap;

/// Memory is linear in a batch, and at worst quadratic in a length or a width. So this lays a parabola
/// through the three peaks that are nearest the height. It is `None` until the peaks rise.
pub fn value_at(peaks: &BTreeMap<u64, u64>, height: f64) -> Option<f64> {
    let mut points = Vec::from_iter(peaks.iter().map(|(&x, &y)| (x as f64, y as f64)));
    // Of equal peaks, the one with the largest value comes first.
    points.reverse();
    points.sort_by(|a, b| (a.1 - height).abs().total_cmp(&(b.1 - height).abs()));
    let (&(x0, y0), &(x1, y1)) = (points.first()?, points.get(1)?);
    let slope = (y1 - y0) / (x1 - x0);
    if slope <= 0.0 {
        return None;
    }
    let bend = points.get(2).map_or(0.0, |(x2, y2)| ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0));

    // With d = x - x0, the parabola is y0 + tangent × d + bend × d².
    let (tangent, rise) = (slope + bend * (x0 - x1), height - y0);
    let discriminant = tangent * tangent + 4.0 * bend * rise;
    if bend <= 0.0 || tangent <= 0.0 || discriminant < 0.0 {
        return Some(x0 + rise / slope);
    }
    Some(x0 + 2.0 * rise / (tangent + discriminant.sqrt()))
}
