//! What a seed picks: a case, its sizes, its faults and its harmless changes.

use crate::course::case::{Case, Change};
use crate::course::{Language, Source};
use anyhow::Result;

/// Random numbers that are the same on every machine and in every release.
pub struct Dice {
    seed: String,
    thrown: u64,
}

impl Dice {
    pub fn new(seed: &str) -> Self {
        Self { seed: seed.to_owned(), thrown: 0 }
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.thrown += 1;
        let digest = files::digest([self.seed.as_bytes(), &self.thrown.to_le_bytes()]);
        u64::from_str_radix(&digest[..16], 16).expect("a digest is hexadecimal") % limit
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.index(last + 1));
        }
    }

    fn index(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }
}

pub struct Plan<'a> {
    pub case: &'a Case,
    /// For each size, an index into its range.
    pub sizes: Vec<u64>,
    pub changes: Vec<&'a Change>,
    pub faults: Vec<&'a Change>,
}

impl<'a> Plan<'a> {
    pub fn pick(cases: &'a [Case], faults: usize, dice: &mut Dice) -> Self {
        let case = &cases[dice.index(cases.len())];
        let healthy = Self::with_faults(case, Vec::new(), dice);
        let mut rest = Vec::from_iter(&case.faults);
        let faults = (0..faults).map(|_| rest.remove(dice.index(rest.len()))).collect();
        Self { faults, ..healthy }
    }

    pub fn with_faults(case: &'a Case, faults: Vec<&'a Change>, dice: &mut Dice) -> Self {
        let sizes = case.sizes.values().map(|range| dice.below(range.count())).collect();
        let changes = case.changes.iter().filter(|_| dice.below(2) == 1).collect();
        Self { case, sizes, changes, faults }
    }

    pub fn solution(&self, language: &'static Language) -> Result<Source> {
        self.case.changed(&self.case.program(language, &self.sizes)?, &self.changes)
    }

    /// An error if its faults edit the same lines.
    pub fn starter(&self, language: &'static Language) -> Result<Source> {
        self.case.changed(&self.solution(language)?, &self.faults)
    }

    pub fn label(&self) -> String {
        let names = Vec::from_iter(self.faults.iter().map(|fault| fault.name.as_str()));
        format!("{}: {}", self.case.name, names.join(", "))
    }
}
