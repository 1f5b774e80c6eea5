//! Learns the kinetics of a reaction from what goes into a reactor and what comes out.

use kindling::nn::{DataParallel, Linear, Module, Parts, Sequential, Tanh, Traced, trace};
use kindling::optim::Optimizer;
use kindling::{Device, Generator, Result, Tensor};
use lab::Lab;
use std::cell::RefCell;
use std::collections::HashMap;
use std::process::ExitCode;
use std::rc::Rc;

const SPECIES: usize = 8;
const HIDDEN: usize = 16;
const TIME_SLICES: usize = 80;
const BATCH: usize = 32;
const STEPS: usize = 18;

fn main() -> ExitCode {
    lab::run(train)
}

/// Follows the concentrations through the reactor, one slice of time after another.
struct Reactor {
    reaction_rates: Rc<dyn Module>,
}

impl Reactor {
    fn new(rng: &Generator) -> Result<Self> {
        let rates = Sequential::new()
            .push(Linear::new(SPECIES, HIDDEN, rng)?)
            .push(Tanh)
            .push(Linear::new(HIDDEN, SPECIES, rng)?);
        Ok(Self { reaction_rates: Rc::new(rates) })
    }
}

impl Module for Reactor {
    fn forward(&self, feed: &Tensor) -> Result<Tensor> {
        let mut mixture = feed.clone();
        for _ in 0..TIME_SLICES {
            let change = self.reaction_rates.forward(&mixture)?.scale(1.0 / TIME_SLICES as f32)?;
            mixture = mixture.add(&change)?;
        }
        Ok(mixture)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("reaction_rates", &self.reaction_rates)
    }

    fn replicate(&self, device: &Device) -> Result<Rc<dyn Module>> {
        Ok(Rc::new(Self { reaction_rates: self.reaction_rates.replicate(device)? }))
    }
}

thread_local! {
    /// Generated code is in no file, so error messages look it up here.
    static SOURCES: RefCell<HashMap<String, Rc<str>>> = RefCell::default();
}

/// Makes up a file name for generated code.
fn name_source(code: String) -> String {
    SOURCES.with_borrow_mut(|sources| {
        let file = format!("<generated {}>", sources.len());
        sources.insert(file.clone(), code.into());
        file
    })
}

/// A traced model that shows its code when it fails.
struct Compiled {
    ops: Traced,
    file: String,
}

impl Compiled {
    fn new(ops: Traced) -> Self {
        Self { file: name_source(ops.listing()), ops }
    }
}

impl Module for Compiled {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.ops.forward(x).inspect_err(|_| {
            SOURCES.with_borrow(|sources| eprintln!("in {}:\n{}", self.file, sources[&self.file]));
        })
    }

    fn parts(&self) -> Parts<'_> {
        self.ops.parts()
    }

    fn replicate(&self, device: &Device) -> Result<Rc<dyn Module>> {
        Ok(Rc::new(Self::new(self.ops.to_device(device)?)))
    }
}

/// The concentrations that are fed in, and those that come out.
fn experiments(rng: &Generator, conversion: &Tensor) -> Result<(Tensor, Tensor)> {
    let feed = rng.uniform(&[BATCH, SPECIES], 0.0, 1.0)?;
    let product = feed.scale(0.5)?.add(&feed.matmul(conversion)?)?;
    Ok((feed, product))
}

fn train(lab: &Lab) -> Result<()> {
    let reactor = Reactor::new(&lab.rng("model"))?;
    let example = Tensor::zeros(&[1, SPECIES], lab.device())?;
    let compiled = Compiled::new(trace(&reactor, &example)?);
    let model = DataParallel::new(compiled, lab.devices())?;
    let optimizer = Optimizer::adam(model.parameters(), 1e-2)?;

    let data = lab.rng("data");
    let conversion = data.uniform(&[SPECIES, SPECIES], 0.0, 1.0 / SPECIES as f32)?;
    let mut total = Tensor::zeros(&[], lab.device())?;

    for step in lab.steps(1..=STEPS) {
        let (feed, product) = experiments(&data, &conversion)?;

        optimizer.zero_grad();
        let loss = model.forward(&feed)?.mse_loss(&product)?;
        loss.backward()?;
        optimizer.step()?;
        total = total.add(&loss)?.detach();

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    lab.report("mean_loss", total.item()? / STEPS as f32);
    Ok(())
}
