//! A weight of which each rank keeps some rows, and the linear layer that uses it.

use kindling::distributed::{all_gather, reduce_scatter};
use kindling::{Context, Device, Function, Result, Tensor, no_grad};
use std::cell::RefCell;
use std::rc::Rc;

/// Each list has an entry for each rank.
pub struct ShardedWeight {
    /// What the optimizers train.
    pub shards: Vec<Tensor>,
    /// The whole weight. Empty, except between `unshard` and `reshard`.
    wholes: RefCell<Vec<Tensor>>,
    /// The whole weight's gradient, from the rank's own part of the data.
    grads: RefCell<Vec<Option<Tensor>>>,
}

impl ShardedWeight {
    pub fn new(whole: &Tensor, devices: &[Device]) -> Result<Rc<Self>> {
        let rows = whole.shape()[0] / devices.len();
        let mut shards = Vec::new();
        for (rank, device) in devices.iter().enumerate() {
            let shard = whole.narrow(0, rank * rows, rows)?.to_device(device)?;
            shards.push(shard.requires_grad_(true)?);
        }
        let grads = RefCell::new(vec![None; devices.len()]);
        Ok(Rc::new(Self { shards, wholes: RefCell::default(), grads }))
    }

    /// Gives every rank the whole weight.
    pub fn unshard(&self) -> Result<()> {
        let _guard = no_grad();
        self.wholes.replace(all_gather(&self.shards, 0)?);
        Ok(())
    }

    pub fn reshard(&self) {
        self.wholes.take();
    }

    /// Adds up the ranks' gradients, and adds each rank's rows of the sum to its shard's gradient.
    pub fn reduce_gradient(&self) -> Result<()> {
        let grads: Vec<_> = self.grads.borrow_mut().iter_mut().filter_map(Option::take).collect();
        for (shard, rows) in self.shards.iter().zip(reduce_scatter(&grads, 0)?) {
            match shard.grad() {
                Some(sum) => sum.add_(&rows)?,
                None => shard.set_grad(Some(&rows))?,
            }
        }
        Ok(())
    }

    /// `x` times the weight, on one rank. The weight must be unsharded, now and in backward.
    pub fn linear(self: &Rc<Self>, x: &Tensor, rank: usize) -> Result<Tensor> {
        ShardedLinear { weight: self.clone(), rank }.apply(&[x])
    }

    fn whole(&self, rank: usize) -> Tensor {
        self.wholes.borrow().get(rank).expect("the weight is sharded: `unshard` it first").clone()
    }
}

/// `Tensor::linear` would save the whole weight for backward. This looks it up again there.
struct ShardedLinear {
    weight: Rc<ShardedWeight>,
    rank: usize,
}

impl Function for ShardedLinear {
    fn forward(&mut self, ctx: &mut Context, inputs: &[&Tensor]) -> Result<Tensor> {
        ctx.save_for_backward("input", inputs[0]);
        inputs[0].linear(&self.weight.whole(self.rank), None)
    }

    fn backward(&self, ctx: &Context, grad: &Tensor) -> Result<Vec<Option<Tensor>>> {
        let weight_grad = grad.transpose(0, 1)?.matmul(ctx.saved("input")?)?;
        match &mut self.weight.grads.borrow_mut()[self.rank] {
            Some(sum) => sum.add_(&weight_grad)?,
            empty => *empty = Some(weight_grad),
        }
        Ok(vec![Some(grad.matmul(&self.weight.whole(self.rank))?)])
    }
}
