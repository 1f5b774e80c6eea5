//! One run of a job.

use super::Probe;
use super::records::{Aftermath, Process};
use super::watch::{self, Watch};
use crate::faults::Evidence;
use crate::guard::Guard;
use crate::kit::Kit;
use crate::process::Limits;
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
    pub ranks: Vec<usize>,
    /// How many are simulated.
    pub gpus: usize,
    pub budget: Option<Budget>,
    /// For PyTorch's allocator, in place of what the budget usually leaves it.
    pub room: Option<u64>,
    /// By the key of the process.
    pub captures: Option<BTreeMap<String, CaptureRequest>>,
    pub wants_snapshot: bool,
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

impl Probe {
    pub(super) fn run(&self, plan: &Plan) -> Result<Run> {
        let request = &self.request;
        let mut kit = Kit::unpack(&self.python.program)?;
        let room = plan.room.or(plan.budget.as_ref().map(|it| it.room().usual));
        if self.is_simulated {
            let outside = plan.budget.as_ref().map_or(0, |it| it.outside().usual);
            kit.simulate(plan.gpus, room.unwrap_or(USUAL_CAPACITY) + outside);
            kit.set("NULLCUDA_CONTEXT", outside.to_string());
            if let Some(card) = request.gpu {
                kit.set("NULLCUDA_CARD", card.for_the_runtime());
                kit.set("NULLCUDA_L2", (card.cache << 20).to_string());
            }
        }
        let time = match plan.captures {
            _ if watch::was_interrupted() => request.timeout.min(AFTER_AN_INTERRUPT),
            Some(_) => request.timeout.saturating_mul(SLOWER_WHEN_WATCHED),
            None => request.timeout,
        };
        let guard = Guard::new(&mut kit, request.allow_writes, request.allow_network)?;
        let settings = Settings {
            source_folder: &self.program.folder,
            steps: request.steps,
            least_steps: plan.least_steps,
            seconds: time.as_secs_f64(),
            simulated: self.is_simulated,
            capacity: room,
            folder: &kit.folder,
            wants_snapshot: plan.wants_snapshot,
            captures: plan.captures.as_ref(),
            experiment: self.experiment.as_ref(),
            guard: &guard.settings,
            ranks: &plan.ranks,
            no_weights: request.no_weights,
        };
        let json = serde_json::to_vec(&settings)
            .context("the script's path is not valid text; rename its folder")?;
        files::write_new(&kit.folder.join("settings.json"), &json)?;

        let command = match &self.program.script {
            Some(script) => kit.for_a_script(script, &self.program.words)?,
            None => kit.for_a_command(&self.python.executable, &self.program.words)?,
        };
        let limits =
            Limits { time: time.saturating_add(GRACE), memory: request.memory_limit, cancel: None };
        let watch = Watch::new(&kit.folder, request.memory_limit, self.frontend.listener);
        let (ending, output) = guard.run(command, &watch, limits)?;
        drop(watch);
        guard.check_for_room()?;
        let wanted = std::fs::read_to_string(kit.folder.join(WANTED_GPUS)).unwrap_or_default();
        if let Some(gpus) = wanted.parse().ok().filter(|&gpus| gpus > plan.gpus) {
            self.note(&format!("Starting it again on a machine with {gpus} GPUs, as it expects."));
            drop((guard, kit));
            return self.run(&Plan { gpus, ..plan.clone() });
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
            memory_limit: request.memory_limit,
        };
        let mut processes = aftermath.read()?;
        for script in processes.iter_mut().map(Process::script_mut) {
            guard.rule_out(&script.ending, &self.program.folder)?;
            script.caveats.extend(guard.caveats());
        }
        Ok(Run { processes, output, gpus: plan.gpus })
    }
}
