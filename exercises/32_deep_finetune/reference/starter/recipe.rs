//! How a pretrained model is fine-tuned.

use crate::model::Transformer;
use kindling::Result;
use kindling::nn::Module;
use kindling::optim::Optimizer;

const RATE: f32 = 3e-3;
/// These have general features. They learn too, but with no dropout, which would unsettle them.
const STEADY_LAYERS: usize = 9;

pub fn prepare(model: &mut Transformer) -> Result<Optimizer> {
    model.enable_checkpointing();
    model.train();
    for block in &model.blocks[..STEADY_LAYERS] {
        block.eval();
    }
    Optimizer::adamw(model.parameters(), RATE)
}
