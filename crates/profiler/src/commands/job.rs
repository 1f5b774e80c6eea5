//! `why`, `report` and `export` for a user's own job: a PyTorch script, or a memory snapshot.

use super::console;
use super::options::{RunOptions, ScriptOptions};
use crate::Frontend;
use crate::notebook::{self, Notebook};
use crate::script::{Probe, Program};
use analysis::gate::Setup;
use analysis::render::why::job::Report;
use analysis::render::{Tone, WIDTH, excerpt, job_page, json, remedies};
use analysis::snapshot::{self, Snapshot};
use analysis::why::{Answer, Diagnosis, Fit};
use anyhow::{Context, Result, bail, ensure};
use files::shown;
use std::path::{Path, PathBuf};

pub struct Job {
    input: Input,
    notebook: Option<Notebook>,
    frontend: Frontend,
}

enum Input {
    Script(Box<Probe>),
    Snapshot(PathBuf),
}

/// A file's extension, in lower case.
pub fn ending_of(file: &Path) -> Option<String> {
    file.extension().map(|ending| ending.to_string_lossy().to_lowercase())
}

impl Job {
    /// With no file, the job is the command after `--`.
    pub fn open(
        file: Option<&Path>,
        options: &ScriptOptions,
        run: &RunOptions,
        frontend: Frontend,
    ) -> Result<Self> {
        let probe = |program| Probe::new(program, options.request(run), frontend.clone());
        let Some(file) = file else {
            ensure!(
                !options.arguments.is_empty(),
                "name a script or a snapshot, or give a command after `--`"
            );
            ensure!(
                cfg!(target_os = "linux"),
                "only on Linux can a command be followed; name a script"
            );
            let input = Input::Script(Box::new(probe(Program::command(&options.arguments)?)?));
            return Ok(Self { input, frontend, notebook: None });
        };
        let notebook = notebook::is_notebook(file).then(|| Notebook::open(file)).transpose()?;
        let input = match ending_of(file).as_deref() {
            Some("py" | "ipynb") => {
                Input::Script(Box::new(probe(Program::script(file, &options.arguments)?)?))
            }
            _ => {
                options.ensure_none_given()?;
                ensure!(
                    run.python.is_none(),
                    "`--python` is for a script (.py), a notebook or a command"
                );
                Input::Snapshot(file.to_owned())
            }
        };
        Ok(Self { input, notebook, frontend })
    }

    /// `None` for a snapshot.
    pub(super) fn probe(&self) -> Option<&Probe> {
        match &self.input {
            Input::Script(probe) => Some(probe),
            Input::Snapshot(_) => None,
        }
    }

    pub(super) fn diagnose(&self) -> Result<Diagnosis> {
        match &self.input {
            Input::Script(probe) => probe.diagnose(),
            Input::Snapshot(path) => Ok(Snapshot::open(path)?.diagnose(shown(path))),
        }
    }

    /// As far as it is known before the run. A snapshot records none of it.
    pub(super) fn setup(&self) -> Setup {
        self.probe().map(Probe::setup).unwrap_or_default()
    }

    /// With what only the run has shown.
    pub(super) fn setup_after(&self, diagnosis: &Diagnosis) -> Setup {
        let mut setup = self.setup();
        if let Some(script) = &diagnosis.script {
            setup.ranks = Some(diagnosis.ranks.as_ref().map_or(1, |ranks| ranks.world));
            if !setup.simulated {
                setup.card = script.gpu.clone();
            }
        }
        setup
    }

    /// The files that a snapshot names may have changed since, or be on another machine.
    pub(super) fn code(&self, file: &str, line: u32) -> Option<String> {
        let Input::Script(probe) = &self.input else { return None };
        let text = match &self.notebook {
            Some(notebook) => notebook.source(&probe.program.folder, file)?,
            None => files::read_text(&probe.program.folder.join(file)).ok()?,
        };
        Some(text.lines().nth((line as usize).checked_sub(1)?)?.trim().to_owned())
    }

    pub fn why(&self, as_json: bool) -> Result<bool> {
        let diagnosis = &self.diagnose()?;
        let code = &|file: &str, line| self.code(file, line);
        let lesson = diagnosis.cause().and_then(self.frontend.lesson);
        if as_json {
            let mut answer = json::job(&Report { diagnosis, code, lesson, width: usize::MAX });
            answer["setup"] = serde_json::to_value(self.setup_after(diagnosis))?;
            notebook::name_cells(&mut answer);
            console::print_json(&answer)?;
        } else {
            let width = console::room().width;
            console::print(&Report { diagnosis, code, lesson, width }.lines())?;
        }
        Ok(diagnosis.has_run())
    }

    /// Unless the user has said, remedies are tried where the job is not known to fit its card.
    pub fn report(&self, out: &Path, wants_remedies: Option<bool>) -> Result<bool> {
        self.refuse_to_replace(out)?;
        let diagnosis = &self.diagnose()?;
        let code = &|file: &str, line| self.code(file, line);
        let lesson = diagnosis.cause().and_then(self.frontend.lesson);
        let report = Report { diagnosis, code, lesson, width: 100 };
        let write = |remedies: &str| files::write(out, job_page::page(&report, remedies));
        // First without them, so that the page is there whatever becomes of their runs.
        write("")?;
        let is_tight = Fit::of(diagnosis).is_some_and(|fit| fit.answer != Answer::Fits);
        if wants_remedies.unwrap_or(is_tight && diagnosis.has_run()) {
            let remedies = &super::remedies::of(self, diagnosis)
                .with_context(|| format!("{} was written, but with no remedies", shown(out)))?;
            write(&remedies::html(&remedies::Sheet { remedies, code, width: 100 }))?;
        }
        console::print(&[Tone::Good.line(format!("Wrote {}. Open it in a browser.", shown(out)))])?;
        Ok(true)
    }

    pub fn export(&self, out: &Path) -> Result<bool> {
        self.refuse_to_replace(out)?;
        let snapshot = match &self.input {
            Input::Snapshot(path) => Snapshot::open(path)?,
            Input::Script(probe) => match probe.snapshot()? {
                Ok(bytes) => Snapshot::read(&bytes).context("PyTorch's snapshot cannot be read")?,
                Err(output) => {
                    let mut lines = excerpt(&output, 24);
                    lines.extend(Tone::Bad.wrapped(
                        "",
                        "The script failed, so there is nothing to export. `why` says more.",
                        WIDTH,
                    ));
                    console::print(&lines)?;
                    return Ok(false);
                }
            },
        };
        write_snapshot(out, &snapshot::rewrite(&snapshot))
    }

    fn refuse_to_replace(&self, out: &Path) -> Result<()> {
        let inputs = match &self.input {
            Input::Script(probe) => match &probe.program.script {
                Some(script) => vec![script.as_path()],
                None => probe.program.words.iter().map(Path::new).collect(),
            },
            Input::Snapshot(path) => vec![path.as_path()],
        };
        let is_out = |input: &&Path| out.canonicalize().ok() == input.canonicalize().ok();
        if out.exists() && inputs.iter().any(is_out) {
            bail!(
                "{} is the input, so it was left as it is. Name another file with `--out`.",
                shown(out)
            );
        }
        Ok(())
    }
}

pub fn write_snapshot(out: &Path, snapshot: &[u8]) -> Result<bool> {
    files::write(out, snapshot)?;
    let text =
        format!("Wrote {}. Drop it on https://pytorch.org/memory_viz to explore it.", shown(out));
    console::print(&[Tone::Good.line(text)])?;
    Ok(true)
}
