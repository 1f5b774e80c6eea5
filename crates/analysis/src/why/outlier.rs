//! A step that takes far more memory than the others, as one with a very long batch does.

use record::{Curve, Moment};

/// What each step allocates on top of what it begins with, and its peak.
fn swings(curve: &Curve, device: usize) -> Vec<(u64, u64)> {
    let swing = |pair: &[record::Sample]| {
        let peak = pair[1].device(device).peak_allocated;
        (peak.saturating_sub(pair[0].device(device).allocated), peak)
    };
    curve.samples.windows(2).map(swing).collect()
}

/// The median, if there are steps enough to have a usual one.
fn usual_swing(curve: &Curve, device: usize) -> Option<u64> {
    let mut swings = Vec::from_iter(swings(curve, device).iter().map(|(swing, _)| *swing));
    swings.sort_unstable();
    (swings.len() >= 3).then(|| swings[swings.len() / 2])
}

/// Whether the step after the last of the curve, on its way to `wanted` bytes, is far larger than those.
pub fn follows_far_smaller_steps(curve: &Curve, device: usize, wanted: u64) -> bool {
    let level = curve.samples.last().map_or(0, |sample| sample.device(device).allocated);
    usual_swing(curve, device).is_some_and(|usual| wanted.saturating_sub(level) > 2 * usual)
}

/// The peak of a usual step, if the step with the highest peak is far larger.
///
/// A run can stop only where a level is first reached, so this is of the steps that set a record.
pub fn usual_peak(curve: &Curve, device: usize) -> Option<Moment> {
    let usual = usual_swing(curve, device)?;
    let mut highest = curve.samples[0].device(device).peak_allocated;
    let mut records = swings(curve, device);
    records.retain(|&(_, peak)| {
        let is_a_record = peak > highest;
        highest = highest.max(peak);
        is_a_record
    });
    let (largest, _) = records.pop().filter(|&(swing, _)| swing > 2 * usual)?;
    records.retain(|&(swing, _)| 2 * swing < largest);
    let (_, bytes) = records.into_iter().min_by_key(|(swing, _)| swing.abs_diff(usual))?;
    Some(Moment::Allocated { device, bytes })
}
