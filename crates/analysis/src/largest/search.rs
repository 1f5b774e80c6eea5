//! Chooses each next try.

use super::{End, Evidence, Outcome, Point, Range, Room, Search, Seen, Tries, predict};
use anyhow::Result;
use std::collections::BTreeMap;

/// An optimizer makes its state in the first step, and the allocator has usually settled by the third.
const FIRST_STEPS: usize = 3;
/// No try is more than this many times any value that has run, since the job's data on the host grows too.
const LONGEST_LEAP: u64 = 16;
/// A job runs out somewhere between where its reserved bytes fill the room, and where its allocated
/// ones do. If not, these are the shares of the room down to which it is looked for.
const SHARES: [f64; 3] = [0.88, 0.7, 0.0];
/// Once a peak is within this share of the room, the tries are made on the card itself.
const NEAR: f64 = 0.25;
/// After this many, the peaks have been shown to be no guide, and the range is simply halved.
const MOST_PREDICTIONS: usize = 12;
const MOST_FAILURES: usize = 3;

pub fn search(range: &Range, tries: &mut dyn Tries) -> Result<Search> {
    let found = Search { range: range.clone(), points: BTreeMap::new(), end: End::Complete };
    let mut searcher = Searcher {
        found,
        tries,
        steps: Some(FIRST_STEPS),
        peaks: BTreeMap::new(),
        room: None,
        share_in_use: 1.0,
        trusts_ample_room: true,
        predictions: 0,
        spot_checks: Vec::new(),
    };
    while searcher.found.end == End::Complete && searcher.try_another()? {
        if searcher.tries.is_interrupted() {
            searcher.found.end = End::Interrupted;
        }
    }
    Ok(searcher.found)
}

struct Searcher<'a> {
    found: Search,
    tries: &'a mut dyn Tries,
    /// The length of a short try. It is `None` where only the whole job can tell.
    steps: Option<usize>,
    /// The allocated bytes of each value that has got through.
    peaks: BTreeMap<u64, u64>,
    room: Option<u64>,
    /// Of the reserved bytes, in the last run that had ample room.
    share_in_use: f64,
    /// Not for a job that adapts to its card, as by catching an OOM.
    trusts_ample_room: bool,
    predictions: usize,
    spot_checks: Vec<u64>,
}

