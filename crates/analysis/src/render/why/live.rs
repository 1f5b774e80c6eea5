//! A running process's memory, in words: the answer of `leaklings.why()`.

use super::job::paragraphs;
use super::paths::{self, Quoter};
use super::{Page, letting_go, place, segments};
use crate::findings::without_reference::{devices, fullest_device};
use crate::render::{Line, Tone, WIDTH, count};
use crate::why::live::{DeviceHolders, Process, Sources, Unreached, Watch};
use record::chart::{Chart, Panel};
use record::{Allocation, Link, Moment, Sample, format_bytes};

const NO_PYTORCH: &str = "This process has not imported PyTorch, so it has no tensors to explain.";
const NO_GPU: &str = "PyTorch has no GPU memory in this process, so there is nothing to explain. \
    With no GPU, `leaklings why train.py` runs a script or a notebook on a simulated one.";
const NO_LINES: &str = "For each tensor's line, run its code inside `with leaklings.watch():`.";
const UNSEEN: &str = "Some memory was allocated by no op, as `torch.compile`'s code does it. \
    Its lines may be missing or wrong, and a peak in it may be missed. `leaklings why` follows compiled code.";

pub struct Report<'a> {
    pub process: &'a Process,
    pub devices: &'a [DeviceHolders],
    pub sources: &'a Sources,
    pub width: usize,
}

