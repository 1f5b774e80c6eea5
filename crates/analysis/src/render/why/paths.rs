//! The holders of a user's own job, root first: a row for each way from a variable to memory.

use super::holder::amount;
use super::{MARGIN, Page, beside, place, shapes, unshown};
use crate::findings::Counter;
use crate::render::{Line, Tone, count};
use crate::why::{Holder, How, Part};
use record::cell::file_and_line;
use record::script::{Reach, Role, Variable};
use record::{Moment, Origin, Place, format_bytes};

/// A holder or a part with less than this share of the largest is not worth its lines.
const SMALLEST_SHARE: u64 = 100;
/// A row with this share of all that is shown gets its shapes.
const LARGE_SHARE: u64 = 10;
const MOST_CALLERS: usize = 2;

/// Quotes each line of code once.
pub(super) struct Quoter<'a> {
    page: &'a Page<'a>,
    quoted: Vec<Place>,
}

impl<'a> Quoter<'a> {
    pub fn new(page: &'a Page<'a>) -> Self {
        Self { page, quoted: Vec::new() }
    }

    pub fn lines(&mut self, places: impl IntoIterator<Item = Place>) -> Vec<Line> {
        let mut lines = Vec::new();
        for place in places {
            if !place.file.is_empty() && !self.quoted.contains(&place) {
                lines.extend(quote(self.page.code, &place, MARGIN));
                self.quoted.push(place);
            }
        }
        lines
    }

    /// An op's line, and those that called it.
    pub fn stack(&mut self, origin: &Origin, callers: &[Place]) -> Vec<Line> {
        let own = Place { file: origin.file.clone(), line: origin.line };
        let mut lines = self.lines([own.clone()]);
        let has_code = (self.page.code)(&own.file, own.line).is_some();
        // A bare `main()` says nothing, and nor does a notebook's `%%time`.
        let is_bare = |code: String| {
            code.starts_with("%%")
                || code.strip_suffix("()").is_some_and(|name| !name.contains(['.', ' ', '(']))
        };
        let is_telling = |it: &&Place| !(self.page.code)(&it.file, it.line).is_some_and(is_bare);
        let callers = Vec::from_iter(callers.iter().filter(is_telling).take(MOST_CALLERS).cloned());
        if has_code {
            lines.extend(self.lines(callers));
        } else {
            let text = |it: Place| format!("called from {}", file_and_line(&it.file, it.line));
            lines.extend(callers.into_iter().map(|caller| beside(Tone::Faint, &text(caller))));
        }
        lines
    }
}

/// `train.py:41  losses.append(loss)`
pub(super) fn quote(
    code: &dyn Fn(&str, u32) -> Option<String>,
    place: &Place,
    indent: usize,
) -> Option<Line> {
    let text = code(&place.file, place.line)?;
    let at = file_and_line(&place.file, place.line);
    Some(Tone::Code.line(format!("{:indent$}{at}  {text}", "")).cut(400))
}

