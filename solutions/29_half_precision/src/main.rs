//! Reranks the passages that a search has found for each question.

mod model;

use kindling::nn::Module;
use kindling::{DType, Result, Tensor, default_dtype, no_grad};
use lab::Lab;
use model::{CONTEXT, Transformer, VOCABULARY};
use std::process::ExitCode;

const QUESTIONS: usize = 6;
const PASSAGES: usize = 2;

fn main() -> ExitCode {
    lab::run(serve)
}

/// Its first weights stand in for trained ones.
fn load(lab: &Lab) -> Result<Transformer> {
    let _half = default_dtype(DType::BF16)?;
    Transformer::new(&lab.rng("model"))
}

/// The mean odds that a passage answers its question. A row has the tokens of both.
fn odds(model: &Transformer, pairs: &Tensor) -> Result<f32> {
    let scores = model.forward(pairs)?.to_vec()?;
    Ok(scores.iter().map(|score| score.exp()).sum::<f32>() / scores.len() as f32)
}

fn serve(lab: &Lab) -> Result<()> {
    let model = load(lab)?;
    model.eval();
    let search = lab.rng("search");

    let _no_graph = no_grad();
    let mut all_odds = Vec::new();
    for _ in lab.steps(0..QUESTIONS) {
        all_odds.push(odds(&model, &search.indices(&[PASSAGES, CONTEXT], VOCABULARY)?)?);
    }

    println!("odds {all_odds:.2?}");
    lab.report("first_odds", all_odds[0]);
    lab.report("mean_odds", all_odds.iter().sum::<f32>() / QUESTIONS as f32);
    Ok(())
}
