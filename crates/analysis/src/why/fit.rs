//! Whether a job fits a card. Part of a card goes to the CUDA context, whose size is an estimate.

use super::{Diagnosis, Explanation, Input};
use crate::findings::{Counter, Verdict, without_reference};
use record::script::{DoubtKind, Reached};
use record::{Curve, Moment, format_bytes};
use serde::Serialize;
use std::sync::Arc;

/// The memory that a job is held against.
#[derive(Clone, Debug)]
pub struct Budget {
    /// As in `NVIDIA L4`; `None` where only a size is known.
    pub card: Option<String>,
    /// What the driver reports as the card's total.
    pub capacity: Estimate,
    /// What the process takes besides PyTorch's allocator.
    pub context: Estimate,
    /// NCCL's buffers, which are outside the allocator too.
    pub nccl: Estimate,
    /// What other ranks put on this one's GPU, with their contexts.
    pub guests: Estimate,
    /// By how much the allocator's own figures may be off, either way, where they rest on a model.
    pub error: u64,
}

/// Bytes that differ from one machine to the next.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub least: u64,
    pub usual: u64,
    pub most: u64,
}

impl Estimate {
    pub const fn exactly(bytes: u64) -> Self {
        Self { least: bytes, usual: bytes, most: bytes }
    }

    pub fn plus(self, other: Self) -> Self {
        let Self { least, usual, most } = other;
        Self { least: self.least + least, usual: self.usual + usual, most: self.most + most }
    }

    pub fn times(self, count: u64) -> Self {
        Self { least: self.least * count, usual: self.usual * count, most: self.most * count }
    }
}

impl Budget {
    /// All that is not the allocator's.
    pub fn outside(&self) -> Estimate {
        self.context.plus(self.nccl).plus(self.guests)
    }

    /// What is left for PyTorch's allocator.
    pub fn room(&self) -> Estimate {
        let (capacity, outside) = (self.capacity, self.outside());
        Estimate {
            least: capacity.least.saturating_sub(outside.most + self.error),
            usual: capacity.usual.saturating_sub(outside.usual),
            most: (capacity.most + self.error).saturating_sub(outside.least),
        }
    }
}

/// The most on any one device.
#[derive(Clone, Copy, Default)]
pub struct Peak {
    pub allocated: u64,
    pub reserved: u64,
}

impl Peak {
    pub fn of(curve: &Curve) -> Self {
        let on = |device| Self {
            allocated: Counter::Allocated.highest(curve, device),
            reserved: Counter::Reserved.highest(curve, device),
        };
        (0..without_reference::devices(curve)).map(on).fold(Self::default(), Self::max)
    }

    /// With what the rest of the job adds, if it goes on growing.
    pub fn at_the_end(self, diagnosis: &Diagnosis) -> Self {
        let last = diagnosis.outlook.and_then(|outlook| outlook.peak_at_the_end).unwrap_or(0);
        let more = last.saturating_sub(self.allocated);
        Self { allocated: self.allocated + more, reserved: self.reserved.saturating_add(more) }
    }

    pub fn max(self, other: Self) -> Self {
        let Self { allocated, reserved } = other;
        Self { allocated: self.allocated.max(allocated), reserved: self.reserved.max(reserved) }
    }
}

/// A budget, and what the runs have shown about it.
#[derive(Clone)]
pub struct Trial {
    pub budget: Budget,
    /// With the usual room, on any rank.
    pub ran_out: bool,
    /// Of a run that got through: that one, or else one with no limit.
    pub whole: Option<Peak>,
    /// If it ran out, what holds the memory at the peak of the run with no limit.
    pub needed: Option<Arc<Explanation>>,
    /// Whether a run with the [room in doubt](Self::room_in_doubt) ended otherwise.
    pub is_close: bool,
}

