//! Chooses the ranks of a simulated job that are run: only those that can differ.

use super::records::Process;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// Each is a process with a PyTorch of its own. As in `python/leaklings/ranks/collectives.py`.
const MOST_RANKS: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Choice {
    /// The one that the user has asked about.
    asked: Option<usize>,
    /// Those that a run has asked for, as a pipeline's stages do for one another.
    partners: BTreeSet<usize>,
}

impl Choice {
    pub fn new(asked: Option<usize>) -> Self {
        Self { asked, partners: BTreeSet::new() }
    }

    /// The first often logs and saves, so another stands for the rest. A partner can do that too.
    pub fn ranks(&self) -> Vec<usize> {
        let mut ranks = self.partners.clone();
        ranks.extend([0].into_iter().chain(self.asked));
        if !self.partners.contains(&0) {
            ranks.insert(1);
        }
        Vec::from_iter(ranks)
    }

    /// Adds the ranks that a run has missed, and returns whether there were any.
    pub fn widen(&mut self, processes: &[Process]) -> Result<bool> {
        let mut ranks = processes.iter().filter_map(Process::rank);
        // The lowest rank's alone: the next may only be its twin in another pipeline.
        let Some(rank) = ranks.find(|rank| !rank.wanted.is_empty()) else { return Ok(false) };
        self.partners.extend(&rank.wanted);
        ensure!(
            self.ranks().len() <= MOST_RANKS,
            "more than {MOST_RANKS} of the job's ranks send to one another, and each would have to run. Ask about it with fewer stages."
        );
        Ok(true)
    }
}
