//! One holder: where its tensors were made, where they are kept, and what they keep.

use super::{MARGIN, Page, beside, place};
use crate::render::{Line, Tone, count};
use crate::why::{Global, GlobalKind, Holder, How, Part};
use record::{Origin, Place, Within, format_bytes};

/// A line under a holder, and perhaps the code that is quoted below it.
struct Branch<'a> {
    text: String,
    code: Option<Code<'a>>,
}

#[derive(Clone, Copy)]
enum Code<'a> {
    Op(&'a Origin),
    Line(&'a Place),
}

impl Branch<'_> {
    fn plain(text: String) -> Self {
        Self { text, code: None }
    }
}

/// `above` is the holder that was shown just before.
pub(super) fn lines(page: &Page<'_>, holder: &Holder, above: Option<&Holder>) -> Vec<Line> {
    // A graph that others hold too gets a row of its own, unless it is a trifle.
    let (mut shared, mut own): (Vec<_>, Vec<_>) = holder
        .parts
        .iter()
        .filter(|part| is_in_graph(part))
        .partition(|part| part.shared_with.is_some() && !part.is_shared_nearby);
    if bytes(&shared) < holder.bytes / 10 {
        own.append(&mut shared);
        own.sort_by_key(|part| std::cmp::Reverse(part.bytes));
    }

    let mut lines = page.row(Tone::Plain, holder.bytes - bytes(&shared), &heading(holder));
    lines.extend(page.quote_op(&holder.origin, ""));

    let mut branches = callers(page, holder, above);
    branches.extend(retainer_paths(holder));
    branches.extend(own_parts(page, holder));
    branches.extend(saving(holder));
    let graph = format!("a graph of {}", count(holder.nodes as usize, "node"));
    if holder.nodes > 0 && (shared.is_empty() || !own.is_empty()) {
        branches.push(Branch::plain(format!("holds {graph}, {}", graph_state(page, holder))));
    }
    lines.extend(tree(page, "", &branches));
    lines.extend(tree(page, "  ", &graph_parts(page, holder, &own)));

    if let Some(other) = shared.first().and_then(|part| part.shared_with.as_ref()) {
        let text = format!("more in its graph, shared with {}", place(other));
        lines.extend(page.row(Tone::Plain, bytes(&shared), &text));
        lines.extend(page.quote_op(other, ""));
        lines.extend(tree(page, "", &graph_parts(page, holder, &shared)));
    }
    lines
}

/// `6 tensors from cat at src/cache.rs:20`
pub(super) fn heading(holder: &Holder) -> String {
    let what = match holder.handles {
        0 => "working memory of".to_owned(),
        1 => "the tensor from".to_owned(),
        handles => format!("{handles} tensors from"),
    };
    format!("{what} {}", place(&holder.origin))
}

fn bytes(parts: &[&Part]) -> u64 {
    parts.iter().map(|part| part.bytes).sum()
}

fn is_in_graph(part: &Part) -> bool {
    matches!(part.how, How::Saved { .. } | How::Parameter)
}

/// The calls under which the handles were made. Those of the holder above are not quoted again.
fn callers<'a>(page: &Page<'_>, holder: &'a Holder, above: Option<&Holder>) -> Vec<Branch<'a>> {
    let is_quoted =
        |caller: &Place| above.is_some_and(|above| above.callers.first() == Some(caller));
    let branch = |caller: &'a Place| Branch {
        text: format!("called from {}:{}", caller.file, caller.line),
        code: (!is_quoted(caller)).then_some(Code::Line(caller)),
    };
    let most = if page.most_parts >= 6 { 3 } else { 1 };
    holder.callers.iter().take(most).map(branch).collect()
}

/// What the handles are kept in.
fn retainer_paths(holder: &Holder) -> Option<Branch<'_>> {
    let globals = Vec::from_iter(holder.globals.iter().map(global_name)).join(" or ");
    let code = holder.globals.first().map(|global| Code::Line(&global.place));
    let path = holder.held_in.iter().fold(String::new(), |path, name| path + name + " → ");
    let text = match holder.within {
        Within::ThreadLocal if globals.is_empty() => {
            format!("kept in a thread-local → {path}Tensor")
        }
        Within::ThreadLocal => format!("kept in {globals} → {path}Tensor"),
        Within::RunningCall if holder.handles > 0 => {
            "in use by the call that is running".to_owned()
        }
        _ if !globals.is_empty() => format!("never dropped; look in {globals}"),
        _ if !path.is_empty() => format!("kept in {path}Tensor"),
        _ if holder.never_dropped => "never dropped".to_owned(),
        _ => return None,
    };
    Some(Branch { text, code })
}

fn global_name(global: &Global) -> String {
    match global.kind {
        GlobalKind::Static => format!("the static {}", global.name),
        GlobalKind::ThreadLocal => format!("the thread-local {}", global.name),
    }
}

/// The handles' own buffers and gradients. Whether they are shared is said apart.
fn own_parts<'a>(page: &Page<'_>, holder: &'a Holder) -> Vec<Branch<'a>> {
    let mut parts: Vec<Part> = Vec::new();
    for part in holder.parts.iter().filter(|part| !is_in_graph(part)) {
        match parts.iter_mut().find(|earlier| earlier.how == part.how) {
            Some(earlier) => earlier.absorb(part),
            None => parts.push(part.clone()),
        }
    }
    parts.retain(|part| {
        let is_a_small_view = part.seen < part.bytes;
        let repeats_the_holder = holder.parts.len() == 1 && part.blocks == 1;
        let is_notable = part.bytes >= holder.bytes / 100 && !repeats_the_holder;
        part.how == How::Gradient || is_a_small_view || is_notable
    });
    let branch = |part: &Part| {
        let original = holder.parts.iter().find(|original| original.how == part.how)?;
        Some(describe(&original.how, part, &holder.origin))
    };
    parts.iter().take(page.most_parts).filter_map(branch).collect()
}

