//! Trains a small language model, and then scores it on a test set.

mod corpus;
mod model;
mod scorecard;

use corpus::{Batch, Corpus};
use kindling::nn::Module;
use kindling::optim::Optimizer;
use kindling::{INFER, Result, no_grad};
use lab::Lab;
use model::{CONTEXT, Transformer, VOCABULARY};
use scorecard::{Scorecard, Scores};
use std::process::ExitCode;

const ROWS: usize = 4;
const UPDATES: usize = 12;
const TEST_BATCHES: usize = 24;
/// Documents of like length share a batch.
const TEST_LENGTHS: [usize; 3] = [64, 8, 48];

fn main() -> ExitCode {
    lab::run(train)
}

fn fit(model: &Transformer, corpus: &Corpus) -> Result<()> {
    let optimizer = Optimizer::adamw(model.parameters(), 2e-2)?;
    for _ in 0..UPDATES {
        let Batch { inputs, targets } = corpus.batch(ROWS, CONTEXT)?;
        optimizer.zero_grad();
        let logits = model.forward(&inputs)?.reshape(&[INFER, VOCABULARY])?;
        let loss = logits.cross_entropy(&targets.reshape(&[INFER])?)?;
        drop(logits);
        loss.backward()?;
        optimizer.step()?;
    }
    Ok(())
}

fn evaluate(lab: &Lab, model: &Transformer, corpus: &Corpus) -> Result<Scores> {
    let _guard = no_grad();
    model.eval();
    let mut scorecard = Scorecard::default();
    for length in lab.steps(TEST_LENGTHS.into_iter().cycle().take(TEST_BATCHES)) {
        let batch = corpus.batch(ROWS, length)?;
        scorecard.add(&model.forward(&batch.inputs)?, &batch.targets)?;
    }
    scorecard.scores()
}

fn train(lab: &Lab) -> Result<()> {
    let model = Transformer::new(&lab.rng("model"))?;
    let corpus = Corpus::new(lab.rng("text"));
    fit(&model, &corpus)?;

    let Scores { accuracy, perplexity } = evaluate(lab, &model, &corpus)?;
    println!("accuracy {accuracy:.3}, perplexity {perplexity:.1}");
    lab.report("accuracy", accuracy);
    lab.report("perplexity", perplexity);
    Ok(())
}
