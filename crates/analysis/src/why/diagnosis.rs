//! All that is found out about a user's own job, from its script or from a snapshot of it.

use super::question::peak;
use super::{
    Cause, Explanation, HeapGrowth, Outlook, Question, Ranks, Split, Trial, explain,
    explain_the_peak,
};
use crate::findings::{Counter, Finding, Verdict, growth, without_reference};
use record::script::{Doubt, DoubtKind, Ending, Role, Script, Variable};
use record::{Curve, Moment, Place, Record};
use serde::Serialize;

#[derive(Clone)]
pub enum Input {
    Script {
        /// The version of PyTorch.
        pytorch: String,
        is_simulated: bool,
        /// The card that is simulated, if the user has named one.
        card: Option<&'static str>,
        /// `None` if no capacity is known.
        trial: Option<Trial>,
        /// The head and the tail of what it printed.
        output: String,
    },
    /// One that was taken without recording the history has no timeline.
    Snapshot { timeline: Option<Timeline> },
}

/// A snapshot's history in equal parts.
#[derive(Clone)]
pub struct Timeline {
    pub curve: Curve,
    /// As in `12.5s`, or `900 events` where they have no times.
    pub duration: String,
}

pub struct Diagnosis {
    /// The file, as the user would type it.
    pub name: String,
    pub input: Input,
    pub curve: Curve,
    pub script: Option<Script>,
    /// The device with the highest peak.
    pub device: usize,
    pub findings: Vec<Finding>,
    /// Growth that is too slow to matter, and what keeps it.
    pub harmless: Option<Finding>,
    pub harmless_holder: Option<Variable>,
    /// For the largest growth on a device, harmless or not.
    pub outlook: Option<Outlook>,
    /// Of the first finding about memory. Where there is none, the peak is all that there is to explain.
    pub problem: Option<Explanation>,
    pub peak: Option<Explanation>,
    /// A moment at which the segments are worth seeing, besides those two.
    pub segments: Option<Explanation>,
    /// `None` unless the job has ranks. All else is then of one of them.
    pub ranks: Option<Ranks>,
}

/// Bytes on the fullest device; `None` where the input cannot tell.
#[derive(Default, Serialize)]
pub struct Summary {
    pub steps: Option<usize>,
    pub growth_per_step: Option<u64>,
    pub peak_requested: Option<u64>,
    pub peak_allocated: Option<u64>,
    pub peak_reserved: Option<u64>,
    pub end_allocated: Option<u64>,
    pub end_reserved: Option<u64>,
}

impl Diagnosis {
    /// The record has the captures of the second run too. `ending` is for an input that is no script.
    pub fn new(name: String, input: Input, record: Record, ending: Option<Finding>) -> Self {
        let mut findings =
            Vec::from_iter(ending.into_iter().chain(without_reference::findings(&record)));
        let device = without_reference::fullest_device(&record.curve);
        let is_snapshot = matches!(input, Input::Snapshot { .. });
        let at = |moment| explain(&record, Question { finding: None, moment, device }, &[]);
        let mut problem = findings.iter().find_map(|it| explain_finding(&record, it, device));
        let mut harmless = growth::growths(&record).harmless.into_iter().next();
        if findings.len() == 1 && problem.take_if(|it| is_a_sweep_of_widths(&record, it)).is_some()
        {
            let message = "Its later models are larger, and the earlier ones are freed.".to_owned();
            harmless = findings.pop().map(|it| Finding { message, measure: None, ..it });
        }
        let of_the_harmless = harmless.as_ref().and_then(|it| explain_finding(&record, it, device));
        let room = match &input {
            Input::Script { trial: Some(trial), .. } => Some(trial.budget.room().usual),
            _ => None,
        };
        let limit = record.script.as_ref().zip(problem.as_ref()).and_then(limit_of_the_growth);
        let mut growing = findings.iter().chain(harmless.iter().filter(|_| findings.is_empty()));
        let outlook = growing.find_map(|finding| Outlook::of(&record, finding, room, limit));
        let most_reserved = peak(&record.curve, Counter::Reserved, device);
        let segments = at(if is_snapshot { Moment::End } else { most_reserved });
        let about_segments = |it: &Explanation| match it.moment {
            Moment::OutOfMemory => it.is_fragmented(),
            moment => matches!(moment, Moment::Reserved { .. }),
        };
        Self {
            segments: segments.filter(|_| !problem.as_ref().is_some_and(about_segments)),
            peak: explain_the_peak(&record),
            curve: record.curve,
            script: record.script,
            name,
            input,
            device,
            findings,
            harmless,
            harmless_holder: of_the_harmless.as_ref().and_then(main_suspect).cloned(),
            outlook,
            problem,
            ranks: None,
        }
    }

