//! One run of a job.

use super::Probe;
use super::ranks::Choice;
use super::records::{Aftermath, Process};
use super::watch::{self, Watch};
use crate::faults::Evidence;
use crate::guard::Guard;
use crate::kit::Kit;
use crate::process::{Ending, Limits};
use crate::settings::Settings;
use analysis::why::{Budget, Peak};
use anyhow::{Context, Result};
use record::CaptureRequest;
use std::collections::BTreeMap;
use std::time::Duration;

/// Where neither a card nor a size is named.
const USUAL_CAPACITY: u64 = 80 << 30;
/// The probe keeps the time itself. It is killed only if it cannot even say where the script is.
const GRACE: Duration = Duration::from_secs(30);
/// A file in which the probe asks for more GPUs. `python/leaklings/gpu_count.py` writes it.
const WANTED_GPUS: &str = "gpus";

/// A run that looks for holders has this many times the first run's time.
const SLOWER_WHEN_WATCHED: u32 = 3;
/// The user is waiting for an answer.
const AFTER_AN_INTERRUPT: Duration = Duration::from_secs(20);

/// What differs from one run of a job to the next.
#[derive(Clone)]
pub struct Plan {
    /// Those that are run, if the job has ranks and they are simulated.
    pub ranks: Choice,
    /// How many are simulated.
    pub gpus: usize,
    pub budget: Option<Budget>,
    /// For PyTorch's allocator, in place of what the budget usually leaves it.
    pub room: Option<u64>,
    /// By the key of the process.
    pub captures: Option<BTreeMap<String, CaptureRequest>>,
    pub wants_snapshot: bool,
    /// If not, the devices' counters are all that is wanted.
    pub wants_holders: bool,
    /// So that it gets as far as an earlier run has.
    pub least_steps: usize,
}

pub struct Run {
    /// One for each rank, and at least one.
    pub processes: Vec<Process>,
    pub output: String,
    /// The plan's, or more if the job has named others.
    pub gpus: usize,
}

impl Run {
    pub fn has_got_through(&self) -> bool {
        self.processes.iter().all(|process| process.script().ending.has_got_through())
    }

    pub fn ran_out(&self) -> bool {
        self.processes.iter().any(|process| process.record.curve.out_of_memory)
    }

    pub fn steps(&self) -> usize {
        self.processes.iter().map(|process| process.record.curve.last_step()).max().unwrap_or(0)
    }

    pub fn peak(&self) -> Peak {
        self.processes.iter().map(Process::peak).fold(Peak::default(), Peak::max)
    }
}

/// The folder and the sandbox of a run.
pub struct Stage {
    pub guard: Guard,
    pub kit: Kit,
}

impl Plan {
    fn room(&self) -> Option<u64> {
        self.room.or(self.budget.as_ref().map(|it| it.room().usual))
    }
}

impl Probe {
    pub(super) fn run(&self, plan: &Plan) -> Result<Run> {
        let run = self.run_warm(plan).map_or_else(|| self.run_cold(plan), Ok)?;
        let gpus = run.gpus;
        if gpus == plan.gpus {
            return Ok(run);
        }
        self.note(&format!("Starting it again on a machine with {gpus} GPUs, as it expects."));
        self.run(&Plan { gpus, ..plan.clone() })
    }

    pub(super) fn run_cold(&self, plan: &Plan) -> Result<Run> {
        let stage = self.stage(plan)?;
        let limits = self.write_settings(&stage, plan)?;
        let command = match &self.program.script {
            Some(script) => stage.kit.for_a_script(script, &self.program.words)?,
            None => stage.kit.for_a_command(&self.python.executable, &self.program.words)?,
        };
        let (ending, output) = stage.guard.run(command, &self.watch(&stage), limits)?;
        self.read(&stage, plan, ending, output)
    }

