//! The search, on made-up jobs whose answers can be counted out.

use super::*;
use crate::why::Estimate;

const ROOM: u64 = 1_000_000;

/// Its peak goes by the value and the step. A share of its room is lost between its blocks.
struct MadeUp<Peaks> {
    peak: Peaks,
    lost_percent: u64,
    crashes: fn(u64) -> bool,
    tries: usize,
}

impl<Peaks: Fn(u64, usize) -> u64> MadeUp<Peaks> {
    fn new(peak: Peaks) -> Self {
        Self { peak, lost_percent: 3, crashes: |_| false, tries: 0 }
    }

    fn runs_out_at(&self, value: u64, steps: usize) -> Option<usize> {
        (1..=steps).find(|&step| (self.peak)(value, step) * (100 + self.lost_percent) / 100 > ROOM)
    }

    fn search(&mut self, range: &str) -> Search {
        search(&range.parse().unwrap(), self).unwrap()
    }
}

impl<Peaks: Fn(u64, usize) -> u64> Tries for MadeUp<Peaks> {
    fn first_steps(&mut self, value: u64, steps: usize, room: Room) -> Result<Seen> {
        self.tries += 1;
        let none = Estimate::exactly(0);
        let capacity = Estimate::exactly(ROOM);
        let budget =
            Budget { card: None, capacity, context: none, nccl: none, guests: none, error: 0 };
        let allocated = (1..=steps).map(|step| (self.peak)(value, step)).max().unwrap();
        let ran_out_at = self.runs_out_at(value, steps).filter(|_| room != Room::Ample);
        let mut seen = Seen {
            outcome: if ran_out_at.is_some() { Outcome::DoesNotFit } else { Outcome::Fits },
            peak: ran_out_at.is_none().then_some(Peak { allocated, reserved: allocated * 3 / 2 }),
            budget: Some(budget),
            ran_out_after: ran_out_at.map(|step| step - 1),
            was_cut_short: false,
            diagnosis: None,
        };
        if (self.crashes)(value) {
            let outcome = Outcome::Fails { message: String::new(), places: Vec::new() };
            return Ok(Seen { outcome, peak: None, ..seen });
        } else if room == Room::Ample {
            seen.outcome = seen.with_ample_room();
        }
        Ok(seen)
    }

    fn whole(&mut self, value: u64) -> Result<Seen> {
        self.first_steps(value, 50, Room::Least)
    }

    fn is_interrupted(&self) -> bool {
        assert!(self.tries < 80, "the search does not end");
        false
    }
}

#[test]
fn it_finds_what_counting_finds_in_few_tries() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut all_tries = 0;
    for _ in 0..500 {
        let (floor, weights) = (random.u64(..1_050_000), random.u64(..800_000));
        let (linear, square) = (random.u64(1..20_000), random.u64(..60).saturating_sub(30));
        let (late_step, late_percent) = (random.usize(1..=50), random.u64(..200).max(100));
        let mut job = MadeUp::new(move |value, step| {
            let percent = if step == late_step { late_percent } else { 100 };
            floor.max(weights + (linear * value + square * value * value) * percent / 100)
        });
        job.lost_percent = random.u64(..8);
        let counted = (1..=512).rev().find(|&value| job.runs_out_at(value, 50).is_none());
        let found = job.search("batch=1..512");
        assert_eq!((found.largest(), found.end), (counted, End::Complete));
        assert!(found.exceptions().is_empty() && found.a_fall().is_none());
        all_tries += job.tries;
    }
    assert!(all_tries / 500 < 16, "{all_tries}");
}

#[test]
fn it_keeps_to_multiples() {
    let found = MadeUp::new(|value, _| value * 300).search("length=256..8200:256");
    assert_eq!((found.largest(), found.first_too_large()), (Some(3072), Some(3328)));
    assert!(found.points.keys().all(|value| value % 256 == 0));
}

#[test]
fn it_follows_values_that_fit_again() {
    let in_pieces = |value| if value >= 300 { value * 1_000 } else { value * 10_000 };
    let found = MadeUp::new(|value, _| in_pieces(value)).search("batch=1..512");
    assert_eq!(found.largest(), Some(512));
    assert!(found.exceptions().contains(&98));

    let odd_ones_cost_more = |value: u64| value * 10_000 + value % 2 * 200_000;
    let found = MadeUp::new(|value, _| odd_ones_cost_more(value)).search("batch=1..512");
    assert_eq!(found.largest(), Some(96));
    assert!(found.exceptions().contains(&95));
}

#[test]
fn it_goes_round_a_crash_and_gives_up_on_many() {
    let with_crashes = |crashes| {
        MadeUp { crashes, ..MadeUp::new(|value, _| value * 10_000) }.search("batch=1..512")
    };
    assert_eq!(with_crashes(|value| value == 1).largest(), Some(97));
    assert_eq!(with_crashes(|value| value == 97).largest(), Some(96));
    assert_eq!(with_crashes(|value| value == 98).first_too_large(), Some(99));
    let found = with_crashes(|value| value > 40);
    assert_eq!((found.largest(), found.end), (None, End::TooManyFailures));
}

#[test]
fn a_range_is_read_as_people_type_it() {
    let range = Range { name: "B".to_owned(), low: 1, high: 1024, step: 1 };
    for text in ["B=1..1024", "{B}=1..1024", " B = 1 .. 1_024 ", "B=1..=1024", "B=1..1024:1"] {
        assert_eq!(text.parse(), Ok(range.clone()), "{text}");
    }
    for text in
        ["B", "B=8", "=1..8", "B=1..1k", "B=-1..8", "B=1.5..8", "B=1...8", "B=1..8:0", "B=8..1"]
    {
        assert!(text.parse::<Range>().is_err(), "{text}");
    }
}
