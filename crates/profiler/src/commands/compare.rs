//! `compare`: what has changed between two runs, holder by holder.

use super::console;
use analysis::gate::{Comparison, Profile};
use analysis::render::json::FORMAT;
use analysis::render::{Line, gate};
use anyhow::{Result, anyhow, ensure};
use files::shown;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 compared, whatever has changed; 2 they cannot be compared.")]
pub struct Arguments {
    /// An output of `why --json`, or a baseline of `check`
    #[arg(value_name = "BEFORE.json")]
    before: PathBuf,
    /// Another
    #[arg(value_name = "AFTER.json")]
    after: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let (before, after) = (open(&arguments.before)?, open(&arguments.after)?);
    let comparison = Comparison::of(&before, &after);

    let mut notes = differences(&before, &after);
    notes.extend(caveats(&before, &arguments.before));
    notes.extend(caveats(&after, &arguments.after));
    let lone = |rank| format!("Rank {rank} is in only one of the two runs, and is left out.");
    notes.extend(comparison.lone_ranks.iter().map(lone));
    if comparison.peaks.len() == 1 && before.peaks.len().max(after.peaks.len()) > 1 {
        notes.push("Only the fullest GPU of each run is compared.".to_owned());
    }

    if arguments.json {
        let lines = gate::compare(&comparison, &notes, usize::MAX);
        console::print_json(&json!({
            "format": FORMAT,
            "before": { "verdict": before.verdict, "setup": before.setup },
            "after": { "verdict": after.verdict, "setup": after.setup },
            "comparison": gate::comparison_as_json(&comparison),
            "notes": notes,
            "text": Vec::from_iter(lines.iter().map(Line::text)),
        }))?;
    } else {
        console::print(&gate::compare(&comparison, &notes, console::room().width))?;
    }
    Ok(true)
}

fn open(path: &Path) -> Result<Profile> {
    let name = shown(path);
    let profile = Profile::open(path).map_err(|error| {
        anyhow!("{error:#}\n`leaklings why JOB --json > FILE.json` writes a file to compare.")
    })?;
    ensure!(
        !["crashed", "timeout"].contains(&profile.verdict.as_str()),
        "{name} is of a run that failed ({}), so it has no peak to compare. Mend the job, and run `why` again.",
        profile.verdict
    );
    ensure!(
        !profile.peaks.is_empty(),
        "{name} has no peak to compare. A snapshot has one only if its history was recorded."
    );
    Ok(profile)
}

/// Another card or batch may be the very point of a comparison, so these are told and not refused.
fn differences(before: &Profile, after: &Profile) -> Vec<String> {
    let (Some(before), Some(after)) = (&before.setup, &after.setup) else { return Vec::new() };
    let mut all = Vec::from_iter(before.differences(after).iter().map(ToString::to_string));
    if let (Some(was), Some(is)) = (&before.script, &after.script)
        && was != is
    {
        all.push(format!("the script: {was} before, and {is} now"));
    }
    all.iter().map(|difference| format!("The runs differ in {difference}.")).collect()
}

fn caveats(profile: &Profile, path: &Path) -> Vec<String> {
    let of_the_verdict = match profile.verdict.as_str() {
        "grows" => Some("is of a job that grows, so its peak depends on how many steps were run"),
        "unknown" => Some("is of a run that did not show the whole job, whose peak may be higher"),
        "left_behind" => Some("is of a job that leaves memory behind"),
        "out_of_memory" if profile.peaks.iter().any(|peak| peak.cut_short) => {
            Some("is of a run that ran out of memory. Its peak is only how far it got")
        }
        "out_of_memory" => Some("is of a job that ran out of memory. Its peak is what it needs"),
        _ => None,
    };
    let of_the_release = profile.setup.is_none().then_some(
        "is from an earlier release. It does not say how the job was run, and its holders are matched without the text of their lines",
    );
    let all = of_the_verdict.into_iter().chain(of_the_release);
    all.map(|text| format!("{} {text}.", shown(path))).collect()
}
