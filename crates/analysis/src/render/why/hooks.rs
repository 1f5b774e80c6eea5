//! Hooks that pile up, by the line that registered them.

use super::{MARGIN, Page, place};
use crate::render::{Line, Tone};
use std::cmp::Reverse;

pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let mut callbacks = Vec::from_iter(&page.explanation.capture.callbacks);
    callbacks.retain(|(_, alive)| *alive > 1);
    callbacks.sort_by_key(|(_, alive)| Reverse(*alive));

    let mut lines = Vec::new();
    for (origin, alive) in callbacks.iter().take(page.most_holders) {
        let text = format!("are still registered, from {}", place(origin));
        lines.extend(Tone::Plain.wrapped(&format!("{alive:>0$}  ", MARGIN - 2), &text, page.width));
        lines.extend(page.quote_op(origin, ""));
    }
    let advice = "A hook runs at every call until it is removed, even if it holds nothing. Dropping its handle does not remove it.";
    lines.extend(Tone::Bad.wrapped("", advice, page.width));
    lines
}
