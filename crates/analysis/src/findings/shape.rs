//! Two ways to read a rise from a curve. Both leave out the sample before the first step, since
//! gradients and optimizer state come after it.

use super::Counter;
use record::Curve;

/// The lowest sample in each third of a curve. The lowest, so that a passing bump is no growth.
pub struct Thirds {
    lows: [u64; 3],
    /// From the start of the first third to the start of the last.
    pub steps: usize,
}

impl Thirds {
    pub fn of(counter: Counter, curve: &Curve, device: usize) -> Self {
        let levels = counter.levels(curve, device);
        Self::of_levels(levels.get(1..).unwrap_or_default())
    }

    /// `levels` are those after each step.
    pub fn of_levels(levels: &[u64]) -> Self {
        if levels.len() < 3 {
            return Self { lows: [0; 3], steps: 1 };
        }
        let start = |third: usize| levels.len() * third / 3;
        let lowest =
            |third| levels[start(third)..start(third + 1)].iter().copied().min().unwrap_or(0);
        Self { lows: [0, 1, 2].map(lowest), steps: start(2) }
    }

    pub fn rises_twice(&self) -> bool {
        self.lows[0] < self.lows[1] && self.lows[1] < self.lows[2]
    }

    pub fn rise(&self) -> f64 {
        self.lows[2].saturating_sub(self.lows[0]) as f64
    }

    /// From the second third to the last, which leaves out a warm-up.
    pub fn late_rise(&self) -> f64 {
        self.lows[2].saturating_sub(self.lows[1]) as f64
    }

    pub fn per_step(&self) -> f64 {
        self.rise() / self.steps as f64
    }
}

/// A stretch of steps in which a counter rises and never falls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Climb {
    /// The step before the first rise, and that of the last.
    pub bottom: usize,
    pub top: usize,
    pub gain: u64,
    pub ends_in_a_fall: bool,
}

impl Climb {
    pub fn all(counter: Counter, curve: &Curve, device: usize) -> Vec<Self> {
        let levels = counter.levels(curve, device);
        let mut climbs: Vec<Self> = Vec::new();
        for step in 2..levels.len() {
            let before = levels[step - 1];
            let after = levels[step];
            match climbs.last_mut().filter(|climb| !climb.ends_in_a_fall) {
                _ if after == before => {}
                Some(climb) if after < before => climb.ends_in_a_fall = true,
                Some(climb) => {
                    climb.top = step;
                    climb.gain += after - before;
                }
                None if after < before => {}
                None => {
                    let gain = after - before;
                    climbs.push(Self { bottom: step - 1, top: step, gain, ends_in_a_fall: false });
                }
            }
        }
        climbs
    }

    /// All the rises between samples, added up.
    pub fn total(counter: Counter, curve: &Curve, device: usize) -> f64 {
        Self::all(counter, curve, device).iter().map(|climb| climb.gain as f64).sum()
    }
}
