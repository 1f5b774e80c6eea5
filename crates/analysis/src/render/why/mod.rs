//! An explanation as text, in as much detail as there is room for.

pub mod each_device;
mod heap;
mod holder;
mod holders;
mod hooks;
pub mod job;
mod job_caveats;
pub mod job_charts;
mod job_devices;
mod job_verdict;
pub mod largest;
mod largest_plot;
mod letting_go;
pub mod live;
pub mod marked_test;
mod paths;
mod segments;
mod shapes;
mod streams;
mod unshown;

pub use segments::pin_text;

use super::{Line, Tone};
use crate::findings::Counter;
use crate::why::Explanation;
use record::cell::file_and_line;
use record::{Framework, Moment, Origin, Place, format_bytes};

/// The width of the column of sizes, with the gap after it.
const MARGIN: usize = 11;
/// From most detail to least: how many holders are shown, and how many parts of each.
const DETAILS: [(usize, usize); 12] = [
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

#[derive(Clone, Copy)]
pub struct Room {
    pub width: usize,
    pub height: usize,
    /// Whether quoted code has to fit the width too. In a pipe or a page, it stays whole.
    pub cuts_code: bool,
}

impl Room {
    pub const UNLIMITED: Self = Self { width: usize::MAX, height: usize::MAX, cuts_code: false };
}

/// One explanation by itself, as an exercise has it.
pub struct Brief<'a> {
    /// What is wrong, or that nothing is.
    pub opening: Vec<Line>,
    pub explanation: &'a Explanation,
    /// The code on a line of a file, if that is the user's own.
    pub code: &'a dyn Fn(&str, u32) -> Option<String>,
    /// Of the whole run.
    pub last_step: usize,
}

impl Brief<'_> {
    /// With as much detail as there is room for.
    pub fn lines(&self, room: Room) -> Vec<Line> {
        let Self { explanation, code, .. } = *self;
        let Room { width, height, cuts_code } = room;
        let mut lines = Vec::new();
        for (most_holders, most_parts) in DETAILS {
            let page = Page { explanation, code, width, cuts_code, most_holders, most_parts };
            lines = [self.opening.clone(), page.lines(self.last_step)].concat();
            if lines.len() <= height {
                break;
            }
        }
        lines
    }
}

/// An explanation at one level of detail.
struct Page<'a> {
    explanation: &'a Explanation,
    /// The code on a line of a file, if that is the user's own.
    code: &'a dyn Fn(&str, u32) -> Option<String>,
    width: usize,
    cuts_code: bool,
    most_holders: usize,
    most_parts: usize,
}

impl Page<'_> {
    fn lines(&self, last_step: usize) -> Vec<Line> {
        let Explanation { moment, capture, .. } = self.explanation;
        let mut lines = Tone::Heading.wrapped("", &self.heading(last_step), self.width);
        lines.extend(match moment {
            _ if self.counter() == Some(Counter::Hooks) => hooks::lines(self),
            Moment::Heap { .. } => heap::lines(self),
            Moment::Reserved { .. } => segments::lines(self),
            Moment::OutOfMemory if self.explanation.is_fragmented() => segments::lines(self),
            Moment::OutOfMemory => [self.holders(), segments::unusable(self)].concat(),
            _ => self.holders(),
        });
        if let (Moment::OutOfMemory, Some(request)) = (moment, &capture.allocation) {
            let text = format!("more was wanted by {}", place(&request.origin));
            lines.extend(self.row(Tone::Bad, capture.bytes_wanted(), &text));
            lines.extend(self.quote_op(&request.origin, ""));
        }
        lines
    }

    /// Python can be asked which variable leads to a block. For Rust, that is worked out.
    fn holders(&self) -> Vec<Line> {
        match self.explanation.capture.framework {
            Framework::PyTorch => paths::lines(self),
            Framework::Kindling => holders::lines(self),
        }
    }

    /// The counter that the finding is about.
    fn counter(&self) -> Option<Counter> {
        Some(self.explanation.finding.as_ref()?.measure?.counter)
    }

    /// Which moment this is.
    fn heading(&self, last_step: usize) -> String {
        let Explanation { moment, capture, device, .. } = self.explanation;
        let on =
            if capture.devices.len() > 1 { format!(" on device {device}") } else { String::new() };
        let last = capture.steps.unwrap_or(0);
        let during = match capture.steps {
            None => "before the first step".to_owned(),
            Some(done) if done < last_step => format!("during step {}", done + 1),
            Some(_) => "after the last step".to_owned(),
        };
        let running = match &capture.allocation {
            Some(request) => format!(", in {}", place(&request.origin)),
            None => String::new(),
        };
        match moment {
            Moment::AfterStep { .. } => format!("After step {last}{on}, what has been growing:"),
            Moment::End => format!("After `train` has returned{on}:"),
            Moment::Allocated { .. } | Moment::Reserved { .. } => {
                format!("At the peak{on}, {during}{running}:")
            }
            Moment::OutOfMemory => format!("At that moment{on}, {during}:"),
            Moment::Heap { step, .. } if *step == last => {
                format!("Allocated during step {step}, and still there after it:")
            }
            Moment::Heap { step, .. } => {
                format!("Allocated during step {step}, and still there after step {last}:")
            }
        }
    }

    /// Text with a size in the margin.
    fn row(&self, tone: Tone, bytes: u64, text: &str) -> Vec<Line> {
        tone.wrapped(&format!("{:>9}  ", format_bytes(bytes)), text, self.width)
    }

    /// The code at a place, if it is the program's own.
    fn quote(&self, place: &Place, indent: &str) -> Option<Line> {
        self.quote_around(&place.file, place.line, "", indent)
    }

    fn quote_op(&self, origin: &Origin, indent: &str) -> Option<Line> {
        self.quote_around(&origin.file, origin.line, &origin.op, indent)
    }

    /// Code that is too long loses its end or, if `op` would go with that, its start.
    fn quote_around(&self, file: &str, line: u32, op: &str, indent: &str) -> Option<Line> {
        let code = (self.code)(file, line)?;
        let show = |code: &str| beside(Tone::Code, &format!("{indent}{code}"));
        if !self.cuts_code {
            return Some(show(&code));
        }
        let call = format!("{op}(");
        let mut quoted = show(&code).cut(self.width);
        if let Some(start) = code.find(&call).filter(|_| !op.is_empty()) {
            let mut later = (1..=start).filter_map(|skipped| code.get(skipped..));
            while !quoted.text().contains(&call)
                && let Some(rest) = later.next()
            {
                quoted = show(&format!("…{rest}")).cut(self.width);
            }
        }
        Some(quoted)
    }
}

fn place(origin: &Origin) -> String {
    if origin.file.is_empty() {
        return origin.op.clone();
    }
    let at = file_and_line(&origin.file, origin.line);
    match origin.op.as_str() {
        Origin::NOT_WATCHED => format!("an unwatched step of the loop at {at}"),
        op => format!("{op} at {at}"),
    }
}

/// A line with nothing in the margin.
fn beside(tone: Tone, text: &str) -> Line {
    tone.line(format!("{:MARGIN$}{text}", ""))
}
