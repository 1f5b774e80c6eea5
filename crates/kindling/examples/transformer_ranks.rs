//! A GPT-2 on many `dry` devices, under ZeRO and in a pipeline. The book's calculator is tested against it.
//!
//! `transformer_ranks LAYERS WIDTH HEADS VOCABULARY CONTEXT BATCH CARDS ZERO STAGES MICRO_BATCHES [WORD...]`
//!
//! Each of the pipeline's stages has `CARDS / STAGES` ranks, and each of those takes `BATCH` rows at a time.
//! The words are `autocast`, `scores`, `checkpoint` and `fused`. ZeRO 3 always checkpoints: a graph
//! would save the gathered weights, and the engine cannot empty a saved buffer as FSDP does.
//!
//! It prints a step's traffic. Then, for a card of each stage, it prints the requested bytes between
//! steps and at the peak, without the workspace.

mod gpt2;

use gpt2::{Gpt2, Layer};
use kindling::distributed::{all_gather, all_gather_, all_reduce_, reduce_scatter, send};
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Device, Result, Tensor, autocast, inspect, no_grad};
use std::collections::VecDeque;

/// One tensor for each rank of a stage.
type PerRank = Vec<Tensor>;

#[derive(Clone, Copy)]
struct Settings {
    zero: usize,
    autocast: bool,
    checkpoint: bool,
}

struct Rank {
    device: Device,
    model: Gpt2,
    tokens: Tensor,
}

/// A layer's parameters, as one flat tensor.
struct Unit {
    layer: Layer,
    /// Empty under ZeRO 3.
    whole: PerRank,
    /// The whole gradients. Empty under ZeRO 2 and 3.
    buckets: PerRank,
    /// What each rank updates, with its gradient: a shard or, without ZeRO, everything.
    owned: PerRank,
}

/// What a layer's forward has recorded on one rank.
struct Graph {
    weights: Vec<Tensor>,
    output: Tensor,
}

/// What a layer keeps for backward. One that is checkpointed has no graphs.
struct Saved {
    inputs: PerRank,
    graphs: Option<Vec<Graph>>,
}

struct Stage {
    settings: Settings,
    ranks: Vec<Rank>,
    units: Vec<Unit>,
    optimizers: Vec<Optimizer>,
    /// For each micro-batch that waits for its backward, what each unit has saved.
    in_flight: VecDeque<Vec<Saved>>,
}

fn zeros(length: usize, ranks: &[Rank]) -> Result<PerRank> {
    ranks.iter().map(|rank| Tensor::zeros(&[length], &rank.device)).collect()
}

/// Each rank's own part of its tensor, as a view.
fn own_parts(wholes: &[Tensor], length: usize) -> Result<PerRank> {
    wholes.iter().enumerate().map(|(rank, whole)| whole.narrow(0, rank * length, length)).collect()
}

/// Views of a flat tensor, one after another.
fn cut(flat: &Tensor, shapes: &[Vec<usize>]) -> Result<Vec<Tensor>> {
    let (mut views, mut start) = (Vec::new(), 0);
    for shape in shapes {
        let length = shape.iter().product();
        views.push(flat.narrow(0, start, length)?.reshape(shape)?);
        start += length;
    }
    Ok(views)
}

fn leaves(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    tensors.iter().map(|tensor| tensor.detach().requires_grad_(true)).collect()
}

impl Unit {
    fn new(layer: Layer, ranks: &[Rank], zero: usize) -> Result<Self> {
        let shapes = ranks[0].model.shapes(layer);
        let count: usize = shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
        let shard = count.div_ceil(ranks.len());
        let whole = if zero < 3 { zeros(shard * ranks.len(), ranks)? } else { Vec::new() };
        let buckets = if zero < 2 { zeros(shard * ranks.len(), ranks)? } else { Vec::new() };
        let (owned, gradients) = match zero {
            0 => (whole.clone(), buckets.clone()),
            1 => (own_parts(&whole, shard)?, own_parts(&buckets, shard)?),
            2 => (own_parts(&whole, shard)?, zeros(shard, ranks)?),
            _ => (zeros(shard, ranks)?, zeros(shard, ranks)?),
        };
        let owned = leaves(&owned)?;
        owned.iter().zip(&gradients).try_for_each(|(own, grad)| own.set_grad(Some(grad)))?;
        Ok(Self { layer, whole, buckets, owned })
    }

