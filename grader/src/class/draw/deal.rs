//! Shares the cases and their faults out among an exam's papers, as evenly as they go.

use super::plan::Dice;
use crate::course::case::{Case, Change};

/// What one paper is to be drawn from.
pub struct Hand<'a> {
    pub case: &'a Case,
    /// Its two faults, and then the pairs that stand in if those prove unfit.
    pub pairs: Vec<[&'a Change; 2]>,
}

/// The hand of the paper with this place in the exam. It does not depend on the papers after it, so
/// students can be added.
pub fn deal<'a>(cases: &'a [Case], secret: &str, place: usize) -> Hand<'a> {
    let mut in_turn = Vec::from_iter(cases);
    Dice::new(secret).shuffle(&mut in_turn);
    let case = in_turn[place % cases.len()];
    let faults = |pair: &[usize; 2]| pair.map(|index| &case.faults[index]);

    let count = case.faults.len();
    let smallest = vec![0; case.sizes.len()];
    let mut pairs = Vec::from_iter((0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])));
    pairs.retain(|pair| case.can_have(&smallest, &[], &faults(pair)));
    Dice::new(&format!("{secret} {}", case.name)).shuffle(&mut pairs);

    // Each paper of this case takes the pair whose faults have been dealt least so far.
    let mut dealt: Vec<[usize; 2]> = Vec::new();
    for _ in 0..place / cases.len() {
        dealt.extend(pairs.iter().min_by_key(|pair| wear(pair, &dealt)));
    }
    let first = pairs.iter().min_by_key(|pair| wear(pair, &dealt)).copied();
    // Among equals the next papers take the earliest, so the stand-ins begin with the latest.
    pairs.reverse();
    pairs.sort_by_key(|pair| (Some(*pair) != first, wear(pair, &dealt)));
    Hand { case, pairs: pairs.iter().map(faults).collect() }
}

/// How often its faults have been dealt, and how often together.
fn wear(pair: &[usize; 2], dealt: &[[usize; 2]]) -> (usize, usize) {
    let faults = dealt.iter().flatten().filter(|fault| pair.contains(fault)).count();
    (faults, dealt.iter().filter(|other| *other == pair).count())
}
