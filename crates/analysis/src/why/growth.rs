//! Which holders have been growing, and by how much.

use super::Holder;
use crate::findings::{Counter, Measure};
use record::Curve;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What all the holders of one name keep.
#[derive(Clone, Copy, Default)]
struct Total {
    bytes: u64,
    nodes: u64,
    handles: usize,
    blocks: usize,
}

/// In Rust by where they were made: where they were kept is known only for the last moment.
fn name(holder: &Holder) -> String {
    match &holder.variable {
        Some(variable) => variable.path.clone(),
        None => format!("{:?} {:?}", holder.origin, holder.callers),
    }
}

fn totals(holders: &[Holder]) -> BTreeMap<String, Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for holder in holders {
        let total = totals.entry(name(holder)).or_default();
        total.bytes += holder.bytes;
        total.nodes += holder.nodes;
        total.handles += holder.handles;
        total.blocks += holder.parts.iter().map(|part| part.blocks).sum::<usize>();
    }
    totals
}

/// What one name has gained from the first capture to the last.
struct Gain {
    /// In the counter that the finding is about.
    amount: u64,
    /// Whether it has more blocks or nodes, and not merely larger blocks.
    piles_up: bool,
}

/// What the curve says of the steps between the first capture and the last.
struct Course {
    /// The counter's gain, at the rate that was found.
    gain: f64,
    /// The most that memory fell from one step to the next.
    largest_fall: u64,
}

impl Course {
    /// `None` if the finding has no steady rate.
    fn of(curve: &Curve, measure: Measure, steps: usize) -> Option<Self> {
        if measure.climb.is_some() || measure.counter == Counter::Hooks {
            return None;
        }
        let levels = Counter::Requested.levels(curve, measure.device);
        let falls = levels.windows(2).map(|pair| pair[0].saturating_sub(pair[1]));
        Some(Self { gain: measure.figure * steps as f64, largest_fall: falls.max().unwrap_or(0) })
    }
}

/// Marks the holders that have grown as the suspects, and puts them first, in the order of their gains.
///
/// `earlier` has the holders after some earlier steps, the first of them `steps` ago.
pub fn suspect_the_growing(
    holders: &mut [Holder],
    earlier: &[Vec<Holder>],
    steps: usize,
    measure: Option<Measure>,
    curve: &Curve,
) {
    let counts_nodes = measure.is_some_and(|it| it.counter == Counter::Nodes);
    mark_the_old_parts(holders, &earlier[0]);
    let earlier = Vec::from_iter(earlier.iter().map(|holders| totals(holders)));
    let now = totals(holders);
    let at_first = |name: &String| earlier[0].get(name).copied().unwrap_or_default();

    let mut gains = BTreeMap::new();
    for (name, &last) in &now {
        let past = earlier.iter().map(|totals| totals.get(name).copied().unwrap_or_default());
        let series = Vec::from_iter(past.chain([last]));
        let rise = |of: fn(&Total) -> u64| match series.iter().map(of).is_sorted() {
            true => of(&last) - of(&series[0]),
            false => 0,
        };
        let [bytes, nodes] = [rise(|it| it.bytes), rise(|it| it.nodes)];
        if bytes > 0 || nodes > 0 {
            let piles_up = nodes > 0 || last.blocks > series[0].blocks;
            gains.insert(name, Gain { amount: if counts_nodes { nodes } else { bytes }, piles_up });
        }
    }
    if let Some(course) = measure.and_then(|measure| Course::of(curve, measure, steps)) {
        drop_bystanders(&mut gains, &course);
    }

    for holder in holders.iter_mut() {
        let name = name(holder);
        let (first, last) = (at_first(&name), now[&name]);
        holder.suspect = gains.contains_key(&name);
        holder.gains_handles = last.handles > first.handles;
        let gain = last.bytes.saturating_sub(first.bytes).min(holder.bytes);
        holder.gain = Some(if holder.suspect { gain } else { 0 });
    }
    holders.sort_by_key(|holder| {
        let nodes = if counts_nodes && holder.suspect { holder.nodes } else { 0 };
        Reverse((holder.suspect, nodes, holder.gain))
    });
}

/// A model that gains adapters has most of its bytes from a line that is not to blame.
fn mark_the_old_parts(holders: &mut [Holder], at_first: &[Holder]) {
    let mut bytes = BTreeMap::<_, u64>::new();
    for holder in at_first {
        for part in &holder.parts {
            *bytes.entry((name(holder), part.how.clone())).or_default() += part.bytes;
        }
    }
    for holder in holders {
        let name = name(holder);
        for part in &mut holder.parts {
            part.is_old = bytes.get(&(name.clone(), part.how.clone())) >= Some(&part.bytes);
        }
    }
}

/// A variable may just have a larger batch in the later capture. It shows by a gain that the curve
/// does not have, that is not needed to explain the curve's, or that is within the curve's ups and downs.
fn drop_bystanders(gains: &mut BTreeMap<&String, Gain>, course: &Course) {
    let is_in_the_curve = |gain: &Gain| gain.amount as f64 <= 3.0 * course.gain;
    let piles_up = |gain: &Gain| is_in_the_curve(gain) && gain.piles_up;
    let may_be_growth =
        |gain: &Gain| gain.piles_up || (is_in_the_curve(gain) && gain.amount > course.largest_fall);
    let piled: u64 = gains.values().filter(|gain| piles_up(gain)).map(|gain| gain.amount).sum();
    if piled as f64 >= 0.9 * course.gain {
        gains.retain(|_, gain| piles_up(gain));
    } else if gains.values().any(may_be_growth) {
        gains.retain(|_, gain| may_be_growth(gain));
    } else if gains.values().any(is_in_the_curve) {
        gains.retain(|_, gain| is_in_the_curve(gain));
    }
}
