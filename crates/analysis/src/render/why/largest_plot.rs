//! Memory against the value, for `fit --vary`.

use super::largest::Largest;
use crate::largest::{Evidence, Outcome, Search};
use crate::render::{Line, Tone};
use record::format_bytes;

/// The bars, at their longest.
const BAR: usize = 34;

impl Largest<'_> {
    /// A bar for each value that was tried.
    pub(super) fn plot(&self) -> Vec<Line> {
        let Search { range, points, .. } = self.search;
        let Some(room) = self.search.budget().map(|it| it.room().least.max(1)) else {
            return Vec::new();
        };
        let peaks = points.values().filter_map(|point| point.seen.peak);
        let top = peaks.map(|peak| peak.allocated).fold(room, u64::max).min(2 * room);
        let cells = |bytes: u64| (bytes.min(top) as f64 / top as f64 * BAR as f64).ceil() as usize;
        let margin = range.high.to_string().len().max(range.name.chars().count());

        let mut lines =
            vec![Tone::Heading.line(format!("{:>margin$}  peak allocated", range.name))];
        for (&value, point) in points {
            let (seen, evidence) = (&point.seen, &point.evidence);
            let (mark, length) = match (seen.peak, &seen.outcome) {
                (Some(peak), _) => ('█', cells(peak.allocated)),
                (None, Outcome::Fails { .. }) => (' ', 0),
                (None, _) => ('░', cells(room)),
            };
            let mut bar =
                Vec::from_iter((0..BAR).map(|cell| if cell < length { mark } else { ' ' }));
            bar.insert(cells(room), '┊');
            let size = match seen.peak {
                Some(peak) => format_bytes(peak.allocated),
                None if length > 0 => "ran out".to_owned(),
                None => String::new(),
            };
            let (tone, words) = match &seen.outcome {
                _ if self.search.largest() == Some(value) => (Tone::Good, "fits: the largest"),
                Outcome::Fits if *evidence != Evidence::WholeJob => {
                    (Tone::Plain, "first steps fit")
                }
                Outcome::DoesNotFit if point.may_be_close() => (Tone::Plain, ""),
                outcome => (Tone::Plain, outcome.words()),
            };
            let row = format!("{value:>margin$}  {} {size:>9}  {words}", String::from_iter(bar));
            lines.push(tone.line(row.trim_end()));
        }
        let legend =
            format!("┊ {}, which PyTorch can count on in {}", format_bytes(room), self.card());
        [lines, self.text(Tone::Faint, &legend)].concat()
    }
}
