//! What a run has spent for its memory, in one sentence.

use crate::judge::Graded;
use crate::judge::costs::{self, Kind, Price};
use analysis::findings::Verdict;
use record::format_bytes;

/// Fewer bytes than this, or a smaller share, are not worth a clause.
const FEW_BYTES: u64 = 64 << 10;
const SMALL_SHARE: f64 = 0.05;

/// `None` for a run that did not finish, or whose references have no costs.
pub fn sentence(graded: &Graded) -> Option<String> {
    let prices = graded.prices();
    prices.first()?;
    let other = costs::compared_with(&graded.reference);
    // Wrong results fit nothing, whatever their curve.
    let fits = graded.findings.iter().all(|finding| finding.verdict == Verdict::TooCostly);
    let opening = if fits { "Fits, at" } else { "Runs at" };
    let clauses = Vec::from_iter(prices.iter().filter_map(|price| clause(price, other)));
    Some(match &clauses[..] {
        [] => format!("{opening} no more cost than {other}."),
        [only] => format!("{opening} {only}."),
        [most @ .., last] => format!("{opening} {} and {last}.", most.join(", ")),
    })
}

fn clause(price: &Price, other: &str) -> Option<String> {
    let extra = price.spent.saturating_sub(price.base);
    let is_much = extra as f64 > SMALL_SHARE * price.base as f64;
    match price.kind {
        Kind::Arithmetic if price.base > 0 => {
            Some(format!("{:.2} times the arithmetic of {other}", price.times()))
        }
        Kind::Products if price.base > 0 && is_much => {
            Some(format!("{:.2} times as many products", price.times()))
        }
        Kind::Traffic if is_much && extra >= FEW_BYTES => {
            Some(format!("{} more traffic", format_bytes(extra)))
        }
        Kind::HostPeak if is_much && extra >= FEW_BYTES => {
            Some(format!("{} more on the host", format_bytes(extra)))
        }
        _ => None,
    }
}
