//! An exercise's `reference/` folder: the two snapshots, the expected results, the further
//! evidence that they were worked for, and what that work costs.
//!
//! The snapshots are in insta's format, but are read here, so no `INSTA_*` variable can matter.

use super::toml_file;
use super::toml_file::FORMAT;
use super::words::bare_command;
use super::{Exercise, table};
use anyhow::{Result, anyhow, bail, ensure};
use files::shown;
use record::{ACCOUNTING, Cost, Curve, DEFAULT_SEED, Fingerprint, Training, Work};
use serde::{Deserialize, Serialize};
use std::path::Path;

const SNAPSHOT_HEADER: &str = "---\nsource: grader/tests/cli/course.rs\n---\n";

#[derive(Clone, Debug)]
pub struct Reference {
    pub buggy: Curve,
    pub fixed: Curve,
    pub expected: Expected,
    /// The same for a seed that gives other results.
    pub second: Expected,
    /// Without these, costs are not judged.
    pub costs: Option<Costs>,
}

/// `costs.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    format: u32,
    /// `None` if it runs out of memory, and so does only some of the work.
    pub starter: Option<Cost>,
    pub solution: Cost,
}

impl Costs {
    pub fn new(starter: Option<Cost>, solution: Cost) -> Self {
        Self { format: FORMAT, starter, solution }
    }
}

