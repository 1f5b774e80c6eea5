//! What a rank holds whole, or twice, that its scheme need not. Each cause needs evidence in the capture:
//! the paths here are the probe's names for DDP's and FSDP's memory, and PyTorch's for a pipeline's.

use super::{Cause, Explanation, Holder, Kind, Split};
use record::script::Role;
use record::{Block, Link};
use std::collections::{BTreeMap, BTreeSet};

const BUCKETS: &str = "DDP's buckets";
const SHARD: &str = "this rank's shard";
const GATHERED: &str = "a gathered block";
const WHOLE_GRADIENTS: &str = "whole gradients";
/// Where a `PipelineStage` keeps the outputs of its micro-batches.
const OUTPUTS: [&str; 2] = [".fwd_cache", ".output_chunks"];

/// One moment of one of `world` ranks.
pub struct OnARank<'a> {
    pub explanation: &'a Explanation,
    pub world: u64,
    /// What the rank held before its first step, if it got that far.
    pub at_the_start: Option<u64>,
    /// Fewer bytes than this do not explain a peak.
    pub notable: u64,
}

/// Whether the path leads into a pipeline's own lists, which are none of the script's doing.
pub fn is_a_pipelines(path: &str) -> bool {
    OUTPUTS.iter().chain(&["._internal_losses"]).any(|list| path.contains(list))
}

