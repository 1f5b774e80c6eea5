//! What an exercise links. It picks the device, samples memory between steps, and writes the
//! record that the grader reads. Without the grader, it prints the curve.
//!
//! ```no_run
//! use kindling::nn::{Linear, Module};
//! use kindling::{Result, optim::Optimizer};
//! use lab::Lab;
//!
//! fn main() -> std::process::ExitCode {
//!     lab::run(train)
//! }
//!
//! fn train(lab: &Lab) -> Result<()> {
//!     let model = Linear::new(8, 1, &lab.rng("model"))?;
//!     let optimizer = Optimizer::sgd(model.parameters(), 0.1)?;
//!     let data = lab.rng("data");
//!     for _ in lab.steps(0..20) {
//!         let x = data.normal(&[32, 8])?;
//!         optimizer.zero_grad();
//!         model.forward(&x)?.mse_loss(&x.mean_dim(1, true)?)?.backward()?;
//!         optimizer.step()?;
//!     }
//!     lab.report("mean_weight", model.weight.mean()?.item()?);
//!     Ok(())
//! }
//! ```
#![warn(missing_docs)]

mod alone;
mod draws;
mod explain;
mod gpu;
mod ranks_witness;
mod scratch;
mod session;
mod steps;
mod witness;

pub use steps::Steps;

use draws::Draws;
use explain::{Investigator, Tracer};
use inner_loops::heap;
use kindling::{Device, Generator, MemoryStats, inspect};
use ranks_witness::RanksWitness;
use record::{Counters, Event, Sample};
use scratch::Scratch;
use session::Sink;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use steps::Traffic;

/// Runs an exercise: call it from `main`. Memory is sampled once more after `train` has returned.
///
/// By itself, the program takes `--device auto|cpu|cuda` and `--seed N`.
pub fn run(train: impl FnOnce(&Lab) -> kindling::Result<()>) -> ExitCode {
    match session::start() {
        Ok(lab) => session::run(&lab, train),
        Err(status) => status,
    }
}

/// An exercise's devices, random numbers and instruments.
pub struct Lab {
    devices: Vec<Device>,
    rng: Generator,
    sink: Sink,
    investigator: Option<Rc<Investigator>>,
    tracer: Option<Rc<Tracer>>,
    /// The multiplications that ran before `train`, in the GPU's self-test.
    earlier_work: u64,
    /// How many samples are due so far: one before the first step, and one after each.
    samples: Cell<usize>,
    in_steps: RefCell<Traffic>,
    results: RefCell<BTreeMap<String, f64>>,
    /// For a distributed exercise, in the place of the fingerprint of each optimizer.
    ranks_witness: Option<RanksWitness>,
    draws: Draws,
    scratch: Scratch,
}

impl Lab {
    /// The device to train on.
    pub fn device(&self) -> &Device {
        &self.devices[0]
    }

    /// All the devices that `exercise.toml` lists.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The random stream of this name, from its start, on [`device`](Self::device).
    ///
    /// Streams go by name, so that a fix may reorder code and still get the same numbers. It must
    /// draw no fewer from each.
    pub fn rng(&self, name: &str) -> Generator {
        self.rng.stream(name)
    }

    /// The same items, with memory sampled before the first and after the loop's body for each.
    /// Several loops in a row carry on one curve.
    pub fn steps<I: IntoIterator>(&self, items: I) -> Steps<'_, I::IntoIter> {
        Steps::new(self, items.into_iter())
    }

    /// Notes a result that a fix must preserve. A second value of the same name replaces the first.
    pub fn report(&self, name: &str, value: impl Into<f64>) {
        self.results.borrow_mut().insert(name.to_owned(), value.into());
    }

    /// A path for a file that the exercise writes. It is removed when the run ends.
    ///
    /// A fix must write the same files or, in a distributed exercise, the same numbers in any files.
    pub fn scratch_file(&self, name: &str) -> kindling::Result<PathBuf> {
        self.scratch.path(name)
    }

    fn take_sample(&self) {
        let step = self.samples.replace(self.samples.get() + 1);
        if step <= record::MAX_SAMPLES {
            self.sink.send(Event::Sample(self.measure()));
        }
        if let Some(investigator) = &self.investigator {
            investigator.after_step(step);
        }
        if let Some(tracer) = &self.tracer {
            tracer.after_step();
        }
    }

    fn measure(&self) -> Sample {
        Sample {
            host_heap: heap::in_use(),
            devices: self.devices.iter().map(|device| counters(inspect::sample(device))).collect(),
            nodes: inspect::live_nodes() as u64,
            hooks: inspect::live_hooks() as u64,
        }
    }
}

fn counters(stats: MemoryStats) -> Counters {
    Counters {
        requested: stats.requested as u64,
        allocated: stats.allocated as u64,
        reserved: stats.reserved as u64,
        peak_requested: stats.peak_requested as u64,
        peak_allocated: stats.peak_allocated as u64,
        peak_reserved: stats.peak_reserved as u64,
        workspace: stats.workspace as u64,
    }
}
