//! Runs a user's own PyTorch job under the probe, as often as its explanation takes.

mod program;
mod ranks;
mod records;
mod remedies;
mod run;
mod setup;
mod trial;
mod tries;
#[cfg_attr(not(target_os = "linux"), path = "cold.rs")]
mod warm;
mod watch;

pub use program::Program;
pub use remedies::Experiment;
pub use tries::Runs;

use crate::cards::Card;
use crate::faults::quoted;
use crate::python::Python;
use crate::{DeviceChoice, Frontend, NEEDS_LINUX, Notice, notebook, self_test};
use analysis::why::{Diagnosis, Input, Trial, guests, request_for_job};
use anyhow::{Context, Result, bail, ensure};
use files::ScratchFolder;
use ranks::Choice;
use record::script::{Caveat, Ending};
use records::Process;
use run::{Plan, Run};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use warm::Warmth;

/// `commands/options.rs` says what each field means.
#[derive(Clone)]
pub struct Request {
    pub python: Option<PathBuf>,
    pub device: DeviceChoice,
    pub gpu: Option<&'static Card>,
    pub gpu_memory: Option<u64>,
    pub gpus: Option<usize>,
    pub rank: Option<usize>,
    pub steps: Option<usize>,
    pub allow_writes: bool,
    pub allow_network: bool,
    pub no_weights: bool,
    pub timeout: Duration,
    pub memory_limit: u64,
}

#[derive(Clone)]
pub struct Probe {
    pub program: Program,
    request: Request,
    python: Python,
    is_simulated: bool,
    frontend: Frontend,
    warmth: Arc<Mutex<Warmth>>,
    experiment: Option<Experiment>,
}

impl Probe {
    pub fn new(program: Program, request: Request, frontend: Frontend) -> Result<Self> {
        ensure!(cfg!(target_os = "linux") || nvidia::Driver::find().is_some(), NEEDS_LINUX);
        let python = Python::find(request.python.as_deref(), &frontend)?;
        if program.script.as_deref().is_some_and(notebook::is_notebook) {
            notebook::need_ipython(&python)?;
        }
        let is_simulated = match request.device {
            DeviceChoice::Cuda if !python.has_gpu => bail!(
                "cannot use `--device cuda`: no NVIDIA GPU was found. Without it, a GPU is simulated."
            ),
            DeviceChoice::Cuda if request.gpus.is_some() => bail!(
                "`--gpus` is for simulated GPUs; choose among real ones with CUDA_VISIBLE_DEVICES"
            ),
            DeviceChoice::Cuda if request.gpu.is_some() => {
                bail!("`--gpu` names a card to simulate; leave it out, or `--device cuda`")
            }
            DeviceChoice::Cuda => false,
            DeviceChoice::Cpu => true,
            DeviceChoice::Auto => {
                !python.has_gpu || request.gpus.is_some() || request.gpu.is_some()
            }
        };
        ensure!(cfg!(target_os = "linux") || !is_simulated, NEEDS_LINUX);
        ensure!(
            cfg!(target_os = "linux") || request.allow_writes && request.allow_network,
            "only on Linux can a script be kept from your files and from the network, and it may run several times.\n\
             If that is safe, add `--allow-writes --allow-network`."
        );
        let (warmth, experiment) = (Arc::default(), None);
        let probe = Self { program, request, python, is_simulated, frontend, warmth, experiment };
        self_test::if_untested(&probe.python, &probe.frontend, || probe.self_test())?;
        Ok(probe)
    }

    pub fn diagnose(&self) -> Result<Diagnosis> {
        let (plan, mut run) = self.first_run(false)?;
        self.add_captures(&plan, &mut run)?;
        let trial = self.trial(&Plan { least_steps: run.steps() + 1, ..plan }, &run)?;
        Ok(self.diagnosis_of(&run, trial))
    }

    fn diagnosis_of(&self, run: &Run, trial: Option<Trial>) -> Diagnosis {
        let mut records = Vec::from_iter(run.processes.iter().map(|it| it.record.clone()));
        for script in records.iter_mut().filter_map(|record| record.script.as_mut()) {
            script
                .caveats
                .extend(self.python.caveat().map(|text| Caveat { text, places: Vec::new() }));
        }
        let input = Input::Script {
            pytorch: self.python.pytorch().to_owned(),
            is_simulated: self.is_simulated,
            card: self.request.gpu.map(|card| card.name),
            trial,
            output: run.output.clone(),
        };
        Diagnosis::of_job(&self.program.name, &input, records, self.request.rank)
    }

    /// Runs it again, if its first run has shown moments to matter that it did not capture.
    fn add_captures(&self, plan: &Plan, first: &mut Run) -> Result<()> {
        if !first.has_got_through() && !first.ran_out() {
            return Ok(());
        }
        if self.experiment.is_some() && !remedies::needs_holders(first) {
            return Ok(());
        }
        let guests = guests(&Vec::from_iter(first.processes.iter().map(|it| &it.record)));
        let mut captures = BTreeMap::new();
        for Process { key, record, .. } in &first.processes {
            let own = guests.iter().filter(|it| it.is(record)).map(|it| it.moment(record));
            captures.insert(key.clone(), request_for_job(record, &Vec::from_iter(own)));
        }
        // Of ranks that were stopped by another's failure, nothing is explained.
        let matters = |it: &&Process| it.record.curve.out_of_memory || !first.ran_out();
        if first.processes.iter().filter(matters).all(|it| captures[&it.key].moments.is_empty()) {
            return Ok(());
        }
        self.note("Running it again, to see what holds the memory.");
        for again in self.run(&Plan { captures: Some(captures), ..plan.clone() })?.processes {
            if let Some(process) = first.processes.iter_mut().find(|it| it.key == again.key) {
                process.record.captures.extend(again.record.captures);
            }
        }
        Ok(())
    }