/// The suspects, and the rows that make them add up to the counter.
pub(super) fn lines(page: &Page<'_>) -> Vec<Line> {
    let shown = worth_showing(page);
    let mut quoter = Quoter::new(page);
    let mut lines = Vec::new();
    let in_shown: u64 = shown.iter().map(|holder| holder.bytes).sum();
    for holder in &shown {
        lines.extend(of_holder(page, holder, in_shown / LARGE_SHARE, &mut quoter));
    }
    let named = unshown::worth_a_line(page, &shown);
    for holder in &named {
        lines.extend(page.row(Tone::Plain, holder.bytes, &in_brief(holder)));
    }

    let counters = page.explanation.on_device().counters;
    let all: u64 = page.explanation.holders.iter().map(|holder| holder.bytes).sum();
    let in_rows = |holder: &&Holder| {
        let notable: u64 = notable_parts(page, holder).iter().map(|part| part.bytes).sum();
        notable + remainder(page, holder).unwrap_or(0)
    };
    let others = all
        - shown.iter().map(in_rows).sum::<u64>()
        - named.iter().map(|holder| holder.bytes).sum::<u64>();
    if others > 0 {
        lines.extend(page.row(Tone::Faint, others, "elsewhere"));
    }
    if counters.workspace > 0 {
        lines.extend(page.row(
            Tone::Faint,
            counters.workspace,
            "in cuBLAS's workspaces, which are no leak",
        ));
    }
    lines.extend(page.row(Tone::Heading, counters.requested, "requested in all"));

    if page.explanation.has_needless_graph() {
        let text = format!(
            "{} of this is saved for a backward that does not come in this step. If none is meant to, use `torch.no_grad()` or `detach()`.",
            format_bytes(page.explanation.capture.unused_saved_bytes)
        );
        lines.extend(Tone::Bad.wrapped("", &text, page.width));
    }
    if let [first, rest @ ..] = &page.explanation.capture.without_optimizer[..] {
        let text = match rest.len() {
            0 => format!("`{first}` needs a gradient and belongs to no optimizer."),
            more => format!("`{first}` and {more} more need gradients and belong to no optimizer."),
        };
        lines.extend(Tone::Bad.wrapped("", &text, page.width));
    }
    let mut told = Vec::new();
    for variable in shown.iter().filter_map(|holder| holder.variable.as_ref()) {
        if let Some(text) = remark(variable).filter(|text| !told.contains(text)) {
            lines.extend(Tone::Bad.wrapped("", &text, page.width));
            // Quoted again, since above it would not be known for the line that closes the cycle.
            let closing = variable.cycle.iter().flat_map(|cycle| cycle.places.clone());
            lines.extend(Quoter::new(page).lines(closing));
            told.push(text);
        }
    }
    lines
}

fn worth_showing<'a>(page: &Page<'a>) -> Vec<&'a Holder> {
    let mut holders =
        Vec::from_iter(page.explanation.holders.iter().filter(|holder| holder.suspect));
    if page.counter() == Some(Counter::Nodes) {
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.nodes));
    } else {
        // Weights are often most of the memory, and seldom the news.
        let largest = holders
            .iter()
            .find(|holder| role_of(holder) == Role::Other)
            .map_or(0, |it| it.weight());
        let all = page.explanation.holders.iter().map(|holder| holder.bytes).sum::<u64>();
        let is_a_peak = !matches!(page.explanation.moment, Moment::AfterStep { .. } | Moment::End);
        let least =
            if is_a_peak { largest.max(all / SMALLEST_SHARE) } else { largest } / SMALLEST_SHARE;
        holders.retain(|holder| holder.bytes > 0 && holder.weight() >= least);
        if is_a_peak {
            holders.sort_by_key(|holder| std::cmp::Reverse(largest_cause(holder)));
        }
    }
    holders.truncate(page.most_holders);
    holders
}

/// Weights and their gradients are two causes, though they have one holder.
fn largest_cause(holder: &Holder) -> u64 {
    let gradients = holder.parts.iter().filter(|part| part.how == How::Gradient);
    let gradients: u64 = gradients.map(|part| part.bytes).sum();
    gradients.max(holder.bytes - gradients)
}

fn role_of(holder: &Holder) -> Role {
    holder.variable.as_ref().map_or(Role::Other, |variable| variable.role)
}

/// All of a holder in one row.
fn in_brief(holder: &Holder) -> String {
    let text = match (&holder.variable, &holder.parts[..]) {
        (_, [only]) => describe(holder, only),
        (None, _) => format!("made by {}", place(&holder.origin)),
        (Some(variable), parts) => {
            let has = |test: fn(&How) -> bool| parts.iter().any(|part| test(&part.how));
            let with = match () {
                () if has(|how| matches!(how, How::Saved { .. })) => ", with its graph",
                () if has(|how| *how == How::Gradient) => ", with gradients",
                () => "",
            };
            format!("{}{with}", variable.path)
        }
    };
    text + unshown::remark(holder)
}