/// What dropping the handles would free, where that is much less than all that they keep.
fn saving(holder: &Holder) -> Option<Branch<'static>> {
    if holder.bytes_alone >= holder.bytes - holder.bytes / 10 {
        return None;
    }
    let largest_shared = holder.parts.iter().find(|part| part.shared_with.is_some())?;
    let other = place(largest_shared.shared_with.as_ref()?);
    if largest_shared.is_shared_nearby {
        return Some(Branch::plain(format!("shares this with {other}, kept there too")));
    }
    let these = if holder.handles == 1 { "this" } else { "these" };
    let freed = match holder.bytes_alone {
        0 => "nothing".to_owned(),
        bytes => format_bytes(bytes),
    };
    let mut text = format!("dropping only {these} would free {freed} now");
    // A shared graph has a row of its own, which names the other holder.
    if !is_in_graph(largest_shared) {
        text = format!("shared with {other}, so {text}");
    }
    Some(Branch::plain(text))
}

fn graph_state(page: &Page<'_>, holder: &Holder) -> &'static str {
    let has = |kind: fn(&How) -> bool| holder.parts.iter().any(|part| kind(&part.how));
    let is_in_mid_step = page.explanation.capture.allocation.is_some();
    if has(|how| matches!(how, How::Saved { retained: true, .. })) {
        "with what retain_graph kept"
    } else if !has(|how| matches!(how, How::Saved { .. })) {
        "with nothing saved in it"
    } else if is_in_mid_step {
        "which no backward has freed yet"
    } else {
        "which backward never visited"
    }
}

/// What the graph keeps. No line of code is quoted twice.
fn graph_parts<'a>(page: &Page<'_>, holder: &Holder, parts: &[&'a Part]) -> Vec<Branch<'a>> {
    let notable = parts.iter().filter(|part| part.bytes >= holder.bytes / 100).count();
    let notable = notable.min(page.most_parts);
    // "And 1 more" would take as much room as that one.
    let (shown, rest) =
        parts.split_at(if parts.len() == notable + 1 { parts.len() } else { notable });

    let mut branches = Vec::new();
    let mut quoted = vec![(holder.origin.file.clone(), holder.origin.line)];
    for part in shown {
        let mut branch = describe(&part.how, part, &holder.origin);
        if let Some(Code::Op(op)) = branch.code {
            let place = (op.file.clone(), op.line);
            branch.code = branch.code.filter(|_| !quoted.contains(&place));
            quoted.push(place);
        }
        branches.push(branch);
    }
    if !rest.is_empty() {
        let total = format_bytes(bytes(rest));
        branches.push(Branch::plain(format!("and {} more in the graph: {total}", rest.len())));
    }
    branches
}

fn tree(page: &Page<'_>, indent: &str, branches: &[Branch<'_>]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (number, branch) in (1..).zip(branches) {
        let (fork, stem) = if number == branches.len() { ('└', ' ') } else { ('├', '│') };
        let under = format!("{indent}{stem} ");
        let wrapped = Tone::Plain.wrapped(
            &format!("{:MARGIN$}{indent}{fork} ", ""),
            &branch.text,
            page.width,
        );
        lines.push(wrapped[0].clone());
        for line in &wrapped[1..] {
            lines.push(beside(Tone::Plain, &format!("{under}{}", line.text().trim_start())));
        }
        lines.extend(branch.code.and_then(|code| match code {
            Code::Op(origin) => page.quote_op(origin, &under),
            Code::Line(place) => page.quote(place, &under),
        }));
    }
    lines
}

fn describe<'a>(how: &'a How, part: &Part, holder: &Origin) -> Branch<'a> {
    let amount = amount(part);
    match how {
        How::Buffer { made_by } if part.seen < part.bytes => {
            let seen = format_bytes(part.seen / part.blocks as u64);
            Branch {
                text: format!(
                    "a view of {seen} keeps the whole buffer of {}: {amount}",
                    place(made_by)
                ),
                code: (made_by.line != holder.line).then_some(Code::Op(made_by)),
            }
        }
        How::Buffer { made_by } if made_by.line != holder.line => {
            Branch::plain(format!("data from {}: {amount}", place(made_by)))
        }
        How::Buffer { .. } | How::Working => Branch::plain(format!("data: {amount}")),
        How::Gradient => Branch::plain(format!("gradients: {amount}")),
        How::Saved { by, slot, .. } => Branch {
            text: format!("{} saved its {slot}: {amount}", place(by)),
            code: Some(Code::Op(by)),
        },
        How::Parameter => Branch::plain(format!("its parameters, with their gradients: {amount}")),
    }
}

/// `60 × 128 KiB + 30 × 64 KiB`, or a total where there are more sizes than two.
pub(super) fn amount(part: &Part) -> String {
    if part.sizes.len() > 2 {
        return format!("{} in {} blocks", format_bytes(part.bytes), part.blocks);
    }
    let times = |(&size, &blocks): (&u64, &usize)| match blocks {
        1 => format_bytes(size),
        _ => format!("{blocks} × {}", format_bytes(size)),
    };
    part.sizes.iter().rev().map(times).collect::<Vec<_>>().join(" + ")
}
