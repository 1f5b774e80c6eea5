//! Runs a job with lines added to it, to see what each remedy does to its peak.

use super::run::Run;
use super::trial::AMPLE_CAPACITY;
use super::{Probe, Program, watch};
use analysis::findings::{Counter, Finding, Verdict, without_reference};
use analysis::remedies::{Change, Outcome, Remedies, Remedy, Runner, Skipped, Status, search};
use analysis::why::{Diagnosis, Input};
use anyhow::Result;
use record::remedy::Insertion;
use serde::Serialize;
use std::path::Path;

/// A run that is wanted for its figures, and not for its holders.
#[derive(Clone, Default, Serialize)]
pub struct Experiment {
    insertions: Vec<Insertion>,
    /// Whether the probe is to propose remedies.
    surveys: bool,
}

impl Probe {
    /// Like `diagnose`, without the runs that only find holders.
    pub fn measure_as_it_is(&self) -> Result<Diagnosis> {
        self.announce();
        self.for_experiment(Experiment::default()).diagnose()
    }

    /// `diagnosis` is of the job as it is.
    pub fn remedies(&self, diagnosis: &Diagnosis) -> Result<Remedies> {
        let mut remedies = Remedies {
            name: self.program.name.clone(),
            setting: self.setting(diagnosis),
            job: Outcome::of(diagnosis),
            leak: leak_in(diagnosis),
            tried: Vec::new(),
            skipped: Vec::new(),
            answer: None,
        };
        if !diagnosis.has_run() {
            return Ok(remedies);
        }
        let survey = self.survey(diagnosis.curve.out_of_memory)?;
        if !survey.has_run() {
            let error = Outcome::of(&survey).failure.unwrap_or_default();
            anyhow::ensure!(
                diagnosis.curve.out_of_memory,
                "the job failed as it was surveyed for remedies, and not before. Unless it fails by chance, that failure is ours.\n{error}"
            );
            remedies.job.failure = Some(format!("With enough memory, it ends so: {error}"));
            return Ok(remedies);
        }
        remedies.leak = remedies.leak.or(leak_in(&survey));
        let script = survey.script.unwrap_or_default();
        watch::always_take_ctrl_c();
        let mut trials = Trials { probe: self, trained: script.trained };
        search(&mut remedies, &script.proposals.unwrap_or_default(), &mut trials);
        Ok(remedies)
    }

    /// It is a run of its own, so that its watching can change no figure.
    fn survey(&self, needs_more_memory: bool) -> Result<Diagnosis> {
        self.note("Looking for its models and its optimizers.");
        let mut probe = self.for_experiment(Experiment { surveys: true, ..Experiment::default() });
        if needs_more_memory {
            probe.request.gpu_memory = Some(AMPLE_CAPACITY);
        }
        probe.diagnose()
    }

    fn for_experiment(&self, experiment: Experiment) -> Self {
        Self { experiment: Some(experiment), ..self.clone() }
    }

    fn setting(&self, diagnosis: &Diagnosis) -> String {
        let real = diagnosis.script.as_ref().and_then(|script| script.gpu.as_deref());
        let on = match &diagnosis.input {
            Input::Script { is_simulated: true, card, .. } => {
                format!("a simulated {}", card.unwrap_or("GPU"))
            }
            _ => real.unwrap_or("the GPU").to_owned(),
        };
        format!("PyTorch {}, on {on}", self.python.pytorch())
    }
}

/// What grows may have a limit, such as a `deque`'s, and then its holder decides the fit.
pub(super) fn needs_holders(run: &Run) -> bool {
    let mut findings = run.processes.iter().flat_map(|it| without_reference::findings(&it.record));
    run.has_got_through() && findings.any(|finding| finding.verdict == Verdict::Grows)
}

/// Growth of what is reserved alone is fragmentation, which a remedy can mend.
fn leak_in(diagnosis: &Diagnosis) -> Option<String> {
    let is_a_leak = |it: &&Finding| {
        it.verdict == Verdict::Grows
            && it.measure.is_some_and(|it| it.counter == Counter::Requested)
    };
    let finding = diagnosis.findings.iter().find(is_a_leak);
    finding.filter(|_| diagnosis.verdict() != "unknown").map(|it| it.message.clone())
}

struct Trials<'a> {
    probe: &'a Probe,
    /// The weights that the unchanged job updates.
    trained: Option<u64>,
}

