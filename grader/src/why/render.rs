//! An explanation as text: one path for each holder, root first, repeats folded.

use super::holders::{Holder, How, Part};
use super::{Explanation, segments};
use crate::judge::{Counter, Graded, Verdict};
use crate::source::Source;
use crate::ui::{Line, Tone, count, verdict};
use record::{Moment, Origin, format_bytes};

/// The width of the column of sizes, with the gap after it.
const MARGIN: usize = 11;

pub fn place(origin: &Origin) -> String {
    format!("{} at {}:{}", origin.op, origin.file, origin.line)
}

pub fn quote(source: &Source, file: &str, line: u32, indent: &str) -> Option<Line> {
    source.line(file, line).map(|code| Tone::Code.line(format!("{:MARGIN$}{indent}{code}", "")))
}

fn row(tone: Tone, bytes: u64, text: &str) -> Line {
    tone.line(format!("{:>9}  {text}", format_bytes(bytes)))
}

/// The explanation, with as much detail as fits `height` lines.
pub fn lines(
    graded: &Graded,
    explanation: Option<&Explanation>,
    width: usize,
    height: usize,
) -> Vec<Line> {
    let Some(explanation) = explanation else {
        let advice = "There is no memory to explain until the program runs to its end.";
        return [verdict::findings(graded, width), Tone::Plain.wrapped("", advice, width)].concat();
    };
    // From most detail to least: how many holders, and how many parts of each.
    let details = [
        (8, 8),
        (5, 6),
        (4, 4),
        (3, 4),
        (3, 3),
        (2, 4),
        (3, 2),
        (2, 3),
        (2, 2),
        (1, 3),
        (1, 2),
        (1, 1),
    ];
    let page = |(holders, parts)| {
        Page { explanation, source: &graded.source, width, holders, parts }.lines(graded)
    };
    let fitting = details.into_iter().map(page).find(|lines| lines.len() <= height);
    fitting.unwrap_or_else(|| page((1, 1))).iter().map(|line| line.cut(width)).collect()
}

struct Page<'a> {
    explanation: &'a Explanation,
    source: &'a Source,
    width: usize,
    holders: usize,
    parts: usize,
}

