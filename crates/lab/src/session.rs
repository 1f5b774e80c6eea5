//! The start and the end of a run.

use crate::draws::Draws;
use crate::explain::{Investigator, Stop, Tracer};
use crate::ranks_witness::RanksWitness;
use crate::scratch::Scratch;
use crate::{Lab, alone, gpu, witness};
use inner_loops::heap;
use kindling::{Device, Generator, inspect};
use record::{Cost, Event, Failure, Fingerprint, LineCost, Place, Record, Settings};
use record::{Spending, Training, Work, finite};
use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

/// Where a run's events go.
#[derive(Clone)]
pub enum Sink {
    /// The record, for the grader.
    File(Arc<File>),
    /// Kept, to be printed at the end.
    Memory(Rc<RefCell<Record>>),
}

impl Sink {
    pub fn send(&self, event: Event) {
        match self {
            Self::File(file) => append(file, &event),
            Self::Memory(record) => record.borrow_mut().add(event),
        }
    }
}

fn append(mut file: &File, event: &Event) {
    file.write_all(event.to_line().as_bytes()).unwrap_or_else(|error| cannot_record(&error));
}

fn cannot_record(error: &dyn std::fmt::Display) -> ! {
    eprintln!("{}: {error}", record::CANNOT_RECORD_TEXT);
    std::process::exit(record::CANNOT_RECORD)
}

pub fn start() -> Result<Lab, ExitCode> {
    let refuse = |message: String| {
        eprintln!("error: {message}");
        ExitCode::from(2)
    };
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|a| a.to_string_lossy().into_owned()).collect();
    let (settings, sink) = match &arguments[..] {
        [flag, json] if flag == record::SETTINGS_FLAG => {
            let file = open_record();
            (
                Settings::from_json(json).unwrap_or_else(|error| cannot_record(&error)),
                Sink::File(file),
            )
        }
        _ => (alone::settings(&arguments).map_err(refuse)?, Sink::Memory(Rc::default())),
    };
    let first = pick_device(&settings.device, matches!(sink, Sink::File(_))).map_err(|why| {
        sink.send(Event::NoDevice(why.clone()));
        refuse(format!("cannot use CUDA: {why}. Use `--device cpu`: its byte counts are the same."))
    })?;
    let mut devices = vec![first];
    for _ in 1..settings.capacities.len() {
        devices.push(devices[0].sibling());
    }
    for (device, &capacity) in devices.iter().zip(&settings.capacities) {
        device.set_capacity(capacity as usize);
    }
    if let Some(threads) = settings.threads {
        kindling::set_num_threads(threads);
    }
    if let Some(limit) = settings.heap_limit {
        heap::set_limit(limit);
    }
    witness::start();
    // What a GPU's self-test has spent is not the program's.
    inspect::take_costs();
    Ok(Lab {
        rng: Generator::new(settings.seed, &devices[0]),
        investigator: settings.capture.map(|request| Investigator::start(request, &devices, &sink)),
        tracer: settings.trace.map(|trace| Tracer::start(trace, &devices[0], &sink)),
        earlier_work: inspect::multiplications(None),
        devices,
        sink,
        samples: 0.into(),
        in_steps: RefCell::default(),
        results: RefCell::default(),
        ranks_witness: settings.distributed.then(RanksWitness::start),
        draws: Draws::start(),
        scratch: Scratch::default(),
    })
}

fn open_record() -> Arc<File> {
    let file =
        Arc::new(File::create(record::RECORD_FILE).unwrap_or_else(|error| cannot_record(&error)));
    append(&file, &Event::Start { format: record::FORMAT });
    let for_panics = file.clone();
    panic::set_hook(Box::new(move |panic| {
        let message = panic.to_string().replacen(":\n", ": ", 1);
        append(&for_panics, &Event::Panic { message: message.chars().take(2000).collect() });
    }));
    file
}

/// The grader has had the GPU tested once for all its runs.
fn pick_device(choice: &str, tested: bool) -> Result<Device, String> {
    match choice {
        "cpu" => Ok(Device::cpu()),
        "cuda" if tested => Device::cuda().map_err(|error| error.message().to_owned()),
        "cuda" => gpu::tested(),
        _ => Ok(gpu::tested().unwrap_or_else(|why| {
            eprintln!("Using the CPU: {why}.");
            Device::cpu()
        })),
    }
}