/// What a holder keeps besides its rows, unless that is a trifle.
fn remainder(page: &Page<'_>, holder: &Holder) -> Option<u64> {
    let in_rows: u64 = notable_parts(page, holder).iter().map(|part| part.bytes).sum();
    Some(holder.bytes - in_rows).filter(|&rest| rest > holder.bytes / LARGE_SHARE)
}

/// A row of `large` bytes or more gets its shapes.
fn of_holder(page: &Page<'_>, holder: &Holder, large: u64, quoter: &mut Quoter<'_>) -> Vec<Line> {
    let path = holder.variable.as_ref().map(|variable| variable.path.as_str());
    let is_growing = page.explanation.finding.as_ref().is_some_and(|it| it.measure.is_some());

    let mut lines = Vec::new();
    for part in &notable_parts(page, holder) {
        if part.is_old && role_of(holder) == Role::Parameter {
            let text = format!("{} (not growing)", describe(holder, part));
            lines.extend(page.row(Tone::Plain, part.bytes, &text));
            continue;
        }
        lines.extend(page.row(Tone::Plain, part.bytes, &describe(holder, part)));
        if part.bytes >= large {
            lines.extend(shapes::lines(page, holder, part));
        }
        match &part.how {
            How::Saved { by, .. } => lines.extend(quoter.stack(by, &[])),
            How::Buffer { made_by } if role_of(holder) == Role::Other || is_growing => {
                let callers = if *made_by == holder.origin { &holder.callers[..] } else { &[] };
                lines.extend(quoter.stack(made_by, callers));
            }
            How::Working => lines.extend(quoter.stack(&holder.origin, &[])),
            _ => {}
        }
    }
    let path = path.unwrap_or("it");
    if let Some(rest) = remainder(page, holder) {
        lines.extend(page.row(Tone::Plain, rest, &format!("more under {path}, in smaller parts")));
    }
    if let Some(sum) = holder.variable.as_ref().and_then(|it| it.summed_at.clone()) {
        let at = file_and_line(&sum.file, sum.line);
        let text = format!("The sum at {at} keeps each term's graph.");
        lines.extend(Tone::Plain.wrapped(&" ".repeat(MARGIN), &text, page.width));
        lines.extend(quoter.lines([sum]));
    }
    if page.counter() == Some(Counter::Nodes) {
        let text =
            format!("{path} → grad_fn → a graph of {}", count(holder.nodes as usize, "node"));
        lines.push(beside(Tone::Plain, &text));
    }
    lines.extend(quoter.lines(holder.variable.iter().flat_map(|variable| variable.set_at.clone())));

    // A function's argument of the same name is no second owner to speak of.
    let name_in = |path: &str| path.split(" (in ").next().map(String::from);
    let mut others = holder.parts.iter().filter_map(|part| part.shared_path.as_deref());
    let other = others.find(|other| name_in(other) != name_in(path));
    if let Some(other) =
        other.filter(|_| role_of(holder) == Role::Other && 2 * holder.bytes_alone < holder.bytes)
    {
        let text = format!("Most of this is also held by {other}.");
        lines.extend(Tone::Faint.wrapped(&" ".repeat(MARGIN), &text, page.width));
    }
    lines
}

/// Whether a part is shared makes no row of its own. Nor does the line that made a weight,
/// unless that line keeps making more.
fn notable_parts(page: &Page<'_>, holder: &Holder) -> Vec<Part> {
    let is_alike = |a: &How, b: &How| match (a, b) {
        (How::Buffer { .. }, How::Buffer { .. }) if role_of(holder) != Role::Other => true,
        _ => a == b,
    };
    let mut parts: Vec<Part> = Vec::new();
    for part in &holder.parts {
        let is_apart = |other: &Part| other.how != part.how && other.is_old != part.is_old;
        match parts.iter_mut().find(|it| is_alike(&it.how, &part.how) && !is_apart(it)) {
            Some(earlier) => earlier.absorb(part),
            None => parts.push(part.clone()),
        }
    }
    let is_weights = role_of(holder) == Role::Parameter;
    parts.sort_by_key(|part| (is_weights && part.is_old, std::cmp::Reverse(part.bytes)));
    parts.retain(|part| part.bytes >= holder.bytes / SMALLEST_SHARE);
    parts.truncate(page.most_parts);
    parts
}

