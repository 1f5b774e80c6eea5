//! What has changed between the peaks of two runs.

use super::Profile;
use super::matching::{Match, is_the_same_op, matches};
use crate::why::{GpuPeak, Holding, Kind};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub struct Comparison {
    /// One for each GPU of each rank, with the largest rise first.
    pub peaks: Vec<PeakChange>,
    /// Ranks that only one of the two runs has.
    pub lone_ranks: Vec<usize>,
}

pub struct PeakChange {
    pub before: GpuPeak,
    pub after: GpuPeak,
    /// The holders whose bytes differ, from the largest rise to the largest fall.
    pub changes: Vec<Change>,
}

/// One holder in both runs. A side is empty if it is new or gone, and has several if its line was cut up.
pub struct Change {
    pub before: Vec<Holding>,
    pub after: Vec<Holding>,
}

impl Comparison {
    pub fn of(before: &Profile, after: &Profile) -> Self {
        let (mut pairs, mut lone_ranks) = (Vec::new(), Vec::new());
        if have_the_same_gpus(before, after) {
            let [was, is] = [before, after].map(ranks_of);
            lone_ranks.extend(was.symmetric_difference(&is).flatten());
            let all = before.peaks.iter().chain(&after.peaks).map(|it| (it.rank, it.device));
            let in_both = all.filter(|(rank, _)| was.contains(rank) && is.contains(rank));
            for (rank, device) in BTreeSet::from_iter(in_both) {
                pairs.push([before, after].map(|profile| peak_on(profile, rank, device)));
            }
        } else if let [Some(a), Some(b)] = [before, after].map(|it| GpuPeak::fullest(&it.peaks)) {
            pairs.push([a.clone(), b.clone()]);
        }
        let mut peaks = Vec::from_iter(pairs.into_iter().map(PeakChange::of));
        peaks.sort_by_key(|it| Reverse(it.bytes()));
        Self { peaks, lone_ranks }
    }
}

fn ranks_of(profile: &Profile) -> BTreeSet<Option<usize>> {
    profile.peaks.iter().map(|it| it.rank).collect()
}

/// If not, only the fullest of each can be compared.
fn have_the_same_gpus(before: &Profile, after: &Profile) -> bool {
    // These record only their fullest GPU: an earlier release, a snapshot, and a run that ran out.
    let world = |it: &Profile| {
        let setup = it.setup.as_ref().filter(|setup| !setup.is_a_snapshot())?;
        setup.ranks.filter(|_| it.verdict != "out_of_memory")
    };
    let has_one_gpu = before.peaks.len() == 1 && after.peaks.len() == 1;
    world(before).is_some()
        && world(before) == world(after)
        && !ranks_of(before).is_disjoint(&ranks_of(after))
        && !has_one_gpu
}

/// A GPU that a rank has not used has a peak of zero.
fn peak_on(profile: &Profile, rank: Option<usize>, device: usize) -> GpuPeak {
    let found = profile.peaks.iter().find(|it| (it.rank, it.device) == (rank, device));
    found.cloned().unwrap_or(GpuPeak { rank, device, ..GpuPeak::default() })
}

impl PeakChange {
    fn of([before, after]: [GpuPeak; 2]) -> Self {
        let mut this = Self { before, after, changes: Vec::new() };
        if this.knows_the_holders() {
            let owned = |it: Match<'_>| Change {
                before: it.before.into_iter().cloned().collect(),
                after: it.after.into_iter().cloned().collect(),
            };
            let all = matches(&this.before.holders, &this.after.holders).into_iter().map(owned);
            this.changes = Vec::from_iter(all.filter(|it| it.bytes() != 0));
            this.changes.sort_by_key(|it| Reverse(it.bytes()));
        }
        this
    }

    pub fn bytes(&self) -> i64 {
        self.after.bytes as i64 - self.before.bytes as i64
    }

    pub fn knows_the_holders(&self) -> bool {
        [&self.before, &self.after].iter().all(|it| it.bytes == 0 || !it.holders.is_empty())
    }

    /// With this, the changes add up to that of the peak.
    pub fn unexplained(&self) -> i64 {
        self.bytes() - self.changes.iter().map(Change::bytes).sum::<i64>()
    }

    /// Whether the peak now comes in another op, when other tensors are alive.
    pub fn has_moved(&self) -> bool {
        let ops = self.before.during.as_ref().zip(self.after.during.as_ref());
        ops.is_some_and(|(before, after)| !is_the_same_op(before, after))
    }

    /// From the largest rise to the largest fall.
    pub fn by_kind(&self) -> Vec<(Kind, i64)> {
        let mut kinds = BTreeMap::new();
        for change in &self.changes {
            *kinds.entry(change.holding().kind).or_default() += change.bytes();
        }
        let mut kinds = Vec::from_iter(kinds.into_iter().filter(|(_, bytes)| *bytes != 0));
        kinds.sort_by_key(|(_, bytes): &(_, i64)| Reverse(*bytes));
        kinds
    }
}

impl Change {
    /// Before and after.
    pub fn sizes(&self) -> [u64; 2] {
        [&self.before, &self.after].map(|side| side.iter().map(|it| it.bytes).sum())
    }

    pub fn bytes(&self) -> i64 {
        let [before, after] = self.sizes();
        after as i64 - before as i64
    }

    /// As it is now or, if it is gone, as it was.
    pub fn holding(&self) -> &Holding {
        let side = if self.after.is_empty() { &self.before } else { &self.after };
        side.iter().max_by_key(|it| it.bytes).expect("a change has a side")
    }
}
