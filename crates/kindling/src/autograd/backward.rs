//! The backward pass.

use super::{Kind, Node, no_grad};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result, require};
use crate::origin;
use crate::tensor::{Tensor, Variable};
use backend::MapOp;
use std::collections::{BinaryHeap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

/// A node that backward has yet to run.
struct Pending {
    node: Rc<Node>,
    /// How many gradients are still to come.
    senders: usize,
    grad: Option<Array>,
}

#[track_caller]
pub fn backward(loss: &Tensor, retain_graph: bool) -> Result<()> {
    origin::begin("backward");
    let Some(root) = Node::of(&loss.variable) else {
        let message = "this tensor has no graph: it was made under `no_grad`, or from tensors \
                       that require no gradient";
        return Err(Error::new(ErrorKind::NoGraph, message));
    };
    require!(loss.numel() == 1, "{:?} is not one number; take its `sum` or `mean`", loss.shape());
    // PyTorch keeps the first gradient until the end, so the peak has it too.
    let one = Array::full(loss.shape(), 1.0, loss.device())?;
    propagate(root, one.clone(), retain_graph)
}

/// Sends `grad` from `root` to the leaves, in PyTorch's order: the peak depends on it.
pub fn propagate(root: Rc<Node>, grad: Array, retain_graph: bool) -> Result<()> {
    let (_guard, call) = (no_grad(), origin::current());
    let mut ready = BinaryHeap::from([priority(&root)]);
    let mut pending = count_senders(root, grad);
    while let Some((_, sequence)) = ready.pop() {
        let Pending { node, grad, .. } = pending.remove(&sequence).expect("a node is ready once");
        origin::resume(call);
        let mut grads = match (&node.kind, grad) {
            (Kind::Op(op), Some(grad)) => {
                node.check_saved()?;
                op.backward(grad, &node)?
            }
            (Kind::Leaf(leaf), Some(grad)) => {
                accumulate(leaf, grad)?;
                continue;
            }
            _ => Vec::new(),
        };
        origin::resume(call);
        grads.resize(node.edges.len(), None);
        for (edge, grad) in node.edges.iter().zip(&mut grads) {
            let needed = grad.take().filter(|_| edge.node.is_some());
            *grad = needed.map(|grad| grad.sum_to(&edge.shape)).transpose()?;
        }
        node.retained.set(retain_graph);
        if !retain_graph {
            node.release_saved();
        }
        for (edge, grad) in node.edges.iter().zip(grads) {
            let Some(next) = &edge.node else { continue };
            let waiting = pending.get_mut(&next.sequence).expect("every edge was counted");
            waiting.grad = match (waiting.grad.take(), grad) {
                (Some(sum), Some(grad)) if sum.is_exclusive() => Some(sum.plus(&grad)?),
                (Some(sum), Some(grad)) => Some(grad.plus(&sum)?),
                (sum, grad) => sum.or(grad),
            };
            waiting.senders -= 1;
            if waiting.senders == 0 {
                ready.push(priority(next));
            }
        }
    }
    Ok(())
}

/// Leaves go first, so that their gradients do not wait in memory. Then the latest op.
fn priority(node: &Node) -> (bool, u64) {
    (matches!(node.kind, Kind::Leaf(_)), node.sequence)
}

fn count_senders(root: Rc<Node>, grad: Array) -> BySequence<Pending> {
    let mut pending = BySequence::default();
    let mut unseen = vec![root.clone()];
    pending.insert(root.sequence, Pending { node: root, senders: 0, grad: Some(grad) });
    while let Some(node) = unseen.pop() {
        for next in node.edges.iter().filter_map(|edge| edge.node.as_ref()) {
            let first_sight = || {
                unseen.push(next.clone());
                Pending { node: next.clone(), senders: 0, grad: None }
            };
            pending.entry(next.sequence).or_insert_with(first_sight).senders += 1;
        }
    }
    pending
}

/// A leaf's gradient is a buffer of its own. The first one to arrive is taken over if it can be.
fn accumulate(leaf: &Variable, grad: Array) -> Result<()> {
    if !leaf.wants_grad.get() {
        return Ok(());
    }
    let existing = leaf.grad.borrow().clone();
    if let Some(sum) = existing {
        let grad = if grad.shares_buffer(&sum) { grad.copy()? } else { grad };
        sum.mark_changed();
        return sum.assign(MapOp::Mix.with(1.0, 1.0), [&sum, &grad]);
    }
    let own = if grad.is_exclusive() { grad } else { grad.copy()? };
    leaf.grad.replace(Some(own));
    Ok(())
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
