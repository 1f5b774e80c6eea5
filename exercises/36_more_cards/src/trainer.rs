//! Data-parallel training: each rank has a replica of the model, and a part of each batch.

use kindling::distributed::all_reduce_;
use kindling::nn::{Module, Sequential};
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Result, Tensor};

fn adam(parameters: Vec<Tensor>) -> Result<Optimizer> {
    let mut rule = Adam::default();
    rule.implementation = Implementation::Fused;
    Optimizer::new(parameters, 1e-3, Rule::Adam(rule))
}

pub struct Trainer {
    replicas: Vec<Sequential>,
    /// For each parameter, its tensor on each rank.
    parameters: Vec<Vec<Tensor>>,
    /// One for each rank.
    optimizers: Vec<Optimizer>,
}

impl Trainer {
    /// The replicas must begin with the same weights.
    pub fn new(replicas: Vec<Sequential>) -> Result<Self> {
        let by_rank: Vec<_> = replicas.iter().map(|replica| replica.parameters()).collect();
        let on_each_rank = |index: usize| by_rank.iter().map(|all| all[index].clone()).collect();
        let parameters: Vec<Vec<_>> = (0..by_rank[0].len()).map(on_each_rank).collect();

        let mut optimizers = Vec::new();
        for rank in 0..replicas.len() {
            let trained = parameters.iter().map(|tensors| tensors[rank].clone());
            optimizers.push(adam(trained.collect())?);
        }
        Ok(Self { replicas, parameters, optimizers })
    }

    /// Takes inputs and targets for each rank, and returns the mean loss.
    pub fn step(&self, batches: &[(Tensor, Tensor)]) -> Result<f32> {
        self.optimizers.iter().for_each(Optimizer::zero_grad);
        let mut mean = 0.0;
        for (replica, (inputs, targets)) in self.replicas.iter().zip(batches) {
            // Each rank's share of the mean, since the gradients are added up.
            let share = 1.0 / batches.len() as f32;
            let loss = replica.forward(inputs)?.mse_loss(targets)?.scale(share)?;
            loss.backward()?;
            mean += loss.item()?;
        }
        for tensors in &self.parameters {
            all_reduce_(&Vec::from_iter(tensors.iter().filter_map(Tensor::grad)))?;
        }
        for optimizer in &self.optimizers {
            optimizer.step()?;
        }
        Ok(mean)
    }
}
