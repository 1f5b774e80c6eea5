//! The backward pass.

use super::{Grads, Kind, Node, no_grad};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result, require};
use crate::origin;
use crate::tensor::{Tensor, Variable};
use std::collections::{BinaryHeap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

#[track_caller]
pub fn backward(loss: &Tensor, given: Option<&Tensor>, retain_graph: bool) -> Result<()> {
    origin::begin("backward");
    let Some(root) = Node::of(&loss.variable) else {
        let message = "this tensor has no graph: it was made under `no_grad`, or from tensors \
                       that require no gradient";
        return Err(Error::new(ErrorKind::NoGraph, message));
    };
    if let Some(given) = given {
        let fits = given.shape() == loss.shape()
            && given.device() == loss.device()
            && given.dtype().is_float();
        require!(fits, "{given:?} cannot be the gradient of {loss:?}");
        return propagate(root, given.array().to_dtype(loss.dtype())?, retain_graph);
    }
    require!(loss.numel() == 1, "{:?} is not one number; take its `sum` or `mean`", loss.shape());
    // The gradient of the loss with respect to itself. PyTorch keeps it until the end, so the peak
    // has it too.
    let one = Array::full(loss.shape(), 1.0, loss.dtype(), loss.device())?;
    propagate(root, one.clone(), retain_graph)
}

/// Sends `grad` from `root` to the leaves, in PyTorch's order: the peak depends on it.
pub fn propagate(root: Rc<Node>, grad: Array, retain_graph: bool) -> Result<()> {
    let _guard = no_grad();
    let call = origin::current();
    let mut queue = Queue::new(root, grad);

    while let Some(Pending { node, grad, .. }) = queue.pop_ready() {
        origin::resume(call);

        // The chain rule: from the gradient of the op's output to those of its inputs. At a leaf,
        // the gradient has arrived.
        let grads = match (&node.kind, grad) {
            (Kind::Op(op), Some(grad)) => {
                node.check_saved()?;
                let grad = op.prepare(grad)?;
                let grads = op.backward(grad.clone(), &node)?;
                // A `Function` of the user's has run ops of its own.
                origin::resume(call);
                fit_to_inputs(grads, &node)?
            }
            (Kind::Leaf(leaf), Some(grad)) => {
                accumulate_grad(leaf, grad)?;
                continue;
            }
            _ => vec![None; node.edges.len()],
        };

        // What the op saved has served its purpose. This is where activations are freed.
        node.retained.set(retain_graph);
        if !retain_graph {
            node.release_saved();
        }

        // Pass each gradient on to the node that made that input.
        for (edge, grad) in node.edges.iter().zip(grads) {
            if let Some(next) = &edge.node {
                queue.send(next, grad)?;
            }
        }
    }
    Ok(())
}

/// One gradient for each input: none where it is not needed, summed back where the input was
/// broadcast, and of the input's type.
fn fit_to_inputs(mut grads: Grads, node: &Node) -> Result<Grads> {
    grads.resize(node.edges.len(), None);
    for (edge, slot) in node.edges.iter().zip(&mut grads) {
        // Most gradients fit as they are, and stay where they are.
        let fits =
            |grad: &Array| grad.layout.shape == edge.layout.shape && grad.dtype == edge.dtype;
        if edge.node.is_none() {
            *slot = None;
        } else if let Some(grad) = slot.take_if(|grad| !fits(grad)) {
            *slot = Some(grad.sum_to(&edge.layout.shape)?.to_dtype(edge.dtype)?);
        }
    }
    Ok(grads)
}

/// Adds to a leaf's gradient, which is a buffer of its own: PyTorch's `AccumulateGrad`.
fn accumulate_grad(leaf: &Variable, grad: Array) -> Result<()> {
    if !leaf.wants_grad.get() {
        return Ok(());
    }
    let existing = leaf.grad.borrow().clone();
    if let Some(sum) = existing {
        let grad = if grad.shares_buffer(&sum) { grad.copy()? } else { grad };
        sum.mark_changed();
        return sum.add_(&grad);
    }
    // The first one to arrive is taken over, unless it is strided or somebody else can see it.
    let own = if grad.is_exclusive() && grad.layout.is_contiguous() { grad } else { grad.copy()? };
    leaf.grad.replace(Some(own));
    Ok(())
}

/// A node that backward has yet to run.
struct Pending {
    node: Rc<Node>,
    /// How many gradients are still to come: one for each use of the node's output.
    dependencies: usize,
    /// The sum of those that have come.
    grad: Option<Array>,
}

/// The nodes that backward has yet to run. One is ready once all its gradients have come.
struct Queue {
    pending: BySequence<Pending>,
    ready: BinaryHeap<Priority>,
}

/// Leaves go first, so that their gradients do not wait in memory. Then the latest op.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Priority {
    is_leaf: bool,
    sequence: u64,
}

impl Priority {
    fn of(node: &Node) -> Self {
        Self { is_leaf: matches!(node.kind, Kind::Leaf(_)), sequence: node.sequence }
    }
}

impl Queue {
    /// Walks the graph once, to count each node's dependencies. Only the root is ready.
    fn new(root: Rc<Node>, grad: Array) -> Self {
        let ready = BinaryHeap::from([Priority::of(&root)]);
        let mut unvisited = vec![root.clone()];
        // With this much room, a small graph's table never has to grow.
        let mut pending = BySequence::with_capacity_and_hasher(24, Default::default());
        pending.insert(root.sequence, Pending { node: root, dependencies: 0, grad: Some(grad) });
        while let Some(node) = unvisited.pop() {
            for next in node.edges.iter().filter_map(|edge| edge.node.as_ref()) {
                let waiting = pending.entry(next.sequence).or_insert_with(|| {
                    unvisited.push(next.clone());
                    Pending { node: next.clone(), dependencies: 0, grad: None }
                });
                waiting.dependencies += 1;
            }
        }
        Self { pending, ready }
    }

    fn pop_ready(&mut self) -> Option<Pending> {
        self.pending.remove(&self.ready.pop()?.sequence)
    }

    /// Gives a node one of its gradients. As in PyTorch, the sum reuses the first one's buffer if it can,
    /// and that of a view never: PyTorch's view keeps its base, which counts as somebody else.
    fn send(&mut self, node: &Node, grad: Option<Array>) -> Result<()> {
        let waiting = self.pending.get_mut(&node.sequence).expect("every edge was counted");
        match (&mut waiting.grad, grad) {
            (Some(sum), Some(grad)) if sum.is_exclusive() && !sum.is_view => sum.add_(&grad)?,
            (Some(sum), Some(grad)) => *sum = sum.add(&grad)?,
            (Some(_), None) => {}
            (None, grad) => waiting.grad = grad,
        }
        waiting.dependencies -= 1;
        if waiting.dependencies == 0 {
            self.ready.push(Priority::of(node));
        }
        Ok(())
    }
}

type BySequence<T> = HashMap<u64, T, BuildHasherDefault<SequenceHasher>>;

/// The keys are our own counter, so one multiplication spreads them well enough.
#[derive(Default)]
struct SequenceHasher(u64);

impl Hasher for SequenceHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0 ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