impl Searcher<'_> {
    /// Returns whether there was anything left to try.
    fn try_another(&mut self) -> Result<bool> {
        let (fits, too_large) = (self.found.highest_that_fits(), self.found.first_too_large());
        let evidence = |value: &u64| self.found.points[value].evidence;
        if let Some(value) = self.guess(fits, too_large) {
            if self.found.failures().count() >= MOST_FAILURES {
                self.found.end = End::TooManyFailures;
                return Ok(false);
            }
            self.predictions += 1;
            self.try_quickly(value, self.room_for(value))?;
        } else if let Some(value) = too_large.filter(|it| evidence(it) == Evidence::AmpleRoom) {
            self.try_quickly(value, Room::Least)?;
        } else if let Some(value) = fits.filter(|it| evidence(it) != Evidence::WholeJob) {
            self.confirm(value)?;
        } else if let Some(value) = too_large.filter(|it| evidence(it) == Evidence::LeastRoom) {
            self.try_in_the_most_room(value)?;
        } else if let Some(value) = self.spot_check(fits, too_large) {
            self.spot_checks.push(value);
            // The answer stands without it, as where this machine cannot hold a far larger batch.
            let _ = self.try_quickly(value, Room::Least);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// A value between the two that has not been tried, if there is one.
    fn guess(&self, fits: Option<u64>, too_large: Option<u64>) -> Option<u64> {
        let range = &self.found.range;
        let first = fits.map_or(Some(range.low), |value| range.after(value))?;
        let last = too_large.map_or(Some(range.high), |value| range.before(value))?;
        let wish = match fits {
            Some(fits) if first < last => {
                let reach = self.peaks.keys().next_back().map_or(fits, |&value| value.max(fits));
                self.predict(fits, too_large).min(reach.max(1).saturating_mul(LONGEST_LEAP))
            }
            _ => first,
        };
        let wish = range.round_down(wish.max(first).min(last));
        let above = std::iter::successors(Some(wish), |&value| range.after(value));
        let below = std::iter::successors(Some(wish), |&value| range.before(value));
        let mut around =
            above.take_while(|&it| it <= last).chain(below.take_while(|&it| it >= first));
        around
            .find(|value| (first..=last).contains(value) && !self.found.points.contains_key(value))
    }

    fn predict(&self, fits: u64, too_large: Option<u64>) -> u64 {
        let (low, high) = (fits as f64, too_large.map_or(f64::INFINITY, |value| value as f64));
        let room = self.room.filter(|_| self.predictions < MOST_PREDICTIONS);
        let at = |share: f64| predict::value_at(&self.peaks, room? as f64 * share);
        let Some(full) = at(1.0) else { return ((low + high) / 2.0) as u64 };
        let high = high.min(full.max(low) + self.found.range.step as f64);
        let shares = [self.share_in_use].into_iter().chain(SHARES);
        let likely = shares.filter_map(at).find(|&value| value + 1.0 < high);
        ((likely.unwrap_or(low).max(low) + high) / 2.0) as u64
    }

    fn room_for(&self, value: u64) -> Room {
        let is_near = |room: u64| {
            self.peaks.values().any(|peak| (peak.abs_diff(room) as f64) < NEAR * room as f64)
        };
        let is_exploring = !self.peaks.contains_key(&value) && !self.room.is_some_and(is_near);
        if self.trusts_ample_room && is_exploring { Room::Ample } else { Room::Least }
    }

    /// Values that would show that memory does not simply rise: the answer's neighbours, and one far above.
    fn spot_check(&self, fits: Option<u64>, too_large: Option<u64>) -> Option<u64> {
        let range = &self.found.range;
        let too_large = too_large.filter(|_| self.steps.is_some())?;
        let far = range.round_down(too_large.max(1).saturating_mul(LONGEST_LEAP));
        let values = [range.after(too_large), Some(far), fits.and_then(|it| range.before(it))];
        let mut values = values.into_iter().flatten();
        values.find(|it| !self.found.points.contains_key(it) && !self.spot_checks.contains(it))
    }

    fn try_quickly(&mut self, value: u64, room: Room) -> Result<()> {
        let Some(steps) = self.steps else { return self.confirm(value) };
        let mut seen = self.tries.first_steps(value, steps, room)?;
        let before = self.found.points.remove(&value);
        if seen.outcome == Outcome::Fits && before.is_some() {
            // With ample room, it had taken more than the card has.
            self.trusts_ample_room = false;
            self.peaks.clear();
            self.found.points.retain(|_, point| point.evidence != Evidence::AmpleRoom);
        }
        seen.peak = seen.peak.or(before.and_then(|point| point.seen.peak));
        let evidence = if room == Room::Ample { Evidence::AmpleRoom } else { Evidence::LeastRoom };
        let is_undecided = seen.outcome == Outcome::Unknown;
        self.add(value, seen, evidence);
        if is_undecided {
            self.found.points.remove(&value);
        }
        Ok(())
    }

    /// Tells a value that does not fit from one that the estimates decide.
    fn try_in_the_most_room(&mut self, value: u64) -> Result<()> {
        let point = self.found.points.get_mut(&value).expect("it has been tried");
        let may_be_close = point.may_be_close();
        point.evidence = Evidence::BothRooms;
        if let Some(steps) = point.seen.ran_out_after.filter(|_| may_be_close) {
            let steps = self.steps.unwrap_or(0).max(steps + 1);
            let seen = self.tries.first_steps(value, steps, Room::Most)?;
            if seen.outcome == Outcome::Fits {
                point.seen = Seen { outcome: Outcome::TooClose, ..seen };
            }
        }
        Ok(())
    }

    fn confirm(&mut self, value: u64) -> Result<()> {
        let seen = self.tries.whole(value)?;
        let steps = match (&seen.outcome, seen.ran_out_after) {
            (Outcome::Fits | Outcome::Fails { .. }, _) => self.steps,
            // A longer batch or an evaluation has come later, so the short tries must go that far.
            (_, Some(done)) => self.steps.map(|steps| steps.max(done + 1)),
            // It leaks, or something is in doubt.
            (_, None) => None,
        };
        if seen.outcome == Outcome::Unknown && seen.was_cut_short {
            self.found.end = End::CutShort;
        } else if steps != self.steps {
            (self.steps, self.predictions) = (steps, 0);
            // Of the shorter tries, only a failure to fit still holds.
            self.peaks.clear();
            self.found.points.retain(|_, point| {
                let is_whole = point.evidence == Evidence::WholeJob;
                point.seen.peak.take_if(|_| !is_whole);
                is_whole || point.seen.outcome != Outcome::Fits
            });
        }
        self.add(value, seen, Evidence::WholeJob);
        Ok(())
    }

    fn add(&mut self, value: u64, seen: Seen, evidence: Evidence) {
        if let Some(peak) = seen.peak {
            self.peaks.insert(value, peak.allocated);
            if evidence == Evidence::AmpleRoom {
                self.share_in_use = peak.allocated as f64 / peak.reserved.max(1) as f64;
            }
        }
        if seen.outcome == Outcome::Fits || self.room.is_none() {
            self.room = seen.budget.as_ref().map(|budget| budget.room().least);
        }
        self.found.points.insert(value, Point { seen, evidence });
    }
}
