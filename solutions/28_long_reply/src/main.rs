//! Writes a reply to each of a batch of prompts, always taking the likeliest word.

mod cache;
mod model;

use cache::Cache;
use kindling::{Result, Tensor, no_grad};
use lab::Lab;
use model::{CONTEXT, LAYERS, Transformer, VOCABULARY};
use std::process::ExitCode;

const PROMPTS: usize = 8;
const PROMPT_LENGTH: usize = 96;

fn main() -> ExitCode {
    lab::run(serve)
}

/// The likeliest next word of each row, and its mean probability.
fn choose(logits: &Tensor) -> Result<(Tensor, f32)> {
    let last = logits.narrow(1, logits.shape()[1] - 1, 1)?;
    let words = last.argmax(2, true)?;
    let confidence = last.softmax(2)?.gather(2, &words)?.mean()?.item()?;
    Ok((words.reshape(&[PROMPTS, 1])?, confidence))
}

fn serve(lab: &Lab) -> Result<()> {
    let _guard = no_grad();
    // Its first weights stand in for trained ones.
    let model = Transformer::new(&lab.rng("model"))?;
    let prompts = lab.rng("prompts").indices(&[PROMPTS, PROMPT_LENGTH], VOCABULARY)?;

    let mut caches = Vec::from_iter((0..LAYERS).map(|_| Cache::default()));
    let logits = model.forward(&prompts, &mut caches)?;
    let (mut words, mut total) = choose(&logits)?;

    let mut replies = vec![words.to_indices()?];
    for _ in lab.steps(PROMPT_LENGTH..CONTEXT) {
        let (next, confidence) = choose(&model.forward(&words, &mut caches)?)?;
        replies.push(next.to_indices()?);
        total += confidence;
        words = next;
    }

    println!("the first reply begins {:?}", [replies[0][0], replies[1][0], replies[2][0]]);
    lab.report("confidence_over_chance", total / replies.len() as f32 * VOCABULARY as f32);
    Ok(())
}