impl OnARank<'_> {
    pub fn cause(&self) -> Option<Cause> {
        let has = |name| self.bytes_of(name) > 0;
        match self.world {
            _ if has(BUCKETS) => self.of_ddp(),
            1 => None,
            _ if self.is_not_yet_sharded() => Some(Cause::WholeModel),
            _ if has(SHARD) => self.of_fsdp(),
            _ => self.has_gathered_logits().then_some(Cause::GatheredLogits),
        }
        .or_else(|| self.has_many_in_flight().then_some(Cause::ManyInFlight))
    }

    fn of_ddp(&self) -> Option<Cause> {
        let buckets = self.bytes_of(BUCKETS);
        let blocks = self.explanation.on_device().blocks();
        let apart = bytes(blocks.filter(|block| matches!(block.link, Link::Gradient)));
        if apart > self.notable && 2 * apart >= buckets {
            return Some(Cause::GradientsTwice);
        }
        // Adam's whole state is twice the weights. A `ZeroRedundancyOptimizer` has its share in `optim`,
        // which is nearly as large if one parameter is most of the model.
        let is_whole = |holder: &&Holder| {
            let variable = holder.variable.as_ref();
            variable
                .is_some_and(|it| it.role == Role::OptimizerState && !it.path.contains(".optim."))
        };
        let state: u64 = self.explanation.holders.iter().filter(is_whole).map(|it| it.bytes).sum();
        // Frozen weights have no buckets, and in the second step there may be two sets of buckets.
        let trained = buckets.min(Split::of(self.explanation).parameters);
        let is_replicated = self.world > 1 && 10 * state >= 19 * trained;
        (is_replicated && state > 2 * self.notable).then_some(Cause::ReplicatedState)
    }

    fn of_fsdp(&self) -> Option<Cause> {
        // Too high if only some of the ranks share the model. Then a cause may be missed.
        let model = self.bytes_of(SHARD) * self.world;
        let is_most = |bytes: u64| bytes > self.notable && 4 * bytes >= 3 * model;
        let unsharded = self.blocks_of(GATHERED).chain(self.blocks_of(WHOLE_GRADIENTS));
        let largest = unsharded.map(|block| block.requested).max().unwrap_or(0);
        // Small units are gathered early and through a buffer, so a few of them prove nothing.
        let gathered = self.bytes_of(GATHERED);
        if is_most(largest) || (is_most(gathered) && 20 * gathered >= 19 * model) {
            return Some(Cause::LargeUnit);
        }
        if is_most(self.bytes_of(WHOLE_GRADIENTS)) {
            return Some(Cause::UnreducedGradients);
        }
        // `full_tensor` redistributes. So does tensor parallelism, but within a step.
        let is_a_full_tensor = |holder: &&Holder| holder.origin.op == "Redistribute";
        let full =
            self.explanation.holders.iter().filter(is_a_full_tensor).map(|it| it.bytes).sum();
        let is_between_steps = Split::of(self.explanation).saved_activations == 0;
        (is_between_steps && is_most(full)).then_some(Cause::WholeModel)
    }

    /// Whether it holds little but weights, and began its steps with one rank's share of them. With two
    /// ranks, a cast to 16 bits would look the same.
    fn is_not_yet_sharded(&self) -> bool {
        let Split { parameters, gradients, optimizer_state, saved_activations, .. } =
            Split::of(self.explanation);
        let is_a_share = |bytes: u64| (bytes * self.world).abs_diff(parameters) < parameters / 4;
        let is_idle = gradients + optimizer_state + saved_activations == 0;
        self.world > 2
            && is_idle
            && parameters > 5 * self.notable
            && self.at_the_start.is_some_and(is_a_share)
    }

    /// Under 1F1B, a stage has no more graphs than there are stages. A rank with several stages has
    /// another schedule, which may need more.
    fn has_many_in_flight(&self) -> bool {
        let mut stages = BTreeSet::new();
        let mut saved_by_output = BTreeMap::<_, u64>::new();
        for block in self.explanation.on_device().blocks() {
            let stage = OUTPUTS.iter().find_map(|list| self.path_of(block).split_once(list));
            if let (Some((stage, _)), Link::Saved { .. }) = (stage, &block.link) {
                stages.insert(stage);
                *saved_by_output.entry(block.root).or_default() += block.requested;
            }
        }
        // A micro-batch may have several outputs, and one of them has most of its graph.
        let most = saved_by_output.values().copied().max().unwrap_or(0);
        let graphs = saved_by_output.values().filter(|&&bytes| 2 * bytes > most).count() as u64;
        let is_one_stage = stages.len() == 1 && stages.iter().all(|path| !path.contains("[*]"));
        is_one_stage && graphs > self.world && graphs * most > 2 * self.notable
    }

    /// Whether a loss takes rows of `world` times as many words as this rank's head has.
    fn has_gathered_logits(&self) -> bool {
        let roots = &self.explanation.capture.roots;
        let blocks = self.explanation.on_device().blocks();
        let parameters = blocks.filter(|block| Kind::of(block, roots) == Kind::Parameters);
        let matrices = parameters.filter_map(|block| match block.shape.as_ref()?.sizes[..] {
            [rows, _] => Some(rows),
            _ => None,
        });
        let rows = BTreeSet::from_iter(matrices);
        self.explanation.on_device().blocks().any(|block| {
            let op = block.origin.as_ref().map_or("", |origin| &origin.op);
            let words = block.shape.as_ref().and_then(|shape| shape.sizes.last());
            let is_split =
                |words: &u64| !rows.contains(words) && rows.contains(&words.div_ceil(self.world));
            ["log_softmax", "cross_entropy"].contains(&op)
                && block.requested > self.notable
                && words.is_some_and(is_split)
        })
    }

    fn path_of(&self, block: &Block) -> &str {
        let root = block.root.and_then(|root| self.explanation.capture.roots.get(root));
        root.and_then(|root| root.variable.as_ref()).map_or("", |variable| &variable.path)
    }

    fn blocks_of(&self, name: &'static str) -> impl Iterator<Item = &Block> {
        let blocks = self.explanation.on_device().blocks();
        blocks.filter(move |block| self.path_of(block).starts_with(name))
    }

    fn bytes_of(&self, name: &'static str) -> u64 {
        bytes(self.blocks_of(name))
    }
}

fn bytes<'a>(blocks: impl Iterator<Item = &'a Block>) -> u64 {
    blocks.map(|block| block.requested).sum()
}
