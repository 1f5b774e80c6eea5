//! Learns gene activity from the chemical marks along a genome, and then maps which regions of
//! the genome behave alike.

use kindling::nn::{Linear, Module, Parts};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor, no_grad};
use lab::Lab;
use std::process::ExitCode;

const CHROMOSOMES: [&str; 5] = ["2L", "2R", "3L", "3R", "X"];
/// The positions along a chromosome at which everything is measured.
const BINS: usize = 262_144;
const MARKS: usize = 12;
/// Sequencing runs with no antibody, which show how many reads turn up by chance.
const CONTROLS: usize = 22;
/// The bins that each chromosome gives to a batch.
const WINDOW: usize = 256;
/// The rows of the map for each chromosome.
const REGIONS: usize = 512;
const FEATURES: usize = 16;
const STEPS: usize = 16;

fn main() -> ExitCode {
    lab::run(train)
}

/// `[bins, marks]`: the reads for each mark.
fn read_marks(lab: &Lab, name: &str) -> Result<Tensor> {
    lab.rng("marks").stream(name).uniform(&[BINS, MARKS], 0.0, 60.0)
}

/// The reads in a bin, on average, when there is nothing to find.
fn read_background(lab: &Lab, name: &str) -> Result<f32> {
    let rng = lab.rng("controls").stream(name);
    let depth = 40.0 + 20.0 * rng.next_f32();
    rng.uniform(&[BINS, CONTROLS], 0.0, depth)?.mean()?.item()
}

struct Chromosome {
    marks: Tensor,
    background: f32,
}

impl Chromosome {
    /// How far the reads stand above the background.
    fn enrichment(&self, reads: &Tensor) -> Result<Tensor> {
        reads.scale(1.0 / self.background)?.add_scalar(-1.0)
    }

    /// `[window, marks]`, from anywhere along it.
    fn window(&self, rng: &Generator) -> Result<Tensor> {
        self.enrichment(&self.marks.narrow(0, rng.below(BINS - WINDOW), WINDOW)?)
    }

    /// `[regions, marks]`: all of it, coarsely.
    fn regions(&self) -> Result<Tensor> {
        let grouped = self.marks.reshape(&[REGIONS, BINS / REGIONS, MARKS])?;
        self.enrichment(&grouped.mean_dim(1, false)?)
    }
}

fn read_genome(lab: &Lab) -> Result<Vec<Chromosome>> {
    let mut genome = Vec::new();
    for name in CHROMOSOMES {
        let background = read_background(lab, name)?;
        let marks = read_marks(lab, name)?;
        genome.push(Chromosome { marks, background });
    }
    Ok(genome)
}

struct Activity {
    encoder: Linear,
    head: Linear,
}

impl Activity {
    fn new(init: &Generator) -> Result<Self> {
        let encoder = Linear::new(MARKS, FEATURES, init)?;
        Ok(Self { encoder, head: Linear::new(FEATURES, 1, init)? })
    }

    fn features(&self, x: &Tensor) -> Result<Tensor> {
        self.encoder.forward(x)?.sigmoid()
    }
}

impl Module for Activity {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.head.forward(&self.features(x)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new().child("encoder", &self.encoder).child("head", &self.head)
    }
}

/// How alike each region is to every other.
fn similarity_map(model: &Activity, genome: &[Chromosome]) -> Result<Tensor> {
    let _guard = no_grad();
    let regions = genome.iter().map(Chromosome::regions).collect::<Result<Vec<_>>>()?;
    let features = model.features(&Tensor::cat(&regions, 0)?)?;
    features.matmul(&features.transpose(0, 1)?)
}

fn train(lab: &Lab) -> Result<()> {
    let genome = read_genome(lab)?;
    let model = Activity::new(&lab.rng("model"))?;
    let optimizer = Optimizer::adam(model.parameters(), 2e-2)?;
    let effects = lab.rng("effects").uniform(&[MARKS, 1], -0.5, 0.5)?;
    let places = lab.rng("places");

    for step in lab.steps(1..=STEPS) {
        let windows = genome.iter().map(|one| one.window(&places)).collect::<Result<Vec<_>>>()?;
        let x = Tensor::cat(&windows, 0)?;
        let activity = x.matmul(&effects)?.tanh()?;

        optimizer.zero_grad();
        let loss = model.forward(&x)?.mse_loss(&activity)?;
        loss.backward()?;
        optimizer.step()?;

        if step == 1 || step == STEPS {
            println!("step {step}: loss {:.4}", loss.item()?);
        }
    }

    let map = similarity_map(&model, &genome)?;
    lab.report("total_similarity", map.sum()?.item()?);
    Ok(())
}
