//! Distributed data parallelism: each rank has a replica of the model, and they add up their gradients.

use kindling::distributed::all_reduce_;
use kindling::nn::{Module, Sequential};
use kindling::{Result, Tensor};

/// One large collective is quicker than many small ones, so gradients travel in buckets.
const PARAMETERS_PER_BUCKET: usize = 4;

/// A parameter, and the part of its rank's buffer that is set aside for it.
struct Slot {
    parameter: Tensor,
    view: Tensor,
}

struct Bucket {
    /// One flat tensor for each rank.
    buffers: Vec<Tensor>,
    /// Those of all ranks.
    slots: Vec<Slot>,
}

impl Bucket {
    /// Takes the same parameters from each rank.
    fn new(by_rank: &[&[Tensor]]) -> Result<Self> {
        let (mut buffers, mut slots) = (Vec::new(), Vec::new());
        for &parameters in by_rank {
            let length = parameters.iter().map(Tensor::numel).sum();
            let buffer = Tensor::zeros(&[length], parameters[0].device())?;
            let mut start = 0;
            for parameter in parameters {
                let view = buffer.narrow(0, start, parameter.numel())?;
                let view = view.reshape(parameter.shape())?;
                slots.push(Slot { parameter: parameter.clone(), view });
                start += parameter.numel();
            }
            buffers.push(buffer);
        }
        Ok(Self { buffers, slots })
    }

    fn all_reduce(&self) -> Result<()> {
        for slot in &self.slots {
            slot.view.copy_(&slot.parameter.grad().expect("backward has run"))?;
        }
        all_reduce_(&self.buffers)?;
        for slot in &self.slots {
            slot.parameter.grad().expect("backward has run").copy_(&slot.view)?;
        }
        Ok(())
    }
}

pub struct DistributedDataParallel {
    pub replicas: Vec<Sequential>,
    buckets: Vec<Bucket>,
}

impl DistributedDataParallel {
    /// The replicas must begin with the same weights.
    pub fn new(replicas: Vec<Sequential>) -> Result<Self> {
        let parameters: Vec<_> = replicas.iter().map(|replica| replica.parameters()).collect();
        let count = parameters[0].len();
        let mut buckets = Vec::new();
        for start in (0..count).step_by(PARAMETERS_PER_BUCKET) {
            let end = count.min(start + PARAMETERS_PER_BUCKET);
            let by_rank: Vec<_> = parameters.iter().map(|all| &all[start..end]).collect();
            buckets.push(Bucket::new(&by_rank)?);
        }
        Ok(Self { replicas, buckets })
    }

    pub fn zero_grad(&self) -> Result<()> {
        for slot in self.buckets.iter().flat_map(|bucket| &bucket.slots) {
            slot.parameter.set_grad(None)?;
        }
        Ok(())
    }

    /// Leaves every replica with the sum of all replicas' gradients.
    pub fn reduce_gradients(&self) -> Result<()> {
        self.buckets.iter().try_for_each(Bucket::all_reduce)
    }
}