impl Trials<'_> {
    /// With the command that the user is to type, if that changes. The error is why it cannot be run.
    fn changed(&self, change: &Change) -> Result<(Probe, Option<String>), String> {
        if watch::was_interrupted() {
            return Err("Ctrl-C came first".to_owned());
        }
        let experiment = Experiment { insertions: change.insertions(), surveys: false };
        let mut probe = self.probe.for_experiment(experiment);
        if change.gpus() > 1 && probe.is_simulated {
            probe.request.gpus = Some(change.gpus());
        }
        if !change.needs_torchrun() {
            return Ok((probe, None));
        }
        let arguments = for_torchrun(&probe.program, change.gpus())
            .ok_or("`torchrun` cannot take the place of that command. Name the script itself")?;
        let quoted = shlex::try_join(arguments.iter().map(String::as_str)).unwrap_or_default();
        // This is what `torchrun` runs, and some installations lack the command itself.
        let python = probe.python.executable.to_string_lossy();
        let launcher = [&python, "-m", "torch.distributed.run"].map(String::from);
        probe.program.words = [&launcher[..], &arguments].concat();
        probe.program.script = None;
        Ok((probe, Some(format!("torchrun {quoted}"))))
    }

    /// Why the figures of a run that has ended well are not those of the same training.
    fn flaw(&self, change: &Change, diagnosis: &Diagnosis) -> Option<String> {
        let world = diagnosis.ranks.as_ref().map_or(1, |ranks| ranks.world);
        if change.gpus() > 1 && world != change.gpus() {
            return Some(format!("the job's own settings kept its ranks at {world}"));
        }
        let is_whole = !diagnosis.curve.out_of_memory && diagnosis.doubts().next().is_none();
        let (now, before) = diagnosis.script.as_ref()?.trained.zip(self.trained)?;
        (is_whole && now < before)
            .then(|| format!("the job then updated only {now} of its {before} weights"))
    }
}

impl Runner for Trials<'_> {
    fn measure(&mut self, change: &Change) -> Result<Remedy, Skipped> {
        let skipped = |status, reason| Skipped { name: change.name(), status, reason };
        let (probe, command) = self.changed(change).map_err(|it| skipped(Status::NotTried, it))?;
        self.probe.note(&format!("Trying {}.", change.name()));
        // One remedy that the simulation or the machine cannot run must not take the others with it.
        let diagnosis = probe.diagnose().map_err(|it| skipped(Status::Failed, in_short(&it)))?;
        if watch::was_interrupted() {
            return Err(skipped(Status::NotTried, "Ctrl-C came first".to_owned()));
        }
        let outcome = Outcome::of(&diagnosis);
        let is_cut_short = outcome.peak.is_none() && outcome.fit.is_some() && probe.is_simulated;
        let failure = match &outcome.failure {
            Some(error) => Some(format!("with its lines, the job ended so: {error}")),
            None if is_cut_short => {
                Some("the job ran out, and did not get through with more memory either".to_owned())
            }
            None => self.flaw(change, &diagnosis),
        };
        match failure {
            Some(reason) => Err(skipped(Status::Failed, reason)),
            None => Ok(Remedy { change: change.clone(), command, outcome }),
        }
    }

    fn gets_through(&mut self, change: &Change) -> bool {
        self.changed(change).is_ok_and(|(probe, _)| {
            self.probe.note(&format!("Seeing whether {} is enough.", change.name()));
            probe.first_run(false).is_ok_and(|(_, run)| run.has_got_through())
        })
    }
}

/// Whose failure it is, and what it was.
fn in_short(error: &anyhow::Error) -> String {
    Vec::from_iter(format!("{error:#}").lines().take(2)).join(" ")
}

/// What follows `torchrun`. `None` unless the job is a script, or `python` with a script or a module.
fn for_torchrun(program: &Program, gpus: usize) -> Option<Vec<String>> {
    let mut arguments = vec!["--nproc-per-node".to_owned(), gpus.to_string()];
    if program.script.is_some() {
        arguments.push(program.name.clone());
        return Some([arguments, program.words.clone()].concat());
    }
    let (python, rest) = program.words.split_first()?;
    let rest = rest.strip_prefix(&["-u".to_owned()]).unwrap_or(rest);
    let is_python = Path::new(python).file_name()?.to_str()?.starts_with("python");
    let is_plain = rest.first().is_some_and(|first| first == "-m" || !first.starts_with('-'));
    (is_python && is_plain).then(|| [&arguments[..], rest].concat())
}