    fn run(&self, inputs: &[Tensor], ranks: &[Rank], settings: Settings) -> Result<Vec<Graph>> {
        let whole = match settings.zero {
            3 => all_gather(&Vec::from_iter(self.owned.iter().map(Tensor::detach)), 0)?,
            _ => self.whole.clone(),
        };
        let _guard = settings.autocast.then(autocast);
        let on_one = |((Rank { model, tokens, .. }, flat), x): ((&Rank, &Tensor), &Tensor)| {
            let weights = leaves(&cut(flat, &model.shapes(self.layer))?)?;
            let output = match self.layer {
                Layer::Embedding => x.embedding(&weights[0])?,
                Layer::Block => model.block(&weights, x)?,
                Layer::Head => model.loss(&weights, x, tokens)?,
            };
            Ok(Graph { weights, output })
        };
        ranks.iter().zip(&whole).zip(inputs).map(on_one).collect()
    }

    /// The losses, where a step's backward begins, have no `grads`.
    fn backward(&self, graphs: Vec<Graph>, grads: PerRank, ranks: &[Rank]) -> Result<()> {
        let is_sharded = self.buckets.is_empty();
        let buckets = match is_sharded {
            true => zeros(self.owned[0].numel() * ranks.len(), ranks)?,
            false => self.buckets.clone(),
        };
        for (rank, Graph { weights, output }) in graphs.into_iter().enumerate() {
            let views = cut(&buckets[rank], &ranks[rank].model.shapes(self.layer))?;
            weights.iter().zip(&views).try_for_each(|(it, view)| it.set_grad(Some(view)))?;
            match grads.get(rank) {
                Some(grad) => output.backward_with(grad, false)?,
                None => output.backward()?,
            }
        }
        if is_sharded {
            for (own, sum) in self.owned.iter().zip(reduce_scatter(&buckets, 0)?) {
                gradient(own).add_(&sum)?;
            }
        }
        Ok(())
    }

    /// Sums the gradients that backward has left whole.
    fn reduce(&self, zero: usize) -> Result<()> {
        match zero {
            0 => all_reduce_(&self.buckets),
            1 => {
                let mut sums = self.owned.iter().zip(reduce_scatter(&self.buckets, 0)?);
                sums.try_for_each(|(own, sum)| gradient(own).copy_(&sum))
            }
            _ => Ok(()),
        }
    }
}

fn gradient(leaf: &Tensor) -> Tensor {
    leaf.grad().expect("it has been given one")
}

impl Stage {
    fn new(layers: &[Layer], ranks: Vec<Rank>, settings: Settings, adamw: Adam) -> Result<Self> {
        let unit = |&layer: &Layer| Unit::new(layer, &ranks, settings.zero);
        let units = layers.iter().map(unit).collect::<Result<Vec<_>>>()?;
        let optimizer = |rank: usize| {
            let owned = units.iter().map(|unit| unit.owned[rank].clone()).collect();
            Optimizer::new(owned, 1e-4, Rule::Adam(adamw))
        };
        let optimizers = (0..ranks.len()).map(optimizer).collect::<Result<_>>()?;
        Ok(Self { settings, ranks, units, optimizers, in_flight: VecDeque::new() })
    }

    fn receive(&self, sent: PerRank) -> Result<PerRank> {
        sent.iter().zip(&self.ranks).map(|(tensor, rank)| send(tensor, &rank.device)).collect()
    }

    fn forward(&mut self, mut x: PerRank) -> Result<PerRank> {
        let mut saved = Vec::new();
        for unit in &self.units {
            let inputs = if unit.layer == Layer::Embedding { x } else { leaves(&x)? };
            // The head's backward comes at once, so it would gain nothing by a checkpoint.
            let records = !self.settings.checkpoint || unit.layer == Layer::Head;
            let _guard = (!records).then(no_grad);
            let graphs = unit.run(&inputs, &self.ranks, self.settings)?;
            x = graphs.iter().map(|graph| graph.output.detach()).collect();
            saved.push(Saved { inputs, graphs: records.then_some(graphs) });
        }
        self.in_flight.push_back(saved);
        Ok(x)
    }