impl Page<'_> {
    fn lines(&self, graded: &Graded) -> Vec<Line> {
        let Explanation { finding, moment, scene, device, .. } = self.explanation;
        let counters = scene.devices[*device].counters;
        let mut lines = match finding {
            Some(finding) => Tone::Bad.wrapped("", &finding.message, self.width),
            None if graded.verdict() == Verdict::Fixed => {
                vec![Tone::Good.line("Nothing is wrong with the memory.")]
            }
            None => verdict::findings(graded, self.width),
        };
        let running = scene
            .request
            .as_ref()
            .map(|request| format!(", in {}", place(&request.origin)))
            .unwrap_or_default();
        let during = match scene.steps.map(|steps| steps + 1) {
            None => "before the first step".to_owned(),
            Some(step) if step < graded.run.curve.samples.len() => format!("during step {step}"),
            _ => "after the last step".to_owned(),
        };
        let on =
            if scene.devices.len() > 1 { format!(" on device {device}") } else { String::new() };
        let last = scene.steps.unwrap_or(0);
        let heading = match moment {
            Moment::LastStep => format!("After step {last}{on}, what has been growing:"),
            Moment::End => format!("After `train` has returned{on}:"),
            Moment::Allocated { .. } | Moment::Reserved { .. } => {
                format!("At the peak{on}, {during}{running}:")
            }
            Moment::OutOfMemory => format!("At that moment{on}, {during}:"),
            Moment::Heap { step } => {
                format!("Allocated during step {step}, and still there after step {last}:")
            }
        };
        lines.extend(Tone::Heading.wrapped("", &heading, self.width));

        let wanted = scene.request.as_ref().map_or(0, |request| request.size);
        let free = counters.reserved.saturating_sub(counters.allocated);
        match moment {
            Moment::Heap { .. } => lines.extend(self.heap()),
            Moment::Reserved { .. } => lines.extend(self.segments(free)),
            // There was room, but in pieces.
            Moment::OutOfMemory if free >= wanted && free >= 2 * self.largest_hole() => {
                lines.extend(self.segments(free))
            }
            _ => lines.extend(self.holders()),
        }
        if let Some(request) = scene.request.as_ref().filter(|_| *moment == Moment::OutOfMemory) {
            lines.push(row(
                Tone::Bad,
                wanted,
                &format!("more was wanted by {}", place(&request.origin)),
            ));
            lines.extend(quote(self.source, &request.origin.file, request.origin.line, ""));
        }
        lines
    }

    fn segments(&self, free: u64) -> Vec<Line> {
        let Explanation { scene, device, .. } = self.explanation;
        let counters = scene.devices[*device].counters;
        let mut lines = segments::lines(scene, *device, self.source, self.holders);
        let (allocated, free) = (format_bytes(counters.allocated), format_bytes(free));
        lines.push(row(
            Tone::Heading,
            counters.reserved,
            &format!("reserved: {allocated} allocated (█) and {free} free (·)"),
        ));
        let largest = format_bytes(self.largest_hole());
        lines.push(Tone::Plain.line(format!(
            "{:MARGIN$}The largest free block is {largest}, and none spans two segments.",
            ""
        )));
        lines
    }

    fn largest_hole(&self) -> u64 {
        let segments = &self.explanation.scene.devices[self.explanation.device].segments;
        let holes = segments
            .iter()
            .flat_map(|segment| &segment.blocks)
            .filter(|block| block.origin.is_none());
        holes.map(|block| block.size).max().unwrap_or(0)
    }

    fn heap(&self) -> Vec<Line> {
        let (heap, mut lines) = (&self.explanation.heap, Vec::new());
        let shown =
            heap.iter().take(self.holders).take_while(|growth| !growth.lines.is_empty()).count();
        for growth in &heap[..shown] {
            for (depth, at) in growth.lines.iter().take(self.parts + 1).enumerate() {
                lines.push(match depth {
                    0 => row(
                        Tone::Plain,
                        growth.bytes,
                        &format!(
                            "in {}, at {}:{}",
                            count(growth.blocks, "block"),
                            at.file,
                            at.line
                        ),
                    ),
                    _ => Tone::Plain
                        .line(format!("{:MARGIN$}└ called from {}:{}", "", at.file, at.line)),
                });
                lines.extend(quote(
                    self.source,
                    &at.file,
                    at.line,
                    if depth == 0 { "" } else { "  " },
                ));
            }
        }
        let total = |growth: &[super::heap::Growth]| growth.iter().map(|growth| growth.bytes).sum();
        lines.extend(
            (shown < heap.len()).then(|| row(Tone::Faint, total(&heap[shown..]), "elsewhere")),
        );
        lines.push(row(Tone::Heading, total(heap), "of host heap for this one step"));
        lines
    }

    fn holders(&self) -> Vec<Line> {
        let Explanation { scene, device, holders, finding, .. } = self.explanation;
        let counters = scene.devices[*device].counters;
        let by_nodes = finding
            .as_ref()
            .and_then(|finding| finding.measure)
            .is_some_and(|m| m.counter == Counter::Nodes);
        let mut suspects: Vec<_> = holders.iter().filter(|holder| holder.suspect).collect();
        suspects.sort_by_key(|holder| {
            std::cmp::Reverse(if by_nodes { holder.nodes } else { holder.bytes })
        });
        // A holder of a hundredth of the largest one's bytes is not worth its lines.
        let least = suspects.first().filter(|_| !by_nodes).map_or(0, |largest| largest.bytes / 100);
        suspects.retain(|holder| holder.bytes >= least);
        // In a cycle, the tensor with the graph is the link that closes it.
        suspects.sort_by_key(|holder| !(holder.cycle.is_some() && holder.nodes > 0));
        suspects.truncate(self.holders);

        let mut lines = Vec::new();
        let mut cycles = Vec::new();
        for holder in &suspects {
            lines.extend(self.holder(holder));
            cycles.extend(holder.cycle.as_ref().filter(|cycle| !cycles.contains(cycle)));
        }
        let with_bytes = |holder: &&Holder| holder.bytes > 0;
        let others = holders.iter().filter(with_bytes).count()
            - suspects.iter().copied().filter(with_bytes).count();
        let rest = holders.iter().map(|holder| holder.bytes).sum::<u64>()
            - suspects.iter().map(|holder| holder.bytes).sum::<u64>();
        lines.extend((rest > 0).then(|| {
            row(Tone::Faint, rest, &format!("in tensors from {}", count(others, "other line")))
        }));
        lines.extend((counters.workspace > 0).then(|| {
            row(
                Tone::Faint,
                counters.workspace,
                "in the matrix library's workspace, which is no leak",
            )
        }));
        lines.push(row(
            Tone::Heading,
            counters.requested,
            &format!("requested in all; {} as allocated", format_bytes(counters.allocated)),
        ));
        for cycle in cycles {
            let name = cycle.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let what = format!(
                "the {}{name} from {}:{}",
                cycle.role, cycle.origin.file, cycle.origin.line
            );
            let text = match cycle.holds_its_owner {
                true => format!(
                    "A cycle: {what} holds the object that holds it, so neither is ever dropped."
                ),
                false => format!("They are inside {what}, whose owner is never dropped."),
            };
            lines.extend(Tone::Bad.wrapped("", &text, self.width));
            lines.extend(quote(self.source, &cycle.origin.file, cycle.origin.line, ""));
        }
        if suspects.iter().any(|holder| holder.never_dropped) {
            let text = "What is never dropped is in a static, in a cycle of `Rc`s, or was given to `mem::forget` or `Box::leak`.";
            lines.extend(Tone::Bad.wrapped("", text, self.width));
        }
        lines
    }

    fn holder(&self, holder: &Holder) -> Vec<Line> {
        let Holder { origin, handles, bytes, nodes, held_in, parts, .. } = holder;
        let what = match handles {
            0 => "working memory of".to_owned(),
            1 => "the tensor from".to_owned(),
            _ => format!("{handles} tensors from"),
        };
        let mut lines = vec![row(Tone::Plain, *bytes, &format!("{what} {}", place(origin)))];
        lines.extend(quote(self.source, &origin.file, origin.line, ""));

        // Each branch is a line of text, and perhaps the place whose code is quoted below it.
        let mut branches: Vec<(String, Option<&Origin>)> = Vec::new();
        if !held_in.is_empty() {
            branches.push((format!("kept in {} → Tensor", held_in.join(" → ")), None));
        } else if holder.never_dropped {
            branches.push(("never dropped".to_owned(), None));
        }
        let (in_graph, own): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| matches!(part.how, How::Saved { .. } | How::Parameter));
        let says_nothing_new = |part: &Part| match part.how {
            How::Gradient => false,
            _ if part.seen < part.bytes => false,
            _ => (parts.len() == 1 && part.blocks == 1) || part.bytes < bytes / 100,
        };
        branches.extend(
            own.iter()
                .filter(|part| !says_nothing_new(part))
                .take(self.parts)
                .map(|part| describe(part, origin)),
        );
        if *nodes > 0 {
            let retained = in_graph
                .iter()
                .filter_map(|part| {
                    if let How::Saved { retained, .. } = part.how { Some(retained) } else { None }
                })
                .max();
            let state = match retained {
                Some(true) => "with what retain_graph kept",
                Some(false) if self.explanation.scene.request.is_some() => {
                    "which no backward has freed yet"
                }
                Some(false) => "which backward never visited",
                None => "with nothing saved in it",
            };
            branches.push((
                format!("holds a graph of {}, {state}", count(*nodes as usize, "node")),
                None,
            ));
        }
        let last = branches.len().saturating_sub(1);
        for (index, (text, code)) in branches.into_iter().enumerate() {
            lines.extend(self.branch("", index == last, &text, code));
        }

        let notable =
            in_graph.iter().filter(|part| part.bytes >= bytes / 100).count().min(self.parts);
        let shown = if in_graph.len() == notable + 1 { in_graph.len() } else { notable };
        let mut quoted = vec![(&origin.file, origin.line)];
        for (index, part) in in_graph.iter().take(shown).enumerate() {
            let (text, code) = describe(part, origin);
            let code = code.filter(|code| !quoted.contains(&(&code.file, code.line)));
            quoted.extend(code.map(|code| (&code.file, code.line)));
            lines.extend(self.branch("  ", index + 1 == in_graph.len(), &text, code));
        }
        if let Some(rest @ [_, ..]) = in_graph.get(shown..) {
            let text = format!(
                "and {} more in the graph: {}",
                rest.len(),
                format_bytes(rest.iter().map(|part| part.bytes).sum())
            );
            lines.extend(self.branch("  ", true, &text, None));
        }
        lines
    }

    fn branch(&self, indent: &str, last: bool, text: &str, code: Option<&Origin>) -> Vec<Line> {
        let (fork, stem) = if last { ("└", " ") } else { ("├", "│") };
        let mut lines =
            Tone::Plain.wrapped(&format!("{:MARGIN$}{indent}{fork} ", ""), text, self.width);
        let under = format!("{indent}{stem} ");
        for line in &mut lines[1..] {
            *line = Tone::Plain.line(format!("{:MARGIN$}{under}{}", "", line.text().trim_start()));
        }
        lines.extend(code.and_then(|code| quote(self.source, &code.file, code.line, &under)));
        lines
    }
}