impl Report<'_> {
    /// All of it, for the terminal.
    pub fn lines(&self) -> Vec<Line> {
        let chart = self.chart().map_or(Vec::new(), |chart| {
            let drawing = chart.lines(self.width.min(WIDTH), 8).into_iter();
            drawing
                .map(|it| Tone::Plain.line(it))
                .chain([Tone::Faint.line(chart.legend())])
                .collect()
        });
        paragraphs([self.heading(), chart, self.body()])
    }

    fn text(&self, tone: Tone, text: &str) -> Vec<Line> {
        tone.wrapped("", text, self.width)
    }

    pub fn heading(&self) -> Vec<Line> {
        let Process { pytorch, gpus, is_simulated, watch, .. } = self.process;
        let Some(pytorch) = pytorch else { return self.text(Tone::Plain, NO_PYTORCH) };
        let Some(gpu) = gpus.first() else { return self.text(Tone::Plain, NO_GPU) };
        let on = if *is_simulated { "a simulated GPU" } else { &gpu.name };
        let mut lines = self.text(Tone::Heading, &format!("PyTorch {pytorch}, on {on}"));
        if let Some(watch) = watch {
            let text = match watch.has_steps() {
                true => format!(
                    "{} were watched, each an update of an optimizer.",
                    count(watch.steps.len() - 1, "step")
                ),
                false => format!("The watched code ran {} on the GPU.", count(watch.ops, "op")),
            };
            lines.extend(self.text(Tone::Plain, &text));
        }
        lines
    }

    /// The allocated bytes of the fullest device, inside `watch`.
    pub fn chart(&self) -> Option<Chart> {
        let watch = self.process.watch.as_ref().filter(|watch| watch.ops > 0)?;
        let curve = watch.curve();
        let device = fullest_device(&curve);
        let of = |it: &Sample| (it.device(device).allocated, it.device(device).peak_allocated);
        let (levels, peaks) = curve.samples.iter().map(of).unzip();
        let title = if devices(&curve) > 1 { format!("device {device}") } else { String::new() };
        Some(Chart {
            counter: "allocated".to_owned(),
            bytes: true,
            panels: vec![Panel { title, levels, peaks, end: curve.end.as_ref().map(of) }],
            budget: None,
            duration: (!watch.has_steps()).then(|| count(watch.ops, "op")),
        })
    }

    /// What comes below the curve.
    pub fn body(&self) -> Vec<Line> {
        let mut parts = Vec::from_iter(self.process.watch.iter().map(|it| self.course(it)));
        for device in self.devices {
            parts.extend([self.holders(device), self.rest_of_the_card(device)]);
        }
        let ways = letting_go::ways(self.devices, self.process.prompt);
        let ways = ways.iter().flat_map(|way| Tone::Plain.wrapped("→ ", way, self.width));
        parts.extend([ways.collect(), self.limits()]);
        paragraphs(parts)
    }

    /// The growth and the peak of the watched code.
    fn course(&self, watch: &Watch) -> Vec<Line> {
        let mut lines = Vec::new();
        for finding in self.process.findings() {
            let label = format!("✗ {}: ", finding.verdict);
            lines.extend(Tone::Bad.wrapped(&label, &finding.message, self.width));
        }
        let (Some(at), Some(any)) = (&watch.peak_at, self.devices.first()) else { return lines };
        let peak = watch.curve().highest(|sample| sample.device(at.device).peak_allocated);
        let text = format!("Its peak was {} allocated{}.", format_bytes(peak), within(at));
        lines.extend(self.text(Tone::Plain, &text));
        lines.extend(self.on_a_page(any, |page| Quoter::new(page).stack(&at.origin, &at.callers)));
        lines
    }

    fn on_a_page<T>(&self, device: &DeviceHolders, write: impl FnOnce(&Page<'_>) -> T) -> T {
        write(&Page {
            explanation: &device.explanation,
            code: &|file, line| self.sources.line(file, line),
            width: self.width,
            cuts_code: false,
            most_holders: 10,
            most_parts: 6,
        })
    }

    fn holders(&self, device: &DeviceHolders) -> Vec<Line> {
        let explanation = &device.explanation;
        let on = match explanation.capture.devices.len() {
            1 => String::new(),
            _ => format!(" on device {}", explanation.device),
        };
        let heading = match explanation.moment {
            Moment::OutOfMemory => format!("When it ran out{on}:"),
            _ => format!("What holds the memory{on} now:"),
        };
        [self.text(Tone::Heading, &heading), self.rows(device)].concat()
    }

    /// They add up to the requested bytes.
    pub(super) fn rows(&self, device: &DeviceHolders) -> Vec<Line> {
        let Unreached { likely_workspaces, unattributed } = device.unreached;
        let unreached = [
            (
                Tone::Plain,
                unattributed,
                "unattributed: no Python object leads to it, so C++ code or an extension holds it",
            ),
            (Tone::Faint, likely_workspaces, "most likely cuBLAS's workspaces, which are no leak"),
        ];
        self.on_a_page(device, |page| {
            let mut lines = paths::lines(page);
            let total = lines.iter().rposition(|line| line.tone() == Tone::Heading).unwrap_or(0);
            let rows = unreached.into_iter().filter(|(_, bytes, _)| *bytes > 0);
            let rows = rows.flat_map(|(tone, bytes, text)| page.row(tone, bytes, text));
            lines.splice(total..total, rows);
            lines
        })
    }

    /// The figures of `nvidia-smi` and of an OOM's message, which are larger than the tensors'.
    fn rest_of_the_card(&self, device: &DeviceHolders) -> Vec<Line> {
        let explanation = &device.explanation;
        let Some(gpu) = self.process.gpu(explanation.device) else { return Vec::new() };
        let counters = explanation.on_device().counters;
        let [allocated, reserved, capacity] =
            [counters.allocated, counters.reserved, gpu.capacity].map(format_bytes);
        let mut text = format!(
            "PyTorch has {allocated} allocated, and {reserved} reserved, of the card's {capacity}."
        );
        let outside = gpu.capacity.saturating_sub(gpu.free + counters.reserved);
        if outside > 0 {
            let outside = format_bytes(outside);
            text += &format!(" CUDA contexts, libraries and other processes have {outside}.");
        }
        let mut lines = self.text(Tone::Plain, &text);

        let failed = explanation.capture.allocation.as_ref();
        let oom = failed.or(self.process.oom.as_ref()).filter(|it| it.device == gpu.device);
        if let Some(oom @ Allocation { size: Some(size @ 1..), .. }) = oom {
            let text = format!(
                "The last OOM came when {} more was wanted{}.",
                format_bytes(*size),
                within(oom)
            );
            lines.extend(self.text(Tone::Bad, &text));
            self.on_a_page(device, |page| {
                lines.extend(Quoter::new(page).stack(&oom.origin, &oom.callers));
                // Only a capture from that very moment has the free blocks as they were.
                lines.extend(failed.map_or(Vec::new(), |_| segments::unusable(page)));
            });
        }
        lines
    }

    fn limits(&self) -> Vec<Line> {
        let Process { watch, caveats, .. } = self.process;
        let blocks = self.devices.iter().flat_map(|it| it.explanation.on_device().blocks());
        let held = blocks.filter(|block| !matches!(block.link, Link::None | Link::Workspace));
        let origins = Vec::from_iter(held.filter_map(|block| block.origin.as_ref()));
        let has_no_lines = !origins.is_empty() && origins.iter().all(|it| it.file.is_empty());
        let own = match watch {
            Some(watch) => watch.has_unseen_allocations.then_some(UNSEEN),
            None => has_no_lines.then_some(NO_LINES),
        };
        let texts = own.into_iter().chain(caveats.iter().map(|caveat| caveat.text.as_str()));
        texts.flat_map(|text| self.text(Tone::Faint, text)).collect()
    }
}

/// `, in mm at train.py:7`, as far as that is known.
pub(super) fn within(allocation: &Allocation) -> String {
    let origin = &allocation.origin;
    match (origin.op.as_str(), origin.file.as_str()) {
        ("", "") => String::new(),
        ("", file) => format!(", at {}", record::cell::file_and_line(file, origin.line)),
        _ => format!(", in {}", place(origin)),
    }
}
