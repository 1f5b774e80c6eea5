//! Tells a small buffer or cache, which has a bound, from a leak.

use super::Standard;
use analysis::findings::Counter;
use record::Curve;

/// Room for a few hundred numbers, such as an epoch's losses.
const A_FEW_NUMBERS: u64 = 1024;
/// A starter that rises in fewer steps than this leaks whole models or epochs, and not entries.
const MANY_ENTRIES: usize = 8;

/// The requested bytes after each step.
fn levels(curve: &Curve, device: usize) -> Vec<u64> {
    Counter::Requested.levels(curve, device).into_iter().skip(1).collect()
}

fn height(levels: &[u64]) -> u64 {
    levels.iter().max().zip(levels.iter().min()).map_or(0, |(highest, lowest)| highest - lowest)
}

/// What each step after the first adds.
fn gains(levels: &[u64]) -> impl Iterator<Item = u64> {
    levels.windows(2).map(|pair| pair[1].saturating_sub(pair[0]))
}

/// The most that the starter adds in one step, if its leak is made of many such entries.
fn one_entry(starter: &[u64]) -> u64 {
    let entries = Vec::from_iter(gains(starter).filter(|&gain| gain > 0));
    let largest = entries.iter().copied().max().unwrap_or(0);
    let is_a_pile = entries.len() >= MANY_ENTRIES && height(starter) >= 2 * largest;
    if is_a_pile { largest } else { 0 }
}

/// What the starter itself does is never excused, however little that is.
fn room(entry: u64, starters: u64, standard: Standard<'_>) -> u64 {
    let room = standard.manifest.may_keep.map_or(entry.max(A_FEW_NUMBERS), |size| size.0);
    if starters > 0 { room.min(starters / 2) } else { room }
}

/// The bytes that may remain after `train` has returned, besides what the solution leaves.
pub fn room_at_the_end(device: usize, standard: Standard<'_>) -> u64 {
    let buggy = &standard.reference.buggy;
    let starter = levels(buggy, device);
    let left = buggy.end.as_ref().map_or(0, |end| Counter::Requested.level(end, device));
    // Only where the leak is a cache that outlives `train` may one entry of it do so.
    let entry = if 2 * left >= height(&starter) { one_entry(&starter) } else { 0 };
    room(entry, left, standard)
}

/// How a run's requested bytes move on one device.
pub struct Pile {
    is_small: bool,
    has_stopped_rising: bool,
    falls: bool,
    is_the_latest_entries: bool,
}

impl Pile {
    pub fn of(curve: &Curve, device: usize, standard: Standard<'_>) -> Self {
        let reference = standard.reference;
        let [own, starter, solution] =
            [curve, &reference.buggy, &reference.fixed].map(|curve| levels(curve, device));
        let kept =
            Vec::from_iter(own.iter().zip(&solution).map(|(own, due)| own.saturating_sub(*due)));
        let room = room(one_entry(&starter), height(&starter), standard);
        Self {
            // A run that died early may have shown only the beginning of a leak.
            is_small: own.len() == solution.len() && height(&kept) <= room,
            has_stopped_rising: has_stopped_rising(&own),
            falls: own.windows(2).any(|pair| pair[1] < pair[0]),
            is_the_latest_entries: one_entry(&starter) > 0
                && is_the_latest_entries(&kept, &starter),
        }
    }

    /// A queue that has filled up, or a bounded cache whose entries get larger.
    pub fn excuses_growth(&self) -> bool {
        self.is_small && (self.has_stopped_rising || self.is_the_latest_entries)
    }

    /// Those, and a list that is emptied while it is still small.
    pub fn excuses_climbs(&self) -> bool {
        self.excuses_growth() || self.is_small && self.falls
    }
}

/// Whether the last new high is so long ago that another was due twice since.
fn has_stopped_rising(levels: &[u64]) -> bool {
    let (mut last_high, mut longest_wait) = (0, 1);
    for (step, &level) in levels.iter().enumerate() {
        if level > levels[last_high] {
            longest_wait = longest_wait.max(step - last_high);
            last_high = step;
        }
    }
    levels.len() > last_high + 1 + 2 * longest_wait
}

/// Whether, after each step in which the starter adds an entry, `kept` is just the last few of those.
fn is_the_latest_entries(kept: &[u64], starter: &[u64]) -> bool {
    let steps = gains(starter).zip(kept.iter().skip(1)).filter(|(gain, _)| *gain > 0);
    let (entries, kept): (Vec<u64>, Vec<u64>) = steps.unzip();
    (1..=entries.len() / 2).any(|few| {
        let sums = entries.windows(few).map(|latest| latest.iter().sum::<u64>());
        sums.eq(kept[few - 1..].iter().copied())
    })
}
