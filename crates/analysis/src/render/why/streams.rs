//! Reserved memory that is spread over the caches of many CUDA streams.

use super::Page;
use super::paths::Quoter;
use crate::render::{Line, Tone, count};
use record::cell::file_and_line;
use record::{Place, Stream, format_bytes};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Nothing unless the streams are why so much is reserved.
pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    if !page.explanation.is_spread_over_streams() {
        return Vec::new();
    }
    let streams = &page.explanation.on_device().streams;
    let mut by_line = BTreeMap::<(bool, Option<&Place>), Vec<&Stream>>::new();
    for stream in streams {
        by_line.entry((stream.is_default, stream.made_at.as_ref())).or_default().push(stream);
    }
    let cached = |group: &[&Stream]| group.iter().map(|stream| stream.cached).sum::<u64>();
    let mut groups = Vec::from_iter(by_line.into_values());
    groups.sort_by_key(|group| Reverse(cached(group)));

    let text = format!(
        "The segments belong to {} streams, and a stream reuses only what it has cached itself. Make a stream once, and use it again.",
        streams.len()
    );
    let mut lines = Tone::Bad.wrapped("", &text, page.width);
    let mut quoter = Quoter::new(page);
    for group in groups.iter().take(page.most_holders) {
        lines.extend(page.row(Tone::Plain, cached(group), &describe(group)));
        lines.extend(quoter.lines(group[0].made_at.clone()));
    }
    lines
}

/// `cached by 32 streams made at train.py:11, 196 MiB each`
fn describe(group: &[&Stream]) -> String {
    if group[0].is_default {
        return "cached by the default stream".to_owned();
    }
    let mut text = format!("cached by {}", count(group.len(), "stream"));
    if let Some(place) = &group[0].made_at {
        text += &format!(" made at {}", file_and_line(&place.file, place.line));
    }
    let amounts = || group.iter().map(|stream| stream.cached);
    let [least, most] = [amounts().min(), amounts().max()].map(|it| format_bytes(it.unwrap_or(0)));
    match group.len() {
        1 => text,
        _ if least == most => format!("{text}, {most} each"),
        _ => format!("{text}, {least} to {most} each"),
    }
}
