//! Shares the model out. Each rank has a quarter of every weight, and a quarter of every batch.

use crate::model::{self, CONTEXT, Layer};
use kindling::distributed::{all_gather, all_reduce};
use kindling::{Device, Result, Tensor};
use lab::Lab;

/// Each rank's rows of a tensor that is on the host.
fn scatter(whole: &Tensor, devices: &[Device]) -> Result<Vec<Tensor>> {
    let rows = whole.shape()[0] / devices.len();
    let own = |(rank, device)| whole.narrow(0, rank * rows, rows)?.to_device(device);
    devices.iter().enumerate().map(own).collect()
}

/// The mean of the ranks' numbers. One thread plays all the ranks, so one backward starts from it.
fn mean(numbers: &[Tensor]) -> Result<Tensor> {
    all_reduce(numbers)?[0].scale(1.0 / numbers.len() as f32)
}

struct Unit {
    layer: Layer,
    /// For each of the layer's weights, each rank's shard.
    shards: Vec<Vec<Tensor>>,
}

impl Unit {
    /// From each rank's input to each rank's output. In backward, an all-gather is a reduce-scatter.
    fn forward(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut weights = vec![Vec::new(); inputs.len()];
        for shards in &self.shards {
            for (rank, whole) in all_gather(shards, 0)?.into_iter().enumerate() {
                weights[rank].push(whole);
            }
        }
        inputs.iter().zip(&weights).map(|(x, weights)| self.layer.forward(weights, x)).collect()
    }
}

pub struct Sharded {
    devices: Vec<Device>,
    units: Vec<Unit>,
}

impl Sharded {
    pub fn new(lab: &Lab) -> Result<Self> {
        let mut units = Vec::new();
        for (number, layer) in model::layers().into_iter().enumerate() {
            let init = lab.rng(&format!("layer {number}")).on(&Device::host());
            let mut shards = Vec::new();
            for weight in layer.initial_weights(&init)? {
                let parts = scatter(&weight, lab.devices())?;
                shards.push(
                    parts.iter().map(|part| part.requires_grad_(true)).collect::<Result<_>>()?,
                );
            }
            units.push(Unit { layer, shards });
        }
        Ok(Self { devices: lab.devices().to_vec(), units })
    }

    pub fn parameters(&self) -> Vec<Tensor> {
        self.units.iter().flat_map(|unit| unit.shards.concat()).collect()
    }

    /// Adds the batch's gradients to the shards', and returns its loss.
    pub fn learn(&self, batch: &Tensor) -> Result<f32> {
        let passages = scatter(batch, &self.devices)?;
        let mut x =
            passages.iter().map(|own| own.narrow(1, 0, CONTEXT)).collect::<Result<Vec<_>>>()?;
        // Only each unit's input is kept. The head needs its graph at once, so it runs only once.
        let (head, units) = self.units.split_last().expect("the model has layers");
        let mut inputs = Vec::new();
        for unit in units {
            let _guard = kindling::no_grad();
            let outputs = unit.forward(&x)?;
            inputs.push(x);
            x = outputs.iter().map(|output| output.requires_grad_(true)).collect::<Result<_>>()?;
        }
        let logits = head.forward(&x)?;
        let losses = logits.iter().zip(&passages).map(|(logits, own)| model::loss(logits, own));
        let loss = mean(&losses.collect::<Result<Vec<_>>>()?)?;
        loss.backward()?;

        // Each unit is gathered and run again, and the gradient of its output goes back through it.
        for (unit, input) in units.iter().zip(inputs).rev() {
            for (output, kept) in unit.forward(&input)?.iter().zip(&x) {
                output.backward_with(&kept.grad().expect("the next unit has used it"), false)?;
            }
            x = input;
        }
        loss.item()
    }
}