    pub(super) fn stage(&self, plan: &Plan) -> Result<Stage> {
        let request = &self.request;
        let mut kit = Kit::unpack(&self.python.program)?;
        if self.is_simulated {
            kit.simulate(plan.gpus);
            for (variable, value) in self.memory_variables(plan) {
                kit.set(variable, value);
            }
            if let Some(card) = request.gpu {
                kit.set("NULLCUDA_CARD", card.for_the_runtime());
                kit.set("NULLCUDA_L2", (card.cache << 20).to_string());
            }
        }
        let guard = Guard::new(&mut kit, request.allow_writes, request.allow_network)?;
        Ok(Stage { guard, kit })
    }

    /// Those that give a simulated GPU its size.
    pub(super) fn memory_variables(&self, plan: &Plan) -> [(&'static str, String); 2] {
        let outside = plan.budget.as_ref().map_or(0, |it| it.outside().usual);
        let capacity = plan.room().unwrap_or(USUAL_CAPACITY) + outside;
        [("NULLCUDA_BYTES", capacity.to_string()), ("NULLCUDA_CONTEXT", outside.to_string())]
    }

    /// Returns the limits that go with them.
    pub(super) fn write_settings(&self, stage: &Stage, plan: &Plan) -> Result<Limits<'static>> {
        let (request, Stage { guard, kit }) = (&self.request, stage);
        let time = match plan.captures {
            _ if watch::was_interrupted() => request.timeout.min(AFTER_AN_INTERRUPT),
            Some(_) => request.timeout.saturating_mul(SLOWER_WHEN_WATCHED),
            None => request.timeout,
        };
        let settings = Settings {
            source_folder: &self.program.folder,
            steps: request.steps,
            least_steps: plan.least_steps,
            seconds: time.as_secs_f64(),
            simulated: self.is_simulated,
            capacity: plan.room(),
            folder: &kit.folder,
            wants_snapshot: plan.wants_snapshot,
            captures: plan.captures.as_ref(),
            experiment: self.experiment.as_ref(),
            guard: &guard.settings,
            ranks: &plan.ranks.ranks(),
            no_weights: request.no_weights,
            wants_holders: plan.wants_holders,
        };
        let json = serde_json::to_vec(&settings)
            .context("the script's path is not valid text; rename its folder")?;
        files::write(&kit.folder.join("settings.json"), &json)?;
        Ok(Limits { time: time.saturating_add(GRACE), memory: request.memory_limit, cancel: None })
    }

    pub(super) fn watch<'a>(&self, stage: &'a Stage) -> Watch<'a> {
        Watch::new(&stage.kit.folder, self.request.memory_limit, self.frontend.listener)
    }

    /// A run that has asked for more GPUs has no processes.
    pub(super) fn read(
        &self,
        stage: &Stage,
        plan: &Plan,
        ending: Ending,
        output: String,
    ) -> Result<Run> {
        let Stage { guard, kit } = stage;
        guard.check_for_room()?;
        let wanted = std::fs::read_to_string(kit.folder.join(WANTED_GPUS)).unwrap_or_default();
        if let Some(gpus) = wanted.parse().ok().filter(|&gpus| gpus > plan.gpus) {
            return Ok(Run { processes: Vec::new(), output, gpus });
        }
        // Further runs would only say the same again.
        if plan.captures.is_none() && plan.room.is_none() {
            crate::replies::read(&kit.folder).inspect(|answers| self.note(answers));
        }
        let aftermath = Aftermath {
            ending,
            output: &output,
            evidence: Evidence {
                run_folder: &kit.folder,
                kit: &kit.folder,
                source_folder: &self.program.folder,
                is_simulated: self.is_simulated,
            },
            is_a_command: self.program.script.is_none(),
            memory_limit: self.request.memory_limit,
        };
        let mut processes = aftermath.read()?;
        for script in processes.iter_mut().map(Process::script_mut) {
            guard.rule_out(&script.ending, &self.program.folder)?;
            script.caveats.extend(guard.caveats());
        }
        Ok(Run { processes, output, gpus: plan.gpus })
    }
}
