//! `check`: a gate for a project's CI.

use super::job::Job;
use super::options::{RunOptions, ScriptOptions};
use super::{baseline, console};
use crate::Frontend;
use analysis::gate::{Baseline, Gate, Outcome, PeakChange, Profile, Tolerance};
use analysis::render::json::FORMAT;
use analysis::render::why::job::Report;
use analysis::render::{Line, gate};
use analysis::why::Fit;
use anyhow::{Result, bail, ensure};
use files::shown;
use record::Size;
use serde_json::json;
use std::path::{Path, PathBuf};

const EXIT_STATUS: &str = "Exit status: 0 it passes; 1 it fails; 2 it cannot tell, the baseline does not apply, bad usage, or leaklings failed.";
/// The allocator may hand out a block that is up to 1 MiB larger than was asked for, so an edit
/// that only reorders allocations moves the peak a little.
const TOLERANCE: Tolerance = Tolerance::Percent(1.0);

#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Arguments {
    /// FILE.py, FILE.ipynb or FILE.pickle
    file: Option<PathBuf>,
    /// Fail if more than this is allocated on any GPU, such as 20GiB
    #[arg(long, value_name = "SIZE")]
    max_peak: Option<Size>,
    /// Fail if the peak has risen since this file, from `--save-baseline` or `why --json`
    #[arg(long, value_name = "FILE.json", group = "stored")]
    baseline: Option<PathBuf>,
    /// By how much it may have risen, such as 5%, 64MiB or 0 [default: 1%]
    #[arg(long, value_name = "AMOUNT", requires = "stored")]
    tolerance: Option<Tolerance>,
    /// If the job passes, write or refresh this baseline, for the project to commit
    #[arg(long, value_name = "FILE.json", group = "stored")]
    save_baseline: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    script: ScriptOptions,
}

pub fn run(arguments: &Arguments, run: &RunOptions, frontend: Frontend) -> Result<bool> {
    // A run may take minutes, so all that can be refused is refused first.
    let stored = arguments.baseline.as_deref().map(baseline::open).transpose()?;
    if let Some(path) = &arguments.save_baseline {
        Profile::ensure_replaceable(path)?;
    }
    let lesson_on = frontend.lesson;
    let job = Job::open(arguments.file.as_deref(), &arguments.script, run, frontend)?;
    let mut notes = Vec::new();
    if let Some((path, stored)) = arguments.baseline.as_deref().zip(stored.as_ref()) {
        notes.extend(baseline::ensure_it_applies(path, stored, &job)?);
    }

    let diagnosis = &job.diagnose()?;
    let code = &|file: &str, line| job.code(file, line);
    let now = Profile {
        verdict: diagnosis.verdict().to_owned(),
        setup: Some(job.setup_after(diagnosis)),
        peaks: diagnosis.peaks(code),
    };
    let tolerance = arguments.tolerance.unwrap_or(TOLERANCE);
    let baseline = stored.map(|profile| Baseline { profile, tolerance });
    let gate = Gate::of(diagnosis, &now, arguments.max_peak.map(|it| it.0), baseline.as_ref());

    if let Some(path) = &arguments.save_baseline {
        notes.push(save(path, &now, gate.outcome())?);
    }
    if let Some(path) = &arguments.baseline {
        notes.extend(advice(&gate, tolerance, path));
    }
    let width = if arguments.json { usize::MAX } else { console::room().width };
    let report = Report { diagnosis, code, lesson: diagnosis.cause().and_then(lesson_on), width };
    let lines = gate::check(&report, &gate, &now, &notes);
    if arguments.json {
        console::print_json(&json!({
            "format": FORMAT,
            "name": diagnosis.name,
            "result": gate.outcome(),
            "conditions": gate.conditions,
            "verdict": now.verdict,
            "summary": diagnosis.summary(),
            "fit": Fit::of(diagnosis),
            "setup": now.setup,
            "peaks": now.peaks,
            "comparison": gate.comparison.as_ref().map(gate::comparison_as_json),
            "notes": notes,
            "text": Vec::from_iter(lines.iter().map(Line::text)),
        }))?;
    } else {
        console::print(&lines)?;
    }
    match gate.outcome() {
        Outcome::Pass => Ok(true),
        Outcome::Fail => Ok(false),
        Outcome::Unknown => bail!("cannot tell whether {} passes.", diagnosis.name),
    }
}

/// Says what it did.
fn save(path: &Path, now: &Profile, outcome: Outcome) -> Result<String> {
    let name = shown(path);
    if outcome != Outcome::Pass {
        return Ok(format!("{name} was not written: a baseline is of a job that passes."));
    }
    ensure!(!now.peaks.is_empty(), "{name} was not written: the run has no peak to record.");
    Ok(match files::update(path, now.as_a_baseline()?)? {
        true => format!("Wrote {name}. Commit it, and check against it with `--baseline`."),
        false => format!("{name} is up to date."),
    })
}

fn advice(gate: &Gate, tolerance: Tolerance, path: &Path) -> Option<String> {
    let refresh = baseline::how_to_write(path);
    let is_sound = ["steady", "fit"].iter().all(|it| gate.outcome_of(it) != Some(Outcome::Fail));
    let has_fallen = |it: &PeakChange| -it.bytes() > tolerance.of(it.before.bytes) as i64;
    match (gate.outcome_of("baseline")?, &gate.comparison) {
        (Outcome::Fail, _) if is_sound => Some(format!("If the rise is meant, {refresh}")),
        (Outcome::Pass, Some(comparison)) if comparison.peaks.iter().any(has_fallen) => {
            Some(format!("The peak has fallen. To keep that gain, {refresh}"))
        }
        (Outcome::Unknown, None)
            if is_sound && gate.outcome_of("steady") == Some(Outcome::Pass) =>
        {
            Some(format!("If the new setup is meant, {refresh}"))
        }
        _ => None,
    }
}
