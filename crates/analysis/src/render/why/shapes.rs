//! The shapes and dtypes of a row's tensors.

use super::{MARGIN, Page};
use crate::render::{Line, Tone, count};
use crate::why::{Explanation, Holder, Part, Tensors};

/// `float32 [8, 512]`, the shape with the most bytes, and beside it that of the same row in a usual step.
pub(super) fn lines(page: &Page<'_>, holder: &Holder, part: &Part) -> Vec<Line> {
    let Some((most, rest)) = part.shapes.split_first() else { return Vec::new() };
    let mut text = most.shape.to_string();
    if most.blocks < part.blocks {
        text = format!("{} of {text}", most.blocks);
    }
    if !rest.is_empty() {
        text += &format!(", and {}", count(rest.len(), "more shape"));
    }
    if let Some(usual) = in_a_usual_step(page.explanation, holder, part) {
        text += &format!("; in a usual step, {:?}", usual.shape.sizes);
    }
    Tone::Faint.wrapped(&" ".repeat(MARGIN), &text, page.width)
}

/// The largest tensors of the same row in a usual step, if they are much smaller.
pub(super) fn in_a_usual_step<'a>(
    explanation: &'a Explanation,
    holder: &Holder,
    part: &Part,
) -> Option<&'a Tensors> {
    let path = |holder: &Holder| holder.variable.as_ref().map(|it| it.path.clone());
    let holders = explanation.usual.as_ref()?.holders.iter();
    let mut parts = holders.filter(|it| path(it) == path(holder)).flat_map(|it| &it.parts);
    let usual = parts.find(|it| it.how == part.how)?.shapes.first()?;
    let each = |it: &Tensors| it.bytes / it.blocks as u64;
    (2 * each(usual) < each(part.shapes.first()?)).then_some(usual)
}