    /// For the oldest micro-batch: from the gradients of the outputs to those of the inputs.
    fn backward(&mut self, mut grads: PerRank) -> Result<PerRank> {
        let saved = self.in_flight.pop_front().expect("forward comes first");
        for (unit, Saved { inputs, graphs }) in self.units.iter().zip(saved).rev() {
            let graphs =
                graphs.map_or_else(|| unit.run(&inputs, &self.ranks, self.settings), Ok)?;
            unit.backward(graphs, grads, &self.ranks)?;
            grads = inputs.iter().filter_map(Tensor::grad).collect();
        }
        Ok(grads)
    }

    /// A dry device has no values, so the gradients are neither averaged nor cleared.
    fn update(&self) -> Result<()> {
        self.units.iter().try_for_each(|unit| unit.reduce(self.settings.zero))?;
        self.optimizers.iter().try_for_each(Optimizer::step)?;
        if matches!(self.settings.zero, 1 | 2) {
            self.units.iter().try_for_each(|unit| all_gather_(&unit.whole, &unit.owned))?;
        }
        Ok(())
    }
}

/// Once the pipeline is full, each stage takes turns: one forward, one backward.
fn step(pipeline: &mut [Stage], micro_batches: usize) -> Result<()> {
    let last = pipeline.len() - 1;
    let mut arrived = vec![None; pipeline.len()];
    for tick in 0..micro_batches + last {
        let tokens = pipeline[0].ranks.iter().map(|rank| rank.tokens.clone());
        arrived[0] = (tick < micro_batches).then(|| tokens.collect());
        for at in (0..=last).rev() {
            let Some(inputs) = arrived[at].take() else { continue };
            let outputs = pipeline[at].forward(inputs)?;
            if at < last {
                arrived[at + 1] = Some(pipeline[at + 1].receive(outputs)?);
            }
        }
        if tick >= last {
            let mut grads = Vec::new();
            for stage in pipeline.iter_mut().rev() {
                grads = stage.backward(stage.receive(grads)?)?;
            }
        }
    }
    pipeline.iter().try_for_each(Stage::update)
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let sizes = Vec::from_iter(arguments.iter().map_while(|argument| argument.parse().ok()));
    let [layers, width, heads, vocabulary, context, batch, cards, zero, stages, micro_batches] =
        sizes[..]
    else {
        panic!("give the ten numbers that the top of this file lists");
    };
    assert!(layers % stages == 0 && cards % stages == 0, "the stages must be equal");
    assert!(zero <= 3, "ZeRO has three stages");
    let checkpoint = has("checkpoint") || zero == 3;
    let settings = Settings { zero, autocast: has("autocast"), checkpoint };
    let mut adamw = Adam::adamw();
    if has("fused") {
        adamw.implementation = Implementation::Fused;
    }

    let first = Device::dry();
    let rank = |_| {
        let device = first.sibling();
        device.set_capacity(1 << 50);
        let mut model = Gpt2::new(width, heads, vocabulary);
        if has("scores") {
            model = model.with_scores(context, &device)?;
        }
        Ok(Rank { tokens: Tensor::zeros_i64(&[batch, context], &device)?, model, device })
    };
    let stage = |at: usize| {
        let embedding = vec![Layer::Embedding; usize::from(at == 0)];
        let head = vec![Layer::Head; usize::from(at == stages - 1)];
        let own = [embedding, vec![Layer::Block; layers / stages], head].concat();
        Stage::new(&own, (0..cards / stages).map(rank).collect::<Result<_>>()?, settings, adamw)
    };
    let mut pipeline = (0..stages).map(stage).collect::<Result<Vec<_>>>()?;

    // The optimizer's state is there from the second step on.
    for _ in 0..2 {
        inspect::take_costs();
        step(&mut pipeline, micro_batches)?;
    }
    println!("{}", inspect::take_costs().iter().map(|(_, cost)| cost.traffic).sum::<u64>());
    for stage in &pipeline {
        let stats = stage.ranks[0].device.memory_stats();
        println!(
            "{} {}",
            stats.requested - stats.workspace,
            stats.peak_requested - stats.workspace
        );
    }
    Ok(())
}