    /// PyTorch's own snapshot of the run, with its history; or else what the script printed as it failed.
    pub fn snapshot(&self) -> Result<Result<Vec<u8>, String>> {
        let (_, Run { processes, output, .. }) = self.first_run(true)?;
        let is_asked_for = |it: &Process| it.rank().map(|it| it.rank) == self.request.rank;
        let importance = |it: &Process| (it.weight().0, is_asked_for(it), it.weight());
        let process = processes.into_iter().rev().max_by_key(importance).expect("there is one");
        Ok(match &process.script().ending {
            Ending::Raised { message, .. } => Err(format!("{}\n{message}", output.trim_end())),
            _ => process.snapshot.ok_or(output),
        })
    }

    fn set_warmth(&self, warmth: Warmth) {
        *self.warmth.lock().expect("a run does not panic") = warmth;
    }

    fn note(&self, text: &str) {
        // An experiment is announced once, however many runs it takes.
        if self.experiment.is_none() {
            (self.frontend.listener)(Notice::Note(text));
        }
    }

    /// With the plan that it has come to, since only a run shows which ranks matter, and what they leave of a card.
    fn first_run(&self, wants_snapshot: bool) -> Result<(Plan, Run)> {
        self.announce();
        let mut plan = self.first_plan(wants_snapshot);
        let mut run = self.run_with_enough_ranks(&mut plan)?;
        plan.budget = plan.budget.map(|budget| trial::after_a_run(budget, &run));
        let room = plan.budget.as_ref().map(|budget| budget.room().usual);
        if run.has_got_through() && room.is_some_and(|room| room < run.peak().reserved) {
            self.note("Running it again, in what NCCL and the other ranks leave of the card.");
            run = self.run(&plan)?;
        }
        Ok((plan, run))
    }

    fn first_plan(&self, wants_snapshot: bool) -> Plan {
        Plan {
            ranks: Choice::new(self.request.rank),
            gpus: self.request.gpus.unwrap_or(1),
            budget: self.budget(),
            room: None,
            captures: None,
            wants_snapshot,
            wants_holders: true,
            least_steps: 0,
        }
    }

    /// Adds to the plan the GPUs and the ranks that the job turns out to need.
    fn run_with_enough_ranks(&self, plan: &mut Plan) -> Result<Run> {
        let mut run = self.run(plan)?;
        plan.gpus = run.gpus;
        while plan.ranks.widen(&run.processes)? {
            self.note("Running it again, with the other ranks that can differ.");
            run = self.run(plan)?;
        }
        self.check(&run)?;
        Ok(run)
    }

    fn announce(&self) {
        let card = self.request.gpu.map_or("GPU", |card| card.name);
        let on =
            if self.is_simulated { format!("a simulated {card}") } else { "the GPU".to_owned() };
        let files = if self.request.allow_writes {
            "It may change your files"
        } else {
            "Its changes to files are thrown away"
        };
        let network = if self.request.allow_network { "can use" } else { "cannot send to" };
        let name = &self.program.name;
        self.note(&format!("Running {name} on {on}. {files}, and it {network} the network."));
    }

    /// An error if the run has nothing to say to what was asked.
    fn check(&self, run: &Run) -> Result<()> {
        let name = &self.program.name;
        let has_finished = run.processes.iter().all(|it| it.script().ending == Ending::Finished);
        if has_finished && run.peak().allocated == 0 {
            // It may have given up for want of a download.
            let caveat =
                |it: &Caveat| format!("\n{}{}", it.text, quoted(&it.places, &self.program.folder));
            let caveats = String::from_iter(run.processes[0].script().caveats.iter().map(caveat));
            bail!(
                "{name} ran to its end and used no GPU, so there is no memory to explain.\n\
                 Have it move its model and its data to `cuda`; its own arguments go after `--`.{caveats}"
            );
        }
        let ranks = Vec::from_iter(run.processes.iter().filter_map(Process::rank));
        if let Some(asked) = self.request.rank.filter(|_| run.has_got_through()) {
            let last = ranks.first().map_or(0, |it| it.world - 1);
            let was_seen =
                ranks.iter().any(|it| it.rank == asked) || ranks.is_empty() && asked == 0;
            ensure!(was_seen, "{name} started no rank {asked}. Its last is {last}.");
        }
        Ok(())
    }

    /// Explains a job whose answer is known, with the same Python and on the same device.
    fn self_test(&self) -> Result<()> {
        let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-self-test-")
            .context("no temporary folder can be made; set TMPDIR")?;
        let script = scratch.path().join("self_test.py");
        files::write_new(&script, self_test::as_a_script().as_bytes())?;
        let request = Request {
            rank: None,
            gpu_memory: None,
            steps: Some(self_test::STEPS),
            timeout: self_test::TIME,
            memory_limit: u64::MAX,
            ..self.request.clone()
        };
        let program = Program::script(&script, &[])?;
        let frontend = Frontend { listener: |_| {}, ..self.frontend.clone() };
        let probe = Self { program, request, frontend, ..self.clone() };
        let diagnosis = probe.diagnose()?;
        if let Some(finding) = diagnosis.findings.first().filter(|_| !diagnosis.has_run()) {
            bail!("{}", finding.message);
        }
        self_test::check(&diagnosis.curve, diagnosis.problem.as_ref().map(|it| &it.capture))
    }
}
