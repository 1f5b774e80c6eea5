//! Passes micro-batches forward through the stages, and their gradients back.

use crate::schedule::{Pass, schedule};
use crate::{MICRO_BATCHES, STAGES};
use kindling::distributed::send;
use kindling::nn::{Module, Sequential};
use kindling::{Device, Result, Tensor};
use std::collections::VecDeque;

struct Stage {
    layers: Sequential,
    device: Device,
    /// What has arrived from the stage before, and from the stage after.
    inputs: VecDeque<Tensor>,
    gradients: VecDeque<Tensor>,
    /// The input of each micro-batch between its two passes, and its output or its loss.
    in_flight: VecDeque<(Tensor, Tensor)>,
}

pub struct Pipeline {
    stages: Vec<Stage>,
    labels: VecDeque<Tensor>,
    results: Vec<Tensor>,
}

fn micro_batches(batch: &Tensor) -> Result<VecDeque<Tensor>> {
    let rows = batch.shape()[0] / MICRO_BATCHES;
    (0..MICRO_BATCHES).map(|number| batch.narrow(0, number * rows, rows)).collect()
}

impl Pipeline {
    pub fn new(layers: Vec<Sequential>, devices: &[Device]) -> Self {
        let stage = |(layers, device): (Sequential, &Device)| Stage {
            layers,
            device: device.clone(),
            inputs: VecDeque::new(),
            gradients: VecDeque::new(),
            in_flight: VecDeque::new(),
        };
        let stages = layers.into_iter().zip(devices).map(stage).collect();
        Self { stages, labels: VecDeque::new(), results: Vec::new() }
    }

    /// Adds the batch's gradients to the stages', and returns its scores.
    pub fn step(&mut self, inputs: &Tensor, labels: &Tensor) -> Result<Tensor> {
        self.stages[0].inputs = micro_batches(inputs)?;
        self.labels = micro_batches(labels)?;
        let mut to_do = Vec::from_iter(schedule().into_iter().map(VecDeque::from));

        // The devices would work at the same time. Here they take turns.
        while to_do.iter().any(|passes| !passes.is_empty()) {
            let mut is_stuck = true;
            for (rank, passes) in to_do.iter_mut().enumerate() {
                match passes.front() {
                    Some(Pass::Forward) if self.can_go_forward(rank) => self.forward(rank)?,
                    Some(Pass::Backward) if self.can_go_backward(rank) => self.backward(rank)?,
                    _ => continue,
                }
                passes.pop_front();
                is_stuck = false;
            }
            assert!(!is_stuck, "deadlock: every stage waits for another");
        }
        Tensor::cat(&std::mem::take(&mut self.results), 0)
    }

    fn can_go_forward(&self, rank: usize) -> bool {
        !self.stages[rank].inputs.is_empty()
    }

    fn can_go_backward(&self, rank: usize) -> bool {
        let stage = &self.stages[rank];
        !stage.in_flight.is_empty() && (rank == STAGES - 1 || !stage.gradients.is_empty())
    }

    fn forward(&mut self, rank: usize) -> Result<()> {
        let input = self.stages[rank].inputs.pop_front().expect("an input has arrived");
        let mut output = self.stages[rank].layers.forward(&input)?;
        if let Some(next) = self.stages.get_mut(rank + 1) {
            next.inputs.push_back(send(&output, &next.device)?.requires_grad_(true)?);
        } else {
            let labels = self.labels.pop_front().expect("each micro-batch has labels");
            self.results.push(output.detach());
            output = output.cross_entropy(&labels)?.scale(1.0 / MICRO_BATCHES as f32)?;
        }
        self.stages[rank].in_flight.push_back((input, output));
        Ok(())
    }

    fn backward(&mut self, rank: usize) -> Result<()> {
        let stage = &mut self.stages[rank];
        let (input, output) = stage.in_flight.pop_front().expect("its forward pass came first");
        match stage.gradients.pop_front() {
            Some(gradient) => output.backward_with(&gradient, false)?,
            None => output.backward()?,
        }
        if let Some(gradient) = input.grad() {
            let before = &mut self.stages[rank - 1];
            before.gradients.push_back(send(&gradient, &before.device)?);
        }
        Ok(())
    }
}