pub fn run(lab: &Lab, train: impl FnOnce(&Lab) -> kindling::Result<()>) -> ExitCode {
    let ending = panic::catch_unwind(AssertUnwindSafe(|| train(lab)));
    // Whether the program passed the device's error on, panicked at it or hid it.
    if let Some(why) = lab.devices.iter().find_map(inspect::fault) {
        lab.sink.send(Event::NoDevice(why));
    }
    match ending {
        Ok(result) => finish(lab, result),
        Err(payload) if payload.is::<Stop>() => finish(lab, Ok(())),
        Err(payload) => panic::resume_unwind(payload),
    }
}

fn finish(lab: &Lab, result: kindling::Result<()>) -> ExitCode {
    let sample = lab.measure();
    let status = if result.is_err() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    if let Err(error) = result {
        lab.sink.send(Event::Failure(failure(&error)));
    }
    let training = training(lab);
    lab.sink.send(Event::Training(training.clone()));
    lab.sink.send(Event::End { sample });
    lab.sink.send(Event::Spending(spending()));
    if let Some(tracer) = &lab.tracer {
        tracer.stop();
    }
    match &lab.investigator {
        Some(investigator) => investigator.conclude(),
        None => lab.sink.send(Event::Work(work(lab, training))),
    }
    if let Sink::Memory(record) = &lab.sink {
        alone::print(&record.borrow());
    }
    status
}

fn failure(error: &kindling::Error) -> Failure {
    let inspect::Origin { op, site, .. } = error.origin();
    let describe = |figures| format!("{op}: {figures} (at {}:{})", site.file(), site.line());
    Failure {
        message: error.to_string(),
        oom: error.out_of_memory().map(describe),
        failed_request: error.out_of_memory().map(|figures| figures.requested as u64),
    }
}

fn training(lab: &Lab) -> Training {
    let all = inspect::multiplications(None) - lab.earlier_work;
    let here: u64 = lab.devices.iter().map(|device| inspect::multiplications(Some(device))).sum();
    let fingerprints = match &lab.ranks_witness {
        // A second run, which only looks at the memory, needs none.
        Some(_) if lab.investigator.is_some() => Vec::new(),
        Some(witness) => witness.fingerprints(),
        None => witness::fingerprints(),
    };
    Training {
        steps: lab.samples.get().saturating_sub(1),
        bytes_in_steps: lab.in_steps.borrow().bytes_requested,
        share_elsewhere: all.saturating_sub(here) as f64 / all.max(1) as f64,
        results: lab.results.borrow().iter().map(|(name, x)| (name.clone(), finite(*x))).collect(),
        optimizers: fingerprints.into_iter().map(recorded).collect(),
    }
}

fn work(lab: &Lab, training: Training) -> Work {
    let (files, parameters) = match lab.ranks_witness {
        Some(_) => (lab.scratch.written_together(), training.optimizers),
        None => (
            lab.scratch.written(),
            witness::parameter_fingerprints().into_iter().map(recorded).collect(),
        ),
    };
    let in_steps = lab.in_steps.borrow();
    Work {
        uncached: lab.devices.iter().any(|device| device.memory_stats().num_uncached > 0),
        segments_taken: in_steps.segments_taken,
        segments_given_back: in_steps.segments_given_back,
        drawn: lab.draws.totals(),
        files,
        parameters,
    }
}

fn spending() -> Spending {
    let mut lines = Vec::new();
    for (site, cost) in inspect::take_costs() {
        let inspect::Cost { multiplications, products, traffic, host_peak, .. } = cost;
        lines.push(LineCost {
            places: vec![Place { file: site.file().to_owned(), line: site.line() }],
            cost: Cost { multiplications, products, traffic, host_peak },
        });
    }
    Spending { lines }
}

fn recorded(fingerprint: witness::Fingerprint) -> Fingerprint {
    Fingerprint {
        updates: fingerprint.updates,
        first_gradient_norm: finite(fingerprint.first_gradient_norm),
        early: fingerprint.early.into_iter().map(finite).collect(),
        last: fingerprint.last.into_iter().map(finite).collect(),
    }
}
