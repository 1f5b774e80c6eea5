//! Lets the model write.

use crate::model::Transformer;
use crate::text;
use kindling::nn::Module;
use kindling::{Generator, Result, Tensor, no_grad};

const CHARACTERS: usize = 48;
/// Below one, the likelier characters are favoured.
const TEMPERATURE: f32 = 0.7;

pub fn carry_on(model: &Transformer, prompt: &str, dice: &Generator) -> Result<String> {
    let _guard = no_grad();
    let mut tokens = text::encode(prompt);
    for _ in 0..CHARACTERS {
        let so_far = Tensor::from_indices(&tokens, &[1, tokens.len()], dice.device())?;
        let logits = model.forward(&so_far)?.narrow(1, tokens.len() - 1, 1)?;
        let chances = logits.scale(1.0 / TEMPERATURE)?.softmax(2)?.to_vec()?;
        let mut throw = dice.next_f32();
        let chosen = chances.iter().position(|chance| {
            throw -= chance;
            throw < 0.0
        });
        tokens.push(chosen.unwrap_or(0) as i64);
    }
    Ok(text::decode(&tokens))
}