    pub fn verdict(&self) -> &'static str {
        let is_too_short = self.script.is_none() && self.curve.last_step() < 3;
        match self.findings.first() {
            Some(_) if self.guess_behind_the_growth().is_some() => "unknown",
            Some(finding) if finding.verdict == Verdict::Grows && self.may_stop_growing() => {
                "unknown"
            }
            Some(finding) => finding.verdict.name(),
            None if is_too_short || self.doubts().next().is_some() => "unknown",
            None => "steady",
        }
    }

    /// What the whole job may do, and the run has not. A run that has failed has answered for the job.
    pub fn doubts(&self) -> impl Iterator<Item = &Doubt> {
        let script = self.script.iter().filter(|script| script.ending.has_got_through());
        script.flat_map(|script| &script.reached.doubts).filter(|it| it.kind != DoubtKind::Size)
    }

    /// Whether what grows has a limit, which comes before the card is full.
    fn may_stop_growing(&self) -> bool {
        let limit = self.script.as_ref().zip(self.problem.as_ref()).and_then(limit_of_the_growth);
        limit.is_some_and(|step| self.outlook.is_none_or(|it| step < it.runs_out_at_step))
    }

    /// The test of a made-up value under which all that grows is stored, if there is one.
    pub fn guess_behind_the_growth(&self) -> Option<&Place> {
        let is_growth = self.findings.first()?.verdict == Verdict::Grows;
        let problem =
            self.problem.as_ref().filter(|it| matches!(it.moment, Moment::AfterStep { .. }));
        let places = &main_suspect(problem.filter(|_| is_growth)?)?.set_at;
        let guess = self.script.as_ref()?.reached.guesses.iter().find(|guess| {
            let lines = guess.first_line..=guess.last_line;
            let is_under_it = |it: &Place| it.file == guess.test.file && lines.contains(&it.line);
            !places.is_empty() && places.iter().all(is_under_it)
        });
        guess.map(|guess| &guess.test)
    }

    /// Whether it got to its end, or as far as it was asked to, or ran out of memory.
    pub fn has_run(&self) -> bool {
        let ending = self.script.as_ref().map(|script| &script.ending);
        !matches!(ending, Some(Ending::Raised { .. } | Ending::TimedOut { .. }))
    }

    pub fn explanation(&self) -> Option<&Explanation> {
        self.problem.as_ref().or(self.peak.as_ref()).or(self.segments.as_ref())
    }

    pub fn cause(&self) -> Option<Cause> {
        let on_one_gpu = match self.oom() {
            Some(oom) => Cause::of_oom(self, oom),
            None => Cause::of(self.explanation()?),
        };
        // The weakest of those clues is a name, and a gathered tensor has one too.
        let strong = on_one_gpu.filter(|it| *it != Cause::NamedActivation);
        strong.or_else(|| Cause::of_scheme(self)).or(on_one_gpu)
    }

    /// The moment when memory ran out, if that is what is wrong.
    pub fn oom(&self) -> Option<&Explanation> {
        self.problem.as_ref().filter(|it| it.moment == Moment::OutOfMemory)
    }

    /// For a job that ran out, its peak in a run with no limit.
    pub fn needed(&self) -> Option<&Explanation> {
        let Input::Script { trial: Some(trial), .. } = &self.input else { return None };
        trial.needed.as_deref()
    }

    /// Whether the job's tensors alone would fill the room that it has; `None` if no run got through.
    pub fn is_too_large(&self) -> Option<bool> {
        let Input::Script { trial: Some(trial), .. } = &self.input else { return None };
        Some(trial.whole?.allocated > trial.budget.room().usual)
    }

    /// Whether it ran out only because its free memory was in pieces.
    pub fn is_fragmented(&self) -> bool {
        self.oom().is_some_and(|oom| {
            let device = oom.on_device();
            // Any full device has some free pieces. With the job's peak unknown, they must be a notable share.
            let is_nearly_full = device.free_bytes() < device.counters.reserved / 10;
            oom.is_fragmented() && !self.is_too_large().unwrap_or(is_nearly_full)
        })
    }

    /// The moment that `split` is of: the peak that the job needs, or else when memory ran out.
    pub fn split_moment(&self) -> Option<&Explanation> {
        // A snapshot does not say what a block is for.
        self.script.as_ref().and(self.needed().or(self.peak.as_ref()).or(self.oom()))
    }

    pub fn split(&self) -> Option<Split> {
        self.split_moment().map(Split::of)
    }

    pub fn summary(&self) -> Summary {
        let Self { curve, device, .. } = self;
        let end = curve.end.as_ref().map(|end| end.device(*device));
        let has_history =
            end.is_some() && !matches!(self.input, Input::Snapshot { timeline: None });
        let peak = |counter: fn(record::Counters) -> u64| {
            has_history.then(|| curve.highest(|sample| counter(sample.device(*device))))
        };
        let steps = curve.last_step();
        let growth =
            growth::growth_per_step(Counter::Requested, curve, self.script.as_ref(), *device);
        Summary {
            steps: (steps > 0 || self.script.is_some()).then_some(steps),
            growth_per_step: (steps >= 3).then_some(growth.round() as u64),
            peak_requested: peak(|counters| counters.peak_requested),
            // A snapshot's history has the sizes that were asked for, and not those of the blocks.
            peak_allocated: peak(|counters| counters.peak_allocated)
                .filter(|_| self.script.is_some()),
            peak_reserved: peak(|counters| counters.peak_reserved),
            end_allocated: end.map(|counters| counters.allocated),
            end_reserved: end.map(|counters| counters.reserved),
        }
    }
}

