//! The kind of mistake that an explanation points to, so that the book's lesson on it can be named.

use super::schemes::{self, OnARank};
use super::{Diagnosis, Explanation, Holder, How, Part, outlier};
use crate::findings::{Counter, Verdict};
use record::Moment;
use record::script::{Reach, Role};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A page of the book claims one with a line such as `<!-- teaches: chained_graph -->`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    ChainedGraph,
    KeptGraphs,
    KeptScalars,
    RetainedGraph,
    SmallView,
    GraphCycle,
    ObjectCycle,
    Hooks,
    Traceback,
    Cache,
    AutocastCache,
    HostCache,
    NeedlessGraph,
    NamedActivation,
    GrowingSizes,
    Fragmentation,
    /// One step is, after smaller ones that fit.
    TooLarge,
    /// DDP's buckets, beside gradients that are no views of them.
    GradientsTwice,
    /// Every rank has all of the optimizer's state.
    ReplicatedState,
    /// FSDP has gathered the whole model at once.
    LargeUnit,
    UnreducedGradients,
    /// A sharded model is whole on a rank, outside the steps.
    WholeModel,
    /// A stage of a pipeline has more micro-batches than there are stages.
    ManyInFlight,
    GatheredLogits,
}

/// Where the book teaches a cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lesson {
    pub cause: Cause,
    pub title: String,
    /// From the repository's root.
    pub page: String,
    /// Where this user can read that page.
    #[serde(skip)]
    pub address: String,
}

/// A holder with less than this share of the memory does not explain a peak.
const NOTABLE_SHARE: u64 = 10;

impl Cause {
    pub fn of(explanation: &Explanation) -> Option<Self> {
        let counter =
            explanation.finding.as_ref().and_then(|finding| Some(finding.measure?.counter));
        let mut suspects = explanation.holders.iter().filter(|holder| holder.suspect);
        match (explanation.moment, counter) {
            (_, Some(Counter::HostHeap)) => {
                let path = explanation.heap.first()?.path.as_ref()?;
                path.to_lowercase().contains("cache").then_some(Self::HostCache)
            }
            (_, Some(Counter::Reserved)) => {
                has_outgrown_segments(explanation).then_some(Self::GrowingSizes)
            }
            (Moment::AfterStep { .. } | Moment::End, _) => {
                let largest = suspects.next()?;
                Self::of_path(largest).or_else(|| Self::of_growth(largest))
            }
            _ => Self::of_peak(explanation),
        }
    }

    pub fn of_oom(diagnosis: &Diagnosis, oom: &Explanation) -> Option<Self> {
        // Each step has some named results at any moment, so those do not explain why one ran out.
        let of_holders = |it| Self::of_peak(it).filter(|cause| *cause != Self::NamedActivation);
        if let Some(cause) = of_holders(oom) {
            return Some(cause);
        }
        if diagnosis.is_fragmented() {
            return (!oom.is_spread_over_streams()).then_some(Self::Fragmentation);
        }
        let grows = diagnosis.findings.iter().any(|finding| finding.verdict == Verdict::Grows);
        let wanted = oom.on_device().counters.allocated + oom.capture.bytes_wanted();
        let is_one_step = outlier::follows_far_smaller_steps(&diagnosis.curve, oom.device, wanted);
        diagnosis
            .needed()
            .and_then(of_holders)
            .or((is_one_step && !grows).then_some(Self::TooLarge))
    }

    /// For a job with ranks, at its peak or when it ran out.
    pub fn of_scheme(diagnosis: &Diagnosis) -> Option<Self> {
        let world = diagnosis.ranks.as_ref()?.world as u64;
        // A job that grows has a leak to mend first, whatever its scheme holds.
        if diagnosis.findings.iter().any(|finding| finding.verdict != Verdict::OutOfMemory) {
            return None;
        }
        diagnosis.needed().into_iter().chain(diagnosis.explanation()).find_map(|explanation| {
            let start = diagnosis.curve.samples.first().map(|it| it.device(explanation.device));
            let at_the_start = start.map(|counters| counters.requested - counters.workspace);
            OnARank { explanation, world, at_the_start, notable: notable_bytes(explanation) }
                .cause()
        })
    }

