//! Whether two runs trained their parameters alike, however those were shared among optimizers.

use super::training::{Done, distance, wrong};
use crate::course::Tolerance;
use analysis::findings::Finding;
use record::Fingerprint;

/// At the twentieth update, rounding has moved a run by at most 0.00015, and a shortcut by 0.036.
const EARLY: f64 = 0.005;
/// By the two hundredth, rounding alone can reach 0.018.
pub const LAST: f64 = 0.05;

fn updates(fingerprints: &[Fingerprint]) -> Vec<usize> {
    let mut counts: Vec<_> = fingerprints.iter().map(|fingerprint| fingerprint.updates).collect();
    counts.sort_unstable();
    counts
}

/// What is compared: the run's fingerprints and the expected ones, each merged by their updates.
fn comparable(own: Done<'_>, due: Done<'_>, stated: Tolerance) -> [Vec<Fingerprint>; 2] {
    let own_optimizers = &own.training.optimizers;
    let due_optimizers = &due.training.optimizers;
    if updates(own_optimizers) == updates(due_optimizers) {
        return unmatched(own_optimizers, due_optimizers, stated).map(Fingerprint::merge);
    }
    match own.work.zip(due.work) {
        Some((own, due)) => [own.parameters.clone(), due.parameters.clone()],
        None => [own_optimizers, due_optimizers].map(Fingerprint::merge),
    }
}

/// Leaves out the optimizers that agree, in any order, so that a large one cannot hide a small one.
fn unmatched<'a>(
    own: &'a [Fingerprint],
    due: &'a [Fingerprint],
    stated: Tolerance,
) -> [Vec<&'a Fingerprint>; 2] {
    let mut own_left = Vec::from_iter(own);
    let mut due_left = Vec::new();
    for due in due {
        let agrees = |own: &&Fingerprint| {
            own.updates == due.updates && first_gap(own, due, stated).is_none()
        };
        match own_left.iter().position(agrees) {
            Some(index) => drop(own_left.remove(index)),
            None => due_left.push(due),
        }
    }
    [own_left, due_left]
}

/// Updates that are missing or added.
pub fn missing_updates(own: Done<'_>, due: Done<'_>, stated: Tolerance) -> Option<Finding> {
    let [made, expected] = comparable(own, due, stated).map(|merged| updates(&merged));
    let describe = |counts: &[usize]| match counts {
        [] => "no updates".to_owned(),
        [only] => format!("{only} updates"),
        _ => {
            let counts = Vec::from_iter(counts.iter().map(usize::to_string));
            format!("{} updates of different parameters", counts.join(" and "))
        }
    };
    (made != expected).then(|| {
        wrong(format!("The run makes {}, and must make {}.", describe(&made), describe(&expected)))
    })
}

/// For runs that make the same updates.
pub fn difference(own: Done<'_>, due: Done<'_>, stated: Tolerance) -> Option<Finding> {
    let [own, due] = comparable(own, due, stated);
    own.iter().zip(&due).find_map(|(own, due)| {
        let (what, gap, limit) = first_gap(own, due, stated)?;
        let gap =
            if gap < 100.0 { format!("{:.1}%", gap * 100.0) } else { "far too much".to_owned() };
        let mut message = format!(
            "The training has changed: {what} is off by {gap}; the limit is {}%.",
            (limit * 100.0) as f32
        );
        let ratio = own.first_gradient_norm / due.first_gradient_norm;
        if (1.5..100.0).contains(&ratio) {
            message += &format!(" The first gradient is {ratio:.1} times as large as before.");
        }
        Some(wrong(message))
    })
}

/// The first thing that is too far off: what it is, how far off it is, and how far off it may be.
fn first_gap(
    own: &Fingerprint,
    due: &Fingerprint,
    stated: Tolerance,
) -> Option<(&'static str, f64, f64)> {
    let early = stated.training.unwrap_or(EARLY);
    let gradient = distance(&[own.first_gradient_norm], &[due.first_gradient_norm]);
    let gaps = [
        ("the first gradient", gradient, early),
        ("the parameters' change", distance(&own.early, &due.early), early),
        ("the parameters' final change", distance(&own.last, &due.last), LAST.max(early)),
    ];
    gaps.into_iter().find(|(_, gap, limit)| gap > limit)
}
