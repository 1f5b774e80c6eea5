//! The last minutes of flight, to learn from again.

use kindling::{Generator, Tensor};
use std::collections::VecDeque;

const CAPACITY: usize = 8;

/// One minute of the whole fleet.
pub struct Transition {
    pub before: Tensor,
    pub burn: Tensor,
    pub reward: Tensor,
    pub after: Tensor,
}

pub struct Replay {
    minutes: VecDeque<Transition>,
    rng: Generator,
}

impl Replay {
    pub fn new(rng: Generator) -> Self {
        Self { minutes: VecDeque::new(), rng }
    }

    pub fn push(&mut self, minute: Transition) {
        self.minutes.push_front(minute);
        self.minutes.truncate(CAPACITY);
    }

    pub fn sample(&self) -> &Transition {
        &self.minutes[self.rng.below(self.minutes.len().min(CAPACITY))]
    }
}
