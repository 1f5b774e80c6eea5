//! The loss on welds that the model has not learned from.

use crate::data::Batch;
use kindling::nn::Module;
use kindling::{Result, Tensor};

pub fn score(model: &dyn Module, held_out: &Batch, rows: usize) -> Result<f32> {
    let _guard = kindling::no_grad();
    let welds = held_out.labels.numel();
    let mut logits = Vec::new();
    for start in (0..welds).step_by(rows) {
        let part = held_out.pictures.narrow(0, start, rows.min(welds - start))?;
        logits.push(model.forward(&part)?);
    }
    Tensor::cat(&logits, 0)?.cross_entropy(&held_out.labels)?.item()
}