/// The step at which what grows is full, if it has a limit.
fn limit_of_the_growth((script, explanation): (&Script, &Explanation)) -> Option<u64> {
    let on_the_host = explanation.heap.first().and_then(|growth| growth.path.as_ref());
    let path = on_the_host.or(main_suspect(explanation).map(|variable| &variable.path))?;
    let is_in = |queue: &str| path.starts_with(queue.split(" (in ").next().unwrap_or(queue));
    script.reached.doubts.iter().find(|doubt| doubt.queue.as_deref().is_some_and(is_in))?.step
}

/// Whether the whole job has run, and what has grown is only the size of its weights, not their number.
fn is_a_sweep_of_widths(record: &Record, growth: &Explanation) -> bool {
    let suspects = || growth.holders.iter().filter(|holder| holder.suspect);
    let mut variables = suspects().filter_map(|holder| holder.variable.as_ref());
    record.script.as_ref().is_some_and(|script| matches!(script.ending, Ending::Finished))
        && matches!(growth.moment, Moment::AfterStep { .. })
        && main_suspect(growth).is_some_and(|variable| variable.role != Role::Other)
        && variables.any(|variable| variable.role == Role::Parameter)
        && suspects().all(|holder| !holder.gains_handles && holder.nodes == 0)
}

fn main_suspect(explanation: &Explanation) -> Option<&Variable> {
    explanation.holders.iter().find(|holder| holder.suspect)?.variable.as_ref()
}

fn explain_finding(record: &Record, finding: &Finding, fullest: usize) -> Option<Explanation> {
    let last_step = record.curve.last_step();
    let counter = finding.measure.map(|measure| measure.counter);
    let moment = match (finding.verdict, counter) {
        (Verdict::OutOfMemory, _) => Moment::OutOfMemory,
        (Verdict::LeftBehind, _) => Moment::End,
        (Verdict::Grows, Some(Counter::Reserved)) => {
            peak(&record.curve, Counter::Reserved, finding.measure?.device)
        }
        // The host's containers need no capture, but an explanation has one.
        (Verdict::Grows, Some(Counter::HostHeap)) => {
            peak(&record.curve, Counter::Allocated, fullest)
        }
        (Verdict::Grows, _) => {
            Moment::AfterStep { step: growth::step_that_shows(record, finding.measure?) }
        }
        _ => return None,
    };
    let device = finding.measure.map_or(0, |measure| measure.device);
    let question = Question { finding: Some(finding.clone()), moment, device };
    let mut explanation = explain(record, question, &[])?;

    if moment == Moment::End {
        // Unlike an exercise's, a script's variables are still alive at its end, and are no leak.
        for holder in &mut explanation.holders {
            holder.suspect = holder.variable.as_ref().is_none_or(without_reference::is_left_behind);
        }
    }
    if counter == Some(Counter::HostHeap) {
        explanation.moment = Moment::Heap { step: last_step, last_step };
        explanation.heap = record.script.as_ref().map(host_growth).unwrap_or_default();
    }
    Some(explanation)
}

/// The collections that grow, fastest first.
fn host_growth(script: &Script) -> Vec<HeapGrowth> {
    let mut rows = Vec::from_iter(script.host.iter().map(|growth| HeapGrowth {
        bytes: growth.bytes_per_step,
        blocks: 1,
        lines: growth.places.clone(),
        path: Some(growth.path.clone()),
        is_a_librarys: growth.is_a_librarys,
    }));
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    rows
}
