//! The search for the largest value of a job's argument that fits a card.
//!
//! A job's first steps are cheap, so they find a candidate. The whole job then has to confirm it.

mod predict;
mod range;
mod search;
#[cfg(test)]
mod tests;

pub use range::Range;
pub use search::search;

use crate::why::{Budget, Diagnosis, Peak};
use anyhow::Result;
use record::Place;
use std::collections::BTreeMap;

/// What runs the job.
pub trait Tries {
    fn first_steps(&mut self, value: u64, steps: usize, room: Room) -> Result<Seen>;
    /// As `why` runs and judges it.
    fn whole(&mut self, value: u64) -> Result<Seen>;
    fn is_interrupted(&self) -> bool;
}

/// What PyTorch's allocator may have. Part of a card goes to things whose sizes are estimates.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Least,
    Most,
    /// More than any card, so that a value that is too large has a peak too.
    Ample,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Fits,
    DoesNotFit,
    /// The estimates decide.
    TooClose,
    Unknown,
    /// And not for want of memory.
    Fails {
        message: String,
        places: Vec<Place>,
    },
}

impl Outcome {
    pub fn words(&self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::DoesNotFit => "does not fit",
            Self::TooClose => "too close to call",
            Self::Unknown => "unknown",
            Self::Fails { .. } => "fails",
        }
    }
}

/// What one try has shown.
pub struct Seen {
    pub outcome: Outcome,
    /// `None` unless it got through.
    pub peak: Option<Peak>,
    pub budget: Option<Budget>,
    /// The steps that it made before it ran out, in any room.
    pub ran_out_after: Option<usize>,
    /// By the clock, the user or the machine.
    pub was_cut_short: bool,
    /// Of a whole run.
    pub diagnosis: Option<Box<Diagnosis>>,
}

impl Seen {
    /// What a run with ample room says of the card. Between its two peaks only a run on the card can
    /// tell, since an allocator that is short of memory gives its cache back.
    pub fn with_ample_room(&self) -> Outcome {
        match self.peak.zip(self.budget.as_ref().map(Budget::room)) {
            Some((peak, room)) if peak.reserved <= room.least => Outcome::Fits,
            Some((peak, room)) if peak.allocated > room.most => Outcome::DoesNotFit,
            _ => Outcome::Unknown,
        }
    }
}

pub struct Point {
    pub seen: Seen,
    pub evidence: Evidence,
}

impl Point {
    /// Whether it has run out only in the least room that it may have.
    pub fn may_be_close(&self) -> bool {
        let room = self.seen.budget.as_ref().map(Budget::room);
        self.evidence == Evidence::LeastRoom && room.is_some_and(|room| room.most > room.least)
    }
}

/// How a point's outcome is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    AmpleRoom,
    LeastRoom,
    /// It ran out in the least room, and has been tried in the most.
    BothRooms,
    WholeJob,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// The largest value has been confirmed, or there is none.
    Complete,
    Interrupted,
    /// The whole job cannot be run in the time that it has.
    CutShort,
    TooManyFailures,
}

pub struct Search {
    pub range: Range,
    /// By their values.
    pub points: BTreeMap<u64, Point>,
    pub end: End,
}

impl Search {
    /// Of those that have fitted, even if only for their first steps.
    pub fn highest_that_fits(&self) -> Option<u64> {
        self.with(|outcome| *outcome == Outcome::Fits).next_back()
    }

    pub fn largest(&self) -> Option<u64> {
        self.highest_that_fits().filter(|_| self.end == End::Complete)
    }

    /// The first above those that fit, of the values with which the job has run.
    pub fn first_too_large(&self) -> Option<u64> {
        let fits = self.highest_that_fits();
        self.not_fitting().find(|&value| fits.is_none_or(|fits| value > fits))
    }

    pub fn not_fitting(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.with(|it| matches!(it, Outcome::DoesNotFit | Outcome::TooClose | Outcome::Unknown))
    }

    pub fn failures(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.with(|outcome| matches!(outcome, Outcome::Fails { .. }))
    }

    /// Those that do not fit, though a larger value does.
    pub fn exceptions(&self) -> Vec<u64> {
        let fits = self.highest_that_fits();
        self.not_fitting().filter(|&value| Some(value) < fits).collect()
    }

    /// Two values of which the larger has taken notably less memory, in runs of the same length.
    pub fn a_fall(&self) -> Option<[(u64, u64); 2]> {
        let short = self.points.iter().filter(|(_, point)| point.evidence != Evidence::WholeJob);
        let peaks = short.filter_map(|(&value, it)| Some((value, it.seen.peak?.allocated)));
        let peaks = Vec::from_iter(peaks);
        let mut pairs = peaks.windows(2).map(|pair| [pair[0], pair[1]]);
        pairs.find(|[(_, first), (_, second)]| *second < first - first / 50)
    }

    /// That of the largest value that fits, or else of any.
    pub fn budget(&self) -> Option<&Budget> {
        let best = self.highest_that_fits().map(|value| &self.points[&value]);
        best.into_iter().chain(self.points.values()).find_map(|point| point.seen.budget.as_ref())
    }

    fn with(&self, test: fn(&Outcome) -> bool) -> impl DoubleEndedIterator<Item = u64> {
        self.points.iter().filter(move |(_, it)| test(&it.seen.outcome)).map(|(&value, _)| value)
    }
}
