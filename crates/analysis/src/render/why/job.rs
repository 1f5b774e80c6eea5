//! A user's own job, in words.

use super::job_charts::charts;
use super::paths::{self, Quoter};
use super::{Page, place, segments, shapes, streams};
use crate::render::{Line, Tone, WIDTH, blank, count};
use crate::why::Lesson;
use crate::why::{Answer, Diagnosis, Explanation, Fit, Holder, Input, Split};
use record::script::StepKind;
use record::{Moment, format_bytes};

pub struct Report<'a> {
    pub diagnosis: &'a Diagnosis,
    /// The code on a line of one of the user's files.
    pub code: &'a dyn Fn(&str, u32) -> Option<String>,
    /// The book's page on the cause, if one was found.
    pub lesson: Option<Lesson>,
    pub width: usize,
}

impl Report<'_> {
    /// All of it, for the terminal.
    pub fn lines(&self) -> Vec<Line> {
        paragraphs([self.heading(), self.chart(), self.body()])
    }

    /// What comes below the curve.
    pub fn body(&self) -> Vec<Line> {
        let Diagnosis { problem, peak, segments, .. } = self.diagnosis;
        // Where something is wrong, the holders of that are the news, and those of the peak much the same.
        let is_a_snapshot = self.diagnosis.script.is_none();
        let peak_holders = peak.as_ref().filter(|_| problem.is_none() || is_a_snapshot);
        let blocks_at_the_end = segments.as_ref().filter(|_| is_a_snapshot && peak.is_none());
        let problem_holders = Vec::from_iter(problem.iter().flat_map(|it| self.explained(it)));
        // Where a job that is too large happens to run out says less than what it needs.
        let needed =
            self.diagnosis.needed().filter(|_| self.diagnosis.is_too_large() == Some(true));
        let (before_the_peak, after_the_fit) = match needed {
            Some(needed) => (Vec::new(), paragraphs([self.explained(needed), problem_holders])),
            None => (problem_holders, Vec::new()),
        };
        paragraphs([
            self.findings(),
            self.unreached(),
            before_the_peak,
            self.peak(),
            self.each_peak(),
            self.guests(),
            self.fit(),
            after_the_fit,
            peak_holders
                .into_iter()
                .chain(blocks_at_the_end)
                .flat_map(|it| self.explained(it))
                .collect(),
            segments.iter().flat_map(|moment| self.segments(moment)).collect(),
            self.lesson(),
            self.limits(),
        ])
    }

    pub(super) fn text(&self, tone: Tone, text: &str) -> Vec<Line> {
        tone.wrapped("", text, self.width)
    }

    pub(super) fn page<'a>(&'a self, explanation: &'a Explanation) -> Page<'a> {
        Page {
            explanation,
            code: self.code,
            width: self.width,
            cuts_code: false,
            most_holders: 8,
            most_parts: 6,
        }
    }

    /// What was run or read, and what its steps are.
    pub fn heading(&self) -> Vec<Line> {
        let Diagnosis { name, input, script, curve, .. } = self.diagnosis;
        let steps = count(curve.last_step(), "step");
        let Input::Script { pytorch, is_simulated, card, .. } = input else {
            let found = match input {
                Input::Snapshot { timeline: None } => {
                    "It has no history, so it shows one moment.".to_owned()
                }
                _ if curve.last_step() == 0 => {
                    "No steps were found in it. What repeats may be layers, tokens or parameters."
                        .to_owned()
                }
                _ => format!("Its history has {steps}."),
            };
            return [
                self.text(Tone::Heading, &format!("{name}: a memory snapshot")),
                self.text(Tone::Plain, &found),
            ]
            .concat();
        };

        let script = script.clone().unwrap_or_default();
        let on = match &script.gpu {
            Some(gpu) if !is_simulated => format!("on {gpu}"),
            _ if *is_simulated => format!("on a simulated {}", card.unwrap_or("GPU")),
            _ => "on the GPU".to_owned(),
        };
        let mut lines = self.text(Tone::Heading, &format!("{name}: PyTorch {pytorch}, {on}"));
        lines.extend(self.chosen_ranks());
        if let Some(source) = script.step_source {
            let what = match source.kind {
                StepKind::Optimizer => "an update of the optimizer",
                StepKind::Loop => "an iteration of the loop",
                StepKind::Calls => "a call of the model",
                StepKind::Tokens => "a token that is generated",
            };
            let at = source
                .places
                .first()
                .map(|it| format!(" at {}", record::cell::file_and_line(&it.file, it.line)))
                .unwrap_or_default();
            let end = self.why_it_was_stopped();
            lines.extend(self.text(Tone::Plain, &format!("{steps}, each {what}{at}.{end}")));
        } else if curve.out_of_memory {
            lines.extend(self.text(Tone::Plain, "It ran out before any step was complete."));
        } else if self.diagnosis.has_run() {
            lines.extend(
                self.text(
                    Tone::Plain,
                    "No steps were found: no optimizer ran, and no loop repeated.",
                ),
            );
        }
        lines
    }

    fn chart(&self) -> Vec<Line> {
        let Some(chart) = charts(self.diagnosis).into_iter().next() else { return Vec::new() };
        let drawing =
            chart.lines(self.width.min(WIDTH), 8).into_iter().map(|line| Tone::Plain.line(line));
        drawing.chain([Tone::Faint.line(chart.legend())]).collect()
    }

    fn explained(&self, explanation: &Explanation) -> Vec<Line> {
        let page = self.page(explanation);
        let mut lines = self.text(Tone::Heading, &self.moment(explanation));
        match explanation.moment {
            Moment::Heap { .. } => {
                let mut quoter = Quoter::new(&page);
                for growth in explanation.heap.iter().take(page.most_holders) {
                    let path = growth.path.as_deref().unwrap_or_default();
                    let whose = if growth.is_a_librarys { ", a library's global" } else { "" };
                    lines.extend(page.row(
                        Tone::Plain,
                        growth.bytes,
                        &format!("a step in {path}{whose}"),
                    ));
                    lines.extend(quoter.lines(growth.lines.iter().take(2).cloned()));
                }
            }
            Moment::Reserved { .. } => lines.extend(segments::lines(&page)),
            Moment::OutOfMemory => lines.extend(self.oom(&page)),
            _ => lines.extend(paths::lines(&page)),
        }
        let is_larger = |holder: &Holder| {
            let usual = |part| shapes::in_a_usual_step(explanation, holder, part);
            holder.parts.iter().any(|part| usual(part).is_some())
        };
        if let Some(usual) = &explanation.usual
            && explanation.holders.iter().any(is_larger)
        {
            let text = format!(
                "This step's tensors are far larger than those of a usual step, which peaks at {}.",
                format_bytes(usual.on_device().counters.allocated)
            );
            lines.extend(self.text(Tone::Bad, &text));
        }
        lines
    }

    /// The holders, and the sum that shows why the request failed.
    fn oom(&self, page: &Page<'_>) -> Vec<Line> {
        let Explanation { capture, .. } = page.explanation;
        let mut lines = match self.diagnosis.is_too_large() {
            // The holders of the whole peak are above.
            Some(true) => paths::lines(&Page { most_holders: 3, most_parts: 2, ..*page }),
            _ => paths::lines(page),
        };
        lines.extend(segments::unusable(page));
        let Some(request) = &capture.allocation else { return lines };
        lines.extend(page.row(
            Tone::Bad,
            capture.bytes_wanted(),
            &format!("more was wanted by {}", place(&request.origin)),
        ));
        lines.extend(Quoter::new(page).stack(&request.origin, &request.callers));

        let device = page.explanation.on_device();
        let [allocated, unusable, wanted] =
            [device.counters.allocated, device.free_bytes(), capture.bytes_wanted()];
        let sum = format!(
            "{} allocated + {} reserved but unusable + {} wanted = {}, which {}is more than it could have.",
            format_bytes(allocated),
            format_bytes(unusable),
            format_bytes(wanted),
            format_bytes(device.counters.reserved.saturating_add(wanted)),
            if device.has_expandable_segments() { "in whole pages " } else { "" }
        );
        lines.extend(self.text(Tone::Plain, &sum));
        if self.diagnosis.is_fragmented() {
            lines.push(blank());
            lines
                .extend(self.text(Tone::Heading, "There was room, but in pieces (fragmentation):"));
            lines.extend(segments::lines(page));
            if self.diagnosis.is_too_large().is_none() {
                let text = "That is so for this request. Whether the rest of the job would fit is unknown.";
                lines.extend(self.text(Tone::Plain, text));
            }
        } else {
            lines.extend(streams::lines(page));
        }
        lines
    }

    fn moment(&self, explanation: &Explanation) -> String {
        let Explanation { moment, capture, device, .. } = explanation;
        let on =
            if capture.devices.len() > 1 { format!(" on device {device}") } else { String::new() };
        let last = self.diagnosis.curve.last_step();
        let is_needed = self.diagnosis.needed().is_some_and(|it| std::ptr::eq(it, explanation));
        let during = match capture.steps {
            Some(0) if is_needed => ", during step 1".to_owned(),
            // That run got further than this one.
            Some(done) if is_needed => format!(", after {}", count(done, "step")),
            Some(done) if done < last => format!(", during step {}", done + 1),
            Some(done) if done > 0 => format!(", after step {done}"),
            _ => String::new(),
        };
        let running = capture
            .allocation
            .as_ref()
            .map(|it| format!(", in {}", place(&it.origin)))
            .unwrap_or_default();
        match moment {
            Moment::AfterStep { step } => format!("After step {step}{on}, what has been growing:"),
            Moment::Heap { .. } => "On the host, what has been growing:".to_owned(),
            Moment::End => format!("At the end{on}:"),
            Moment::Allocated { .. } if is_needed => format!("At that peak{on}{during}{running}:"),
            Moment::Allocated { .. } => format!("At the peak{on}{during}{running}:"),
            Moment::Reserved { .. } => format!("When the most was reserved{on}{during}:"),
            Moment::OutOfMemory if last == 0 => format!("When it ran out{on}:"),
            Moment::OutOfMemory => format!("When it ran out{on}, after {}:", count(last, "step")),
        }
    }

    fn segments(&self, explanation: &Explanation) -> Vec<Line> {
        let when = if explanation.moment == Moment::End {
            "at the end"
        } else {
            "when the most was reserved"
        };
        let page = Page { most_holders: 4, ..self.page(explanation) };
        [
            self.text(Tone::Heading, &format!("The segments {when}, and what pins them:")),
            segments::lines(&page),
        ]
        .concat()
    }

    /// A figure, and the rows that add up to it.
    fn peak(&self) -> Vec<Line> {
        let summary = self.diagnosis.summary();
        let moment = self.diagnosis.split_moment();
        let counters = moment.map(|it| it.on_device().counters).unwrap_or_default();
        let allocated = format_bytes(counters.allocated);
        let text = match (moment, summary.peak_requested, summary.peak_reserved) {
            _ if self.diagnosis.needed().is_some() => {
                format!("Given the room, it peaks at {allocated} allocated.")
            }
            (Some(oom), ..) if oom.moment == Moment::OutOfMemory => {
                format!("When it ran out, it had {allocated} allocated. It needs more than that.")
            }
            (_, Some(requested), Some(reserved @ 1..)) => {
                let in_use = match summary.peak_allocated {
                    Some(allocated) => format!("{} allocated", format_bytes(allocated)),
                    None => format!("{} requested", format_bytes(requested)),
                };
                format!("The peak is {in_use}, and {} reserved.", format_bytes(reserved))
            }
            _ => return Vec::new(),
        };
        let mut lines = self.text(Tone::Heading, &text);
        let Some(split) = self.diagnosis.split() else { return lines };
        let Split { parameters, gradients, optimizer_state, saved_activations, workspace, rest } =
            split;
        let mut rows = vec![
            (parameters, "parameters"),
            (gradients, "gradients"),
            (optimizer_state, "optimizer state"),
            (saved_activations, "saved activations"),
            (workspace, "cuBLAS's workspaces"),
            (rest, "inputs, outputs, other tensors and working memory"),
        ];
        rows.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
        let rounding = counters.allocated.saturating_sub(counters.requested);
        rows.extend((rounding > 0).then_some((rounding, "the allocator's rounding")));
        let row = |(bytes, name)| Tone::Plain.line(format!("{:>9}  {name}", format_bytes(bytes)));
        lines.extend(rows.into_iter().map(row));
        lines
    }

    /// Whether it fits the card or the size that is known.
    pub(crate) fn fit(&self) -> Vec<Line> {
        let input = &self.diagnosis.input;
        let (Input::Script { trial: Some(trial), .. }, Some(fit), true) =
            (input, Fit::of(self.diagnosis), self.diagnosis.has_run())
        else {
            return Vec::new();
        };
        let size = format_bytes(fit.available);
        let room = match &trial.budget.card {
            Some(card) => format!("the {card}'s {size}"),
            None => size,
        };
        let (tone, answer) = match fit.answer {
            Answer::Fits => (Tone::Good, format!("It fits in {room}.")),
            Answer::DoesNotFit => (Tone::Bad, format!("It does not fit in {room}.")),
            Answer::Unknown => (Tone::Heading, format!("Whether it fits in {room} is unknown.")),
        };
        [self.text(tone, &answer), self.text(Tone::Plain, &fit.reasons.join(" "))].concat()
    }

    fn lesson(&self) -> Vec<Line> {
        let Some(lesson) = &self.lesson else { return Vec::new() };
        Tone::Code.wrapped(
            "Lesson: ",
            &format!("\"{}\", in {}", lesson.title, lesson.address),
            self.width,
        )
    }
}

/// Joins the parts that have any lines, with a blank one between them.
pub(super) fn paragraphs(parts: impl IntoIterator<Item = Vec<Line>>) -> Vec<Line> {
    Vec::from_iter(parts.into_iter().filter(|lines| !lines.is_empty())).join(&blank())
}