fn describe(holder: &Holder, part: &Part) -> String {
    let amount = match part.blocks {
        1 => String::new(),
        blocks if part.sizes.len() > 2 => format!(", {blocks} blocks"),
        _ => format!(", {}", amount(part)),
    };
    let Some(Variable { path, role, .. }) = &holder.variable else {
        let what = if part.how == How::Working { "working memory of" } else { "made by" };
        return format!("{what} {}{amount}", place(&holder.origin));
    };
    match &part.how {
        How::Buffer { .. } if *role != Role::Other => format!("{path}{amount}"),
        How::Buffer { made_by } if 2 * part.seen < part.bytes => {
            let seen = format_bytes(part.seen / part.blocks as u64);
            format!(
                "{path}, a view of {seen}, keeps the whole buffer{}{amount}",
                from(" ", made_by)
            )
        }
        How::Buffer { made_by } => format!("{path}{}{amount}", from(", ", made_by)),
        How::Gradient => format!("{path} → grad{amount}"),
        How::Saved { by, slot, .. } if slot.starts_with("leaf") => {
            format!("{path} → grad_fn → a {slot}{}{amount}", from(", ", by))
        }
        How::Saved { by, slot, retained } => {
            let what = if slot.starts_with("ctx.") {
                format!("keeps {slot}")
            } else {
                format!("saved its {slot}")
            };
            let kept = if *retained { ", kept by retain_graph" } else { "" };
            format!("{path} → grad_fn → {} {what}{amount}{kept}", place(by))
        }
        How::Parameter | How::Working => {
            format!("{path} → grad_fn → leaves that nothing else holds{amount}")
        }
    }
}

/// Nothing for a tensor that was made before anything watched.
fn from(separator: &str, origin: &Origin) -> String {
    if origin.op.is_empty() { String::new() } else { format!("{separator}from {}", place(origin)) }
}

/// What a reader may not know about this kind of holder.
fn remark(variable: &Variable) -> Option<String> {
    let text = match variable.reach {
        Reach::Script if is_a_cells_result(&variable.path) => {
            "A notebook keeps the value of each cell's last line, in `Out[n]`, `_n` and `_`, even after `del`. End that line with `;` to keep nothing."
        }
        Reach::Script | Reach::RunningCall | Reach::Scheme => return None,
        Reach::Garbage => return Some(cycle_text(variable)),
        Reach::Exception => {
            "An exception's traceback holds the locals of every call that it left. They last until the `except` block ends, or as long as the exception is kept."
        }
        Reach::Autocast => {
            "Autocast keeps a half-precision copy of each weight until its outermost block ends, even under `no_grad`. `cache_enabled=False` stops that."
        }
        Reach::Library => {
            "A library's global holds this, so dropping your own variables does not free it."
        }
    };
    Some(text.to_owned())
}

/// As in `Out[2].logits (in cell 3)`.
fn is_a_cells_result(path: &str) -> bool {
    path.starts_with("Out[") && path.contains(" (in cell ")
}

fn cycle_text(variable: &Variable) -> String {
    let cycle = match &variable.cycle {
        Some(cycle) => format!("No variable reaches this. It is in a cycle: {} leads back to its start.", cycle.path),
        None if variable.collectable.is_none() => "No variable reaches this. Something outside Python holds it, such as a hook on a graph, or an extension.".to_owned(),
        None if variable.collectable == Some(true) => "No variable reaches this. It hangs from a cycle.".to_owned(),
        None => "No variable reaches this. Autograd's graph holds it, as through a hook, and is most likely held by it: a cycle.".to_owned(),
    };
    let fate = match variable.collectable {
        Some(true) => {
            " Python's collector can free it, but runs by the count of objects and not when the device fills up. In these figures it has not run."
        }
        Some(false) => " Python's collector will never free it.",
        None => "",
    };
    cycle + fate
}
