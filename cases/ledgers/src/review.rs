//! Uses the trained model.

use crate::entries::CONTEXT;
use crate::model::Transformer;
use kindling::nn::Module;
use kindling::{Result, Tensor};

const SUGGESTIONS: usize = 14;

pub fn mean_loss(model: &Transformer, pages: &Tensor) -> Result<f32> {
    let _guard = kindling::no_grad();
    let count = pages.shape()[0];
    let mut total = Tensor::zeros(&[], pages.device())?;
    for page in 0..count {
        total = total.add(&model.loss_on(&pages.narrow(0, page, 1)?)?)?;
    }
    Ok(total.item()? / count as f32)
}

/// Suggests the next entry at each of the last places of a page. Returns its mean log chance.
pub fn suggest(model: &Transformer, page: &Tensor) -> Result<f32> {
    let _quiet = kindling::no_grad();
    let mut rows = Vec::new();
    for length in CONTEXT - SUGGESTIONS..CONTEXT {
        let logits = model.forward(&page.narrow(1, 0, length)?)?;
        rows.push(logits.narrow(1, length - 1, 1)?.copy()?);
    }
    let chances = Tensor::cat(&rows, 1)?.log_softmax(2)?;
    chances.gather(2, &chances.argmax(2, true)?)?.mean()?.item()
}
