//! Learns which cell of a calorimeter a charged particle will strike, from its track.

use kindling::nn::{DataParallel, Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Device, Generator, Result, Tensor, no_grad};
use lab::Lab;
use std::process::ExitCode;

/// A track's angle round the beam, its angle along the beam, its curvature and its origin.
const MEASUREMENTS: usize = 4;
const HIDDEN: usize = 16;
/// The calorimeter is a barrel of rings, and each ring has this many sectors.
const SECTORS: usize = 32;
const RINGS: usize = 32;
const CELLS: usize = SECTORS * RINGS;
const BATCH: usize = 2048;
const HELD_OUT: usize = 256;
const STEPS: usize = 9;

fn main() -> ExitCode {
    lab::run(train)
}

struct Events {
    tracks: Tensor,
    cells: Tensor,
}

/// Which of `count` equal slices of -1..1 a position is in.
fn slice(position: f32, count: usize) -> usize {
    (((position + 1.0) / 2.0 * count as f32) as usize).min(count - 1)
}

/// The cell at the end of a track. The magnet bends it round the beam, and not along it.
fn struck_cell(&[round, along, curvature, origin]: &[f32; MEASUREMENTS]) -> i64 {
    let sector = slice(0.75 * round + 0.25 * curvature, SECTORS);
    let ring = slice(0.875 * along + 0.125 * origin, RINGS);
    (ring * SECTORS + sector) as i64
}

/// Simulates collisions on the host, and puts them on `device`.
fn collide(rng: &Generator, count: usize, device: &Device) -> Result<Events> {
    let tracks = rng.on(&Device::host()).uniform(&[count, MEASUREMENTS], -1.0, 1.0)?;
    let cells: Vec<_> = tracks.to_vec()?.as_chunks().0.iter().map(struck_cell).collect();
    Ok(Events {
        tracks: tracks.to_device(device)?,
        cells: Tensor::from_indices(&cells, &[count], device)?,
    })
}

fn network(init: &Generator) -> Result<Sequential> {
    Ok(Sequential::new()
        .push(Linear::new(MEASUREMENTS, HIDDEN, init)?)
        .push(Relu)
        .push(Linear::new(HIDDEN, CELLS, init)?))
}

struct Trainer {
    model: DataParallel,
    optimizer: Optimizer,
}

impl Trainer {
    fn new(init: &Generator, devices: &[Device]) -> Result<Self> {
        let model = DataParallel::new(network(init)?, devices)?;
        let optimizer = Optimizer::adam(model.parameters(), 3e-2)?;
        Ok(Self { model, optimizer })
    }

    fn loss(&self, events: &Events) -> Result<Tensor> {
        let scores = self.model.forward(&events.tracks)?;
        scores.cross_entropy(&events.cells)
    }

    fn update(&self, events: &Events) -> Result<f32> {
        self.optimizer.zero_grad();
        let loss = self.loss(events)?;
        loss.backward()?;
        self.optimizer.step()?;
        loss.item()
    }

    /// The trigger will run on one device, so the model is tested on one.
    fn test(&self, events: &Events) -> Result<f32> {
        let _guard = no_grad();
        self.model.module().forward(&events.tracks)?.cross_entropy(&events.cells)?.item()
    }
}

fn train(lab: &Lab) -> Result<()> {
    let trainer = Trainer::new(&lab.rng("model"), lab.devices())?;
    let held_out = collide(&lab.rng("held out"), HELD_OUT, lab.device())?;
    let beam = lab.rng("beam");

    let mut total = 0.0;
    for step in lab.steps(1..=STEPS) {
        let events = collide(&beam, BATCH, lab.device())?;
        let loss = trainer.update(&events)?;
        total += loss;

        if step == 1 || step == STEPS {
            println!("step {step}: loss {loss:.4}");
        }
    }

    lab.report("mean_loss", total / STEPS as f32);
    lab.report("held_out_loss", trainer.test(&held_out)?);
    Ok(())
}