    fn of_path(holder: &Holder) -> Option<Self> {
        let variable = holder.variable.as_ref()?;
        Some(match variable.reach {
            Reach::Garbage if !variable.is_kept_by_a_cycle() => return None,
            Reach::Garbage if holder.never_dropped || variable.path.contains("'s ctx") => {
                Self::GraphCycle
            }
            Reach::Garbage => Self::ObjectCycle,
            Reach::Exception => Self::Traceback,
            Reach::Autocast => Self::AutocastCache,
            _ if variable.path.contains("lru_cache") => Self::Cache,
            _ if variable.path.contains("_hooks") => Self::Hooks,
            _ => return None,
        })
    }

    fn of_growth(holder: &Holder) -> Option<Self> {
        let is_mostly = |test: fn(&Part) -> bool| {
            let parts = holder.parts.iter().filter(|part| test(part));
            2 * parts.map(|part| part.bytes).sum::<u64>() > holder.bytes
        };
        if is_mostly(|part| matches!(part.how, How::Saved { retained: true, .. })) {
            Some(Self::RetainedGraph)
        } else if is_mostly(|part| 2 * part.seen < part.bytes) {
            Some(Self::SmallView)
        } else if holder.nodes == 0 {
            None
        } else if !holder.gains_handles {
            Some(Self::ChainedGraph)
        } else if is_mostly(|part| matches!(part.how, How::Saved { .. })) {
            Some(Self::KeptGraphs)
        } else {
            Some(Self::KeptScalars)
        }
    }

    fn of_peak(explanation: &Explanation) -> Option<Self> {
        let notable = notable_bytes(explanation);
        let holders = explanation.holders.iter().filter(|holder| holder.bytes > notable);
        // A running hook holds memory by design, so at a peak it is no cause.
        if let Some(cause) = holders.filter_map(Self::of_path).find(|cause| *cause != Self::Hooks) {
            return Some(cause);
        }
        if explanation.has_needless_graph() {
            return Some(Self::NeedlessGraph);
        }
        let only_named: u64 = explanation.holders.iter().map(bytes_only_named).sum();
        (only_named > 2 * notable).then_some(Self::NamedActivation)
    }
}

impl Explanation {
    /// Whether a notable share of the memory is saved for a backward that does not come.
    pub fn has_needless_graph(&self) -> bool {
        self.capture.unused_saved_bytes > notable_bytes(self)
    }
}

/// Requests that grow leave a trail of segments, each of another size.
fn has_outgrown_segments(explanation: &Explanation) -> bool {
    let large = explanation.on_device().segments.iter().filter(|segment| !segment.small);
    let sizes = BTreeSet::from_iter(large.map(|segment| segment.size));
    sizes.len() >= 3 && !explanation.is_spread_over_streams()
}

fn notable_bytes(explanation: &Explanation) -> u64 {
    let counters = explanation.on_device().counters;
    counters.requested.saturating_sub(counters.workspace) / NOTABLE_SHARE
}

/// The results of a forward pass that are alive only because they have a name.
fn bytes_only_named(holder: &Holder) -> u64 {
    let Some(variable) = &holder.variable else { return 0 };
    let is_a_result = holder.nodes > 0 || variable.path.ends_with("forward)");
    let is_the_scripts =
        variable.reach == Reach::Script && !schemes::is_a_pipelines(&variable.path);
    if !is_the_scripts || variable.role != Role::Other || !is_a_result {
        return 0;
    }
    let alone = holder.parts.iter().filter(|part| part.shared_with.is_none());
    alone.filter(|part| matches!(part.how, How::Buffer { .. })).map(|part| part.bytes).sum()
}
