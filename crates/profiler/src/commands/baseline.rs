//! Refuses a baseline that could only give `check` a wrong answer, before the job is run.

use super::job::Job;
use analysis::gate::Profile;
use anyhow::{Result, anyhow, bail, ensure};
use files::shown;
use std::path::Path;

/// The end of a sentence.
pub fn how_to_write(path: &Path) -> String {
    format!("run this again with `--save-baseline {}` in place of `--baseline`.", shown(path))
}

pub fn open(path: &Path) -> Result<Profile> {
    let (name, write) = (shown(path), how_to_write(path));
    ensure!(path.exists(), "there is no baseline {name}.\nTo write one, {write}");
    let profile = Profile::open(path).map_err(|error| match Profile::ensure_replaceable(path) {
        Ok(()) => anyhow!("{error:#}\nRestore it or, to write it anew, {write}"),
        Err(_) => anyhow!("{error:#}\n`--save-baseline FILE.json` writes a baseline."),
    })?;
    ensure!(
        profile.setup.is_some(),
        "{name} is from an earlier release, which did not record the job's arguments or the card's capacity. \
         So nothing shows that it is of this job. `leaklings compare` still reads it.\nTo write a new one, {write}"
    );
    ensure!(
        profile.verdict == "steady",
        "{name} is of a run whose verdict was `{}`, so its peak is not that of a sound job.\n\
         Once the job is steady, {write}",
        profile.verdict
    );
    ensure!(!profile.peaks.is_empty(), "{name} has no peak.\nTo write it anew, {write}");
    Ok(profile)
}

/// With a note, if something had to be taken on trust.
pub fn ensure_it_applies(path: &Path, baseline: &Profile, job: &Job) -> Result<Option<String>> {
    let (name, write) = (shown(path), how_to_write(path));
    let (was, is) = (baseline.setup.clone().unwrap_or_default(), job.setup());
    let differences = String::from_iter(was.differences(&is).iter().map(|it| format!("  {it}\n")));
    ensure!(
        differences.is_empty(),
        "{name} is of another setup, so its peak says nothing about this one.\n{differences}\
         Run the job as the baseline was run. If the new setup is meant, {write}"
    );
    match (was.script, is.script) {
        _ if job.probe().is_none() => Ok(Some(
            "A snapshot does not record its job, card or PyTorch. They are taken to be the baseline's."
                .to_owned(),
        )),
        (was, is) if was == is => Ok(None),
        (Some(was), Some(is)) if is_renamed(baseline, &was, &is, job) => {
            Ok(Some(format!("The baseline is of {was}. {is} has its lines, and is taken for it.")))
        }
        (was, is) => {
            let [was, is] = [was, is].map(|it| it.unwrap_or("a command".to_owned()));
            bail!(
                "{name} is of another job: {was}, and not {is}.\n\
                 Give each job a baseline of its own. If this job has taken that one's place, {write}"
            )
        }
    }
}

/// A script that was renamed, or is named from another folder, is not found by its old name and still has its lines.
fn is_renamed(baseline: &Profile, was: &str, is: &str, job: &Job) -> bool {
    let Some(program) = job.probe().map(|probe| &probe.program) else { return false };
    let script = program.script.clone().unwrap_or(is.into());
    if let Ok(old) = Path::new(was).canonicalize() {
        return script.canonicalize().is_ok_and(|new| new == old);
    }
    baseline.has_its_lines_in(|file| {
        let is_the_script = Path::new(was).ends_with(file);
        files::read_text(&if is_the_script { script.clone() } else { program.folder.join(file) })
            .ok()
    })
}