/// What a fix must compute with one seed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    pub seed: u64,
    /// The solution's.
    pub training: Training,
    /// What both the solution and the starter do.
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Results {
    format: u32,
    training: Training,
    /// It varies a little between machines, so it is in no snapshot.
    host_heap_kib: Curves,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Evidence {
    format: u32,
    /// The [`ACCOUNTING`] of the engine that recorded the references.
    accounting: u32,
    /// The bytes that the starter was refused.
    failed_request: Option<u64>,
    hooks: Curves,
    work: Work,
    second_seed: Expected,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Curves {
    buggy: Vec<u32>,
    fixed: Vec<u32>,
}

impl Reference {
    pub const FILES: [&str; 5] =
        ["buggy.snap", "fixed.snap", "results.toml", "costs.toml", "evidence.toml"];

    pub fn load(exercise: &Exercise) -> Result<Self> {
        Self::read(exercise).map_err(|error| match Self::ensure_current(exercise) {
            Err(outdated) => outdated,
            Ok(()) => anyhow!("{error:#}\n{}", exercise.how_to_restore_references()),
        })
    }

    /// Whether they were recorded by an engine that counted in an earlier way.
    pub fn is_outdated(exercise: &Exercise) -> bool {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
            #[serde(default)]
            accounting: u32,
        }
        let folder = exercise.reference_folder();
        let evidence = folder.join("evidence.toml");
        let Ok(text) = files::read_text(&evidence) else {
            return !evidence.exists() && folder.join("results.toml").exists();
        };
        // `list` asks this of every exercise, so the long tables after the header are not parsed.
        let header = text.split("\n[").next().unwrap_or_default();
        toml::from_str::<Header>(header)
            .is_ok_and(|header| header.format == FORMAT && header.accounting < ACCOUNTING)
    }

    pub fn ensure_current(exercise: &Exercise) -> Result<()> {
        if !Self::is_outdated(exercise) {
            return Ok(());
        }
        let advice = match exercise.solution {
            Some(_) => format!("Renew them with `{}`.", bare_command("upgrade")),
            None => format!(
                "Ask your instructor for a new handout that has this exercise, and bring it in with `{}`.",
                bare_command("update PATH")
            ),
        };
        bail!(
            "the references of {} are from an earlier release, and cannot judge a run.\n{advice}",
            exercise.slug
        )
    }

    fn read(exercise: &Exercise) -> Result<Self> {
        let folder = exercise.reference_folder();
        let devices = exercise.manifest.device_count();
        let mut buggy = read_snapshot(&folder.join("buggy.snap"), devices)?;
        let mut fixed = read_snapshot(&folder.join("fixed.snap"), devices)?;
        let results_path = folder.join("results.toml");
        let Results { training, host_heap_kib, .. } = toml_file::read_toml(&results_path)?;
        if fixed.last_step() != training.steps {
            bail!("{} and fixed.snap differ in their number of steps", shown(&results_path));
        }
        let evidence_path = folder.join("evidence.toml");
        let Evidence { accounting, failed_request, hooks, work, second_seed, .. } =
            toml_file::read_toml(&evidence_path)?;
        ensure!(
            accounting == ACCOUNTING,
            "{} is from a newer release than this grader",
            shown(&evidence_path)
        );

        buggy.failed_request = failed_request;
        for (curve, kib, hooks) in [
            (&mut buggy, host_heap_kib.buggy, hooks.buggy),
            (&mut fixed, host_heap_kib.fixed, hooks.fixed),
        ] {
            let samples = curve.samples.iter_mut().chain(&mut curve.end);
            for ((sample, kib), hooks) in samples.zip(kib).zip(hooks) {
                sample.host_heap = u64::from(kib) << 10;
                sample.hooks = hooks.into();
            }
        }
        let expected = Expected { seed: DEFAULT_SEED, training, work };
        let costs_path = folder.join("costs.toml");
        let costs = costs_path.exists().then(|| toml_file::read_toml(&costs_path)).transpose()?;
        Ok(Self { buggy, fixed, expected, second: second_seed, costs })
    }

    /// The same curves, with what another seed must give.
    pub fn expecting(&self, expected: &Expected) -> Self {
        Self { expected: expected.clone(), ..self.clone() }
    }

    /// The name and the text of each file. The last is the one that marks them all as current.
    pub fn to_files(&self) -> Result<Vec<(&'static str, String)>> {
        let curves = |count: fn(&record::Sample) -> u64| {
            let of = |curve: &Curve| curve.all().map(|sample| count(sample) as u32).collect();
            Curves { buggy: of(&self.buggy), fixed: of(&self.fixed) }
        };
        let Expected { training, work, .. } = self.expected.rounded();
        let host_heap_kib = curves(|sample| sample.host_heap >> 10);
        let results = Results { format: FORMAT, training, host_heap_kib };
        let evidence = Evidence {
            format: FORMAT,
            accounting: ACCOUNTING,
            failed_request: self.buggy.failed_request,
            hooks: curves(|sample| sample.hooks),
            work,
            second_seed: self.second.rounded(),
        };
        let mut files = vec![
            ("buggy.snap", format!("{SNAPSHOT_HEADER}{}", table::write(&self.buggy))),
            ("fixed.snap", format!("{SNAPSHOT_HEADER}{}", table::write(&self.fixed))),
            ("results.toml", toml::to_string(&results)?),
        ];
        if let Some(costs) = &self.costs {
            files.push(("costs.toml", toml::to_string(costs)?));
        }
        files.push(("evidence.toml", toml::to_string(&evidence)?));
        Ok(files)
    }
}

impl Expected {
    /// Digits beyond the seventh are noise, and would only make the files hard to read.
    fn rounded(&self) -> Self {
        let round = |x: &mut f64| *x = format!("{x:.6e}").parse().unwrap_or(*x);
        let round_all = |fingerprint: &mut Fingerprint| {
            round(&mut fingerprint.first_gradient_norm);
            fingerprint.early.iter_mut().chain(&mut fingerprint.last).for_each(round);
        };
        let mut rounded = self.clone();
        round(&mut rounded.training.share_elsewhere);
        rounded.training.results.values_mut().for_each(round);
        rounded.training.optimizers.iter_mut().for_each(round_all);
        // The files keep all their digits: what is compared may be a small change to a large sum.
        rounded.work.parameters.iter_mut().for_each(round_all);
        rounded
    }
}

fn read_snapshot(path: &Path, devices: usize) -> Result<Curve> {
    let text = files::read_text(path)?;
    let malformed = |why: String| anyhow!("{} is not a usable snapshot: {why}", shown(path));
    let parts = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    let (header, rows) =
        parts.ok_or_else(|| malformed("it lacks the header between two `---` lines".into()))?;
    let curve = table::read(rows, header.lines().count() + 3).map_err(malformed)?;
    match curve.end.as_ref().map_or(0, |end| end.devices.len()) {
        found if found == devices => Ok(curve),
        found => Err(malformed(format!("it has {found} devices, and exercise.toml {devices}"))),
    }
}
