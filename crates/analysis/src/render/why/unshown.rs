//! The holders that have no rows of their own, but are too telling to be summed up with the rest.

use super::Page;
use crate::why::Holder;
use record::Moment;
use std::cmp::Reverse;

/// Of those that are not shown: the largest of all, any other with a quarter of the memory or an
/// eighth of a peak, and the largest temporaries of an op that has run out.
pub(super) fn worth_a_line<'a>(page: &Page<'a>, shown: &[&Holder]) -> Vec<&'a Holder> {
    let holders = &page.explanation.holders;
    let all: u64 = holders.iter().map(|holder| holder.bytes).sum();
    let largest = holders.iter().map(|holder| holder.bytes).max().unwrap_or(0);
    let is_shown = |holder: &Holder| shown.iter().any(|it| std::ptr::eq(*it, holder));
    let mut rest = Vec::from_iter(holders.iter().filter(|it| it.bytes > 0 && !is_shown(it)));
    rest.sort_by_key(|holder| Reverse(holder.bytes));

    // Of many equals, none is the largest.
    let is_the_largest = |it: &Holder| {
        it.bytes == largest && holders.iter().filter(|it| it.bytes == largest).count() == 1
    };
    let has_run_out = page.explanation.moment == Moment::OutOfMemory;
    let temporaries =
        rest.iter().copied().find(|it| has_run_out && it.is_temporary() && it.bytes >= all / 100);
    let is_a_peak = !matches!(page.explanation.moment, Moment::AfterStep { .. } | Moment::End);
    let telling = if is_a_peak { all / 8 } else { all / 4 };
    rest.retain(|&holder| {
        is_the_largest(holder)
            || holder.bytes >= telling
            || temporaries.is_some_and(|it| std::ptr::eq(it, holder))
    });
    rest
}

/// Why a holder is not among the suspects, where that is not plain.
pub(super) fn remark(holder: &Holder) -> &'static str {
    if holder.gain.is_some() && !holder.suspect { " (not growing)" } else { "" }
}