impl Trial {
    /// The room with which the job might end otherwise than it has, if the estimates allow one.
    ///
    /// Only a run can tell, because an allocator that is short of memory first gives its cache back.
    pub fn room_in_doubt(&self) -> Option<u64> {
        let room = self.budget.room();
        let (other, may_differ) = if self.ran_out {
            (room.most, self.whole.is_none_or(|peak| peak.allocated <= room.most))
        } else {
            (room.least, self.whole.is_some_and(|peak| peak.reserved > room.least))
        };
        (may_differ && other != room.usual).then_some(other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Fits,
    DoesNotFit,
    Unknown,
}

#[derive(Serialize)]
pub struct Fit {
    pub answer: Answer,
    /// The most that it reserves on one device, and all that is outside the allocator; `None` if no run got through.
    pub needs: Option<u64>,
    pub available: u64,
    /// Sentences.
    pub reasons: Vec<String>,
}

impl Fit {
    /// `None` if no capacity is known.
    pub fn of(diagnosis: &Diagnosis) -> Option<Self> {
        let Input::Script { trial: Some(trial), .. } = &diagnosis.input else { return None };
        let Trial { budget, ran_out, whole, .. } = trial;
        let doubts = doubts(diagnosis, trial);
        let will_run_out = diagnosis.outlook.is_some_and(|it| it.runs_out() == Some(true));
        let answer = match (doubts.is_empty(), *ran_out || will_run_out) {
            (false, _) => Answer::Unknown,
            (true, false) => Answer::Fits,
            (true, true) => Answer::DoesNotFit,
        };
        let whole = whole.map(|peak| peak.at_the_end(diagnosis));
        let needs = whole.map(|peak| peak.reserved.saturating_add(budget.outside().usual));
        let mut reasons = Vec::from_iter(whole.map(|peak| the_sum(peak, trial)));
        if whole.is_some_and(|peak| Some(peak.allocated) != trial.whole.map(|it| it.allocated)) {
            reasons.push("That is with its growth, up to its last step.".to_owned());
        }
        reasons.extend(doubts);
        if reasons.is_empty() {
            reasons.push("It ran out of memory.".to_owned());
        }
        Some(Self { answer, needs, available: budget.capacity.usual, reasons })
    }
}

fn the_sum(Peak { allocated, reserved }: Peak, trial: &Trial) -> String {
    let Budget { capacity, context, nccl, guests, .. } = trial.budget;
    let mut text = String::new();
    if trial.ran_out {
        let [allocated, reserved] = [allocated, reserved].map(format_bytes);
        text += &format!("With more, it peaks at {allocated} allocated, and {reserved} reserved. ");
    }
    if context.usual == 0 {
        return text + "No card is that small, so the CUDA context is not counted.";
    }
    let parts =
        [(context, "the CUDA context"), (nccl, "NCCL's buffers"), (guests, "the other ranks")];
    let parts = parts.iter().filter(|(bytes, _)| bytes.usual > 0);
    let parts = Vec::from_iter(
        parts.map(|(bytes, name)| format!("{} for {name}", format_bytes(bytes.usual))),
    );
    let needs = reserved.saturating_add(trial.budget.outside().usual);
    let margin = format_bytes(needs.abs_diff(capacity.usual));
    let side = if needs > capacity.usual { "too much" } else { "to spare" };
    let [parts, needs] = [parts.join(" and "), format_bytes(needs)];
    text += &format!("With about {parts}, it takes {needs}: {margin} {side}.");
    let idle = reserved.saturating_sub(allocated);
    if idle > reserved / 10 {
        let idle = format_bytes(idle);
        text += &format!(" Less may do, since {idle} of that is PyTorch's cache.");
    }
    text
}

/// Why the way that the run ended is not the answer.
fn doubts(diagnosis: &Diagnosis, trial: &Trial) -> Vec<String> {
    let room = trial.budget.room();
    let mut doubts = Vec::new();
    if !diagnosis.has_run() {
        doubts.push("It did not get far enough.".to_owned());
    }
    if trial.is_close {
        doubts.push(format!(
            "That is too close to call. Parts of it are estimates, so there may be {} less room, or {} more.",
            format_bytes(room.usual - room.least),
            format_bytes(room.most - room.usual)
        ));
    }
    // A limit is in the outlook. And a leak that will fill the card is mended by nothing that has already come.
    let will_run_out = diagnosis.outlook.is_some_and(|it| it.runs_out() == Some(true));
    let matters = |kind| match kind {
        DoubtKind::Limit => false,
        DoubtKind::Rounds | DoubtKind::Shapes => !will_run_out,
        _ => true,
    };
    if diagnosis.doubts().any(|doubt| matters(doubt.kind)) {
        doubts.push("It fits so far, but the run did not reach all of the job.".to_owned());
    } else if !trial.ran_out && may_outgrow_the_card(diagnosis, trial) {
        doubts.push("It fits so far, but it grows.".to_owned());
    }
    if may_rest_on_a_mask(diagnosis, trial) {
        doubts.push(
            "A tensor's size rests on a value that was made up, and that could turn the answer."
                .to_owned(),
        );
    }
    if let Some(wanted) = wanted_in_vain(diagnosis).filter(|&wanted| wanted < room.least) {
        doubts.push(format!(
            "It ran out with only {} asked for, so the rest of this machine's GPU is taken, or there is no more. See `nvidia-smi`.",
            format_bytes(wanted)
        ));
    }
    doubts
}

/// Whether it grows, and nothing tells for certain where that ends.
fn may_outgrow_the_card(diagnosis: &Diagnosis, trial: &Trial) -> bool {
    let length = diagnosis.script.as_ref().and_then(|script| script.reached.length);
    if length == Some(diagnosis.curve.last_step() as u64) || !grows_on_a_device(diagnosis) {
        return false;
    }
    let room = trial.budget.room();
    let is_known = diagnosis.outlook.is_some_and(|outlook| outlook.job_steps.is_some());
    let last = trial.whole.map(|peak| peak.at_the_end(diagnosis));
    // Growth leaves holes, so a narrow margin is not enough.
    let is_clear = |peak: Peak| peak.reserved < room.least / 10 * 9 || peak.allocated > room.most;
    diagnosis.guess_behind_the_growth().is_some() || !is_known || !last.is_some_and(is_clear)
}

/// Whether the job's working memory could outgrow the card with a full mask, or may have done so with this one.
fn may_rest_on_a_mask(diagnosis: &Diagnosis, trial: &Trial) -> bool {
    let Some(Reached { doubts, size_factor, .. }) = diagnosis.script.as_ref().map(|it| &it.reached)
    else {
        return false;
    };
    let between_steps = diagnosis.summary().end_allocated.unwrap_or(0);
    let with_a_full_mask = |peak: Peak| {
        between_steps as f64 + peak.reserved.saturating_sub(between_steps) as f64 * size_factor
    };
    let has_room = |peak| with_a_full_mask(peak) <= trial.budget.room().least as f64;
    doubts.iter().any(|doubt| doubt.kind == DoubtKind::Size)
        && (trial.ran_out || !trial.whole.is_some_and(has_room))
}

fn grows_on_a_device(diagnosis: &Diagnosis) -> bool {
    let of_ranks = diagnosis.ranks.iter().flat_map(|ranks| &ranks.all).flat_map(|it| &it.findings);
    let growth = diagnosis
        .findings
        .iter()
        .chain(of_ranks)
        .filter(|finding| finding.verdict == Verdict::Grows);
    let mut counters = growth.filter_map(|finding| Some(finding.measure?.counter));
    counters.any(|counter| matches!(counter, Counter::Requested | Counter::Reserved))
}

/// At an OOM on a real GPU, the most that the allocator would have had with the segment that it was refused.
fn wanted_in_vain(diagnosis: &Diagnosis) -> Option<u64> {
    /// A request is rounded up to a segment, by less than this.
    const ROUNDING: u64 = 20 << 20;
    let Input::Script { is_simulated: false, .. } = diagnosis.input else { return None };
    let oom = diagnosis.problem.as_ref().filter(|it| it.moment == Moment::OutOfMemory)?;
    let wanted = oom.capture.allocation.as_ref()?.size?;
    Some(oom.on_device().counters.reserved.saturating_add(wanted).saturating_add(ROUNDING))
}
