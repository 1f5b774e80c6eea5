//! `fit` with no `--vary`: tries remedies on a job, and says which make it fit.

use super::console;
use super::job::Job;
use crate::notebook;
use crate::script::Probe;
use analysis::remedies::Remedies;
use analysis::render::remedies::{Sheet, json};
use analysis::why::Diagnosis;
use anyhow::{Context, Result, ensure};

pub fn run(job: &Job, as_json: bool) -> Result<bool> {
    let remedies = &of(job, &probe_of(job)?.measure_as_it_is()?)?;
    if as_json {
        let mut answer = json(remedies);
        notebook::name_cells(&mut answer);
        console::print_json(&answer)?;
    } else {
        let code = &|file: &str, line| job.code(file, line);
        console::print(&Sheet { remedies, code, width: console::room().width }.lines())?;
    }
    ensure!(!remedies.is_in_doubt(), "cannot tell whether {} fits.", remedies.name);
    Ok(remedies.is_solved())
}

/// Runs the job once or more for each remedy. `diagnosis` is of the job as it is.
pub(super) fn of(job: &Job, diagnosis: &Diagnosis) -> Result<Remedies> {
    probe_of(job)?.remedies(diagnosis)
}

fn probe_of(job: &Job) -> Result<&Probe> {
    job.probe().context(
        "remedies are tried by running the job, and a snapshot cannot be run. Name the script, the notebook or the command",
    )
}