fn describe<'a>(part: &'a Part, holder: &Origin) -> (String, Option<&'a Origin>) {
    let times = |(&size, &blocks): (&u64, &usize)| match blocks {
        1 => format_bytes(size),
        _ => format!("{blocks} × {}", format_bytes(size)),
    };
    let amount = match part.sizes.len() {
        ..=2 => part.sizes.iter().rev().map(times).collect::<Vec<_>>().join(" + "),
        _ => format!("{} in {} blocks", format_bytes(part.bytes), part.blocks),
    };
    match &part.how {
        How::Buffer { made_by } if part.seen < part.bytes => {
            let seen = format_bytes(part.seen / part.blocks as u64);
            let text =
                format!("a view of {seen} keeps the whole buffer of {}: {amount}", place(made_by));
            (text, Some(made_by).filter(|made_by| made_by.line != holder.line))
        }
        How::Buffer { made_by } if made_by.line != holder.line => {
            (format!("data from {}: {amount}", place(made_by)), None)
        }
        How::Buffer { .. } | How::Working => (format!("data: {amount}"), None),
        How::Gradient => (format!("gradients: {amount}"), None),
        How::Saved { by, slot, .. } => {
            (format!("{} saved its {slot}: {amount}", place(by)), Some(by))
        }
        How::Parameter => (format!("its parameters, with their gradients: {amount}"), None),
    }
}
