//! Prepares, checks and runs a PyTorch exercise. `python/leaklings_course` is the other half.

use super::warm;
use super::{kit, python};
use crate::course::{PYTORCH, Source, Workbook};
use crate::judge::Outcome;
use crate::run::Options;
use crate::run::build_dir::BuildDir;
use crate::run::track::{Built, Care, FatalError, Launch, Template, Toolchain, Track};
use analysis::why::Global;
use anyhow::{Context, Result, bail, ensure};
use files::{ScratchFolder, shown};
use profiler::faults::Evidence;
use profiler::process::{self, Ending, Limits};
use profiler::self_test;
use record::{CaptureRequest, Moment, Record, Settings};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

const START: &str = "import sys; sys.path[0] = sys.argv[1] + '/leaklings_probe'; from leaklings_course.start import main; main(sys.argv[1], sys.argv[2:])";
/// All that an interpreter gets of the environment, so that no setting of PyTorch's moves a verdict.
const KEPT_VARIABLES: [&str; 5] = ["PATH", "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"];
/// What PyTorch takes before a program has begun. It does not count against the program's limits.
const IMPORT_MEMORY: u64 = 512 << 20;
const IMPORT_TIME: Duration = Duration::from_secs(15);
const SYNTAX_TIME: Duration = Duration::from_secs(20);
/// How `syntax.py` exits when the source is at fault.
const SYNTAX_ERROR: i32 = 3;

const STARTER: &str = include_str!("../../../templates/pytorch/main.py");
/// What makes that into the solution.
const FIX: [(&str, &str); 2] = [
    ("losses.append(loss)", "losses.append(loss.item())"),
    ("sum(loss.item() for loss in losses)", "sum(losses)"),
];

/// Asking an interpreter what it has would add to every save in watch mode, so it is asked once.
static PREPARED: Mutex<Option<Toolchain>> = Mutex::new(None);

pub struct PyTorch;

impl Track for PyTorch {
    fn why_no_gpu(&self) -> Option<&'static str> {
        Some(
            "the PyTorch track always simulates its GPU, so that the bytes are the same everywhere",
        )
    }

    fn tool_versions(
        &self,
        workbook: &Workbook,
        options: &Options,
    ) -> Result<Vec<(&'static str, String)>> {
        let python = python::for_the_course(options.python.as_deref(), workbook.listener)?;
        let place = format!("{}, at {}", python.version(), shown(&python.program));
        Ok(vec![("Python", place), ("PyTorch", python.pytorch().to_owned())])
    }

    fn prepare(
        &self,
        workbook: &Workbook,
        options: &Options,
        _: bool,
        care: Care,
    ) -> Result<Toolchain> {
        let mut prepared = PREPARED.lock().expect("preparing does not panic");
        if let Some(toolchain) = prepared.as_ref()
            && care == Care::Quick
            && kit_of(toolchain).exists()
        {
            return Ok(toolchain.clone());
        }
        warm::dismiss_all();
        let python = python::for_the_course(options.python.as_deref(), workbook.listener)?;
        let kit = kit::install(&workbook.cache_folder().join(PYTORCH.name))?;
        let key = format!("{} {} {}", files::name_of(&kit), python.version(), python.pytorch());
        // A bare name is looked for on the PATH. Any other must hold in the run's own folder.
        let is_a_path = python.program.components().count() > 1;
        let program =
            if is_a_path { std::path::absolute(&python.program)? } else { python.program.clone() };
        let binary = python.executable.clone();
        let parts = [&python.folders[..], &[binary.clone(), kit.clone()]].concat();
        let arguments = vec!["-B".into(), "-u".into(), "-c".into(), START.into(), kit.into()];
        let toolchain = Toolchain {
            key,
            program,
            binary,
            arguments,
            gpu_probe: Default::default(),
            parts,
            is_pinned: python.is_pinned(),
        };
        self_test::if_untested(&python, &python::frontend(workbook.listener), || {
            run_self_test(&toolchain)
        })?;
        Ok(prepared.insert(toolchain).clone())
    }

    fn warm_up(&self, toolchain: &Toolchain) {
        warm::start_one(interpreter(Command::new(&toolchain.program), toolchain));
    }

    fn build(
        &self,
        toolchain: &Toolchain,
        build_dir: &BuildDir<'_>,
        source: &Source,
        cancel: Option<&AtomicBool>,
    ) -> Result<Built> {
        let entry = PYTORCH.path_of(PYTORCH.entry_file);
        if !source.has_entry_file() {
            return Ok(Built::Failed(Outcome::compile_error(format!(
                "error: there is no {entry}"
            ))));
        }
        let copy = build_dir.folder.join(PYTORCH.source_folder);
        source
            .write_scratch_copy(&copy)
            .with_context(|| format!("{} cannot be written", shown(&copy)))?;

        let mut command = build_dir.compiler(toolchain)?;
        command
            .args(["-I", "-S", "-X", "utf8"])
            .arg(kit_of(toolchain).join("leaklings_probe/leaklings_course/syntax.py"));
        let code = source.files.keys().filter(|name| name.ends_with(PYTORCH.extension));
        command.args(code.map(|name| PYTORCH.path_of(name)));
        match process::run(command, Limits { time: SYNTAX_TIME, memory: 2 << 30, cancel })? {
            (Ending::Exited(status), _) if status.success() => {
                Ok(Built::Program(build_dir.folder.join(entry)))
            }
            (Ending::Exited(status), message) if status.code() == Some(SYNTAX_ERROR) => {
                Ok(Built::Failed(Outcome::compile_error(message)))
            }
            (Ending::Exited(status), message) => {
                bail!(
                    "Python failed, and not because of the source ({status}):\n{}",
                    message.trim_end()
                )
            }
            _ => Ok(Built::Doubtful(Outcome::compile_error(
                "error: Python ran out of time or memory in reading this".to_owned(),
            ))),
        }
    }

    fn execute(&self, launch: &Launch<'_>, limits: Limits<'_>) -> Result<(Ending, String)> {
        let toolchain = launch.toolchain.context("`--programs` is for the Rust track")?;
        let program = launch
            .program
            .to_str()
            .context("the workbook's path is not valid text; rename its folder")?;
        let settings = serde_json::to_string(launch.settings)?;
        let arguments = [program, record::SETTINGS_FLAG, &settings];
        // Each rank is a fork, and what it shares with its launcher is counted again.
        let ranks = if launch.settings.distributed { launch.settings.capacities.len() } else { 0 };
        let imports = IMPORT_MEMORY * (1 + ranks as u64);
        let limits = Limits { memory: limits.memory.saturating_add(imports), ..limits };
        let (ending, output) = if launch.build_dir.is_wrapped() {
            // A process forked from a warm interpreter would be outside the instructor's sandbox.
            let mut command = interpreter(
                launch.build_dir.program(&toolchain.program, launch.folder)?,
                toolchain,
            );
            command.args(arguments).env("TMPDIR", launch.folder);
            let time = limits.time.saturating_add(IMPORT_TIME);
            process::run(command, Limits { time, ..limits })?
        } else {
            let server = interpreter(Command::new(&toolchain.program), toolchain);
            let confinement = launch.build_dir.confinement(launch.folder);
            let job = warm::Job { folder: launch.folder, arguments: &arguments, confinement };
            warm::run(server, &job, limits)?
        };
        let evidence = evidence(toolchain, launch.program, launch.folder);
        evidence.check(&ending)?;
        Ok((ending, output + &evidence.stacks()))
    }

    /// The probe finds a program's variables as it runs.
    fn globals(&self, _: &Source) -> Vec<Global> {
        Vec::new()
    }

    /// Python raises an exception for both, and that is in the record.
    fn fatal_error(&self, _: &str) -> Option<FatalError> {
        None
    }

    fn empty_program(&self) -> Source {
        Source::of_text(&PYTORCH, "import lab\nlab.run(lambda: None)\n")
    }

    fn template(&self, _: &str) -> Template {
        let entry = PYTORCH.path_of(PYTORCH.entry_file);
        let solution =
            FIX.iter().fold(STARTER.to_owned(), |text, (bug, fix)| text.replace(bug, fix));
        let attempts = include_str!("../../../templates/pytorch/attempts.toml");
        let explanation = include_str!("../../../templates/explanation.md");
        Template {
            manifest: include_str!("../../../templates/pytorch/exercise.toml"),
            exercise: vec![(entry.clone(), STARTER.to_owned())],
            solution: vec![
                (entry, solution),
                (PYTORCH.file_name("attempts", "toml"), attempts.to_owned()),
                (PYTORCH.file_name("explanation", "md"), explanation.to_owned()),
            ],
        }
    }
}

fn evidence<'a>(toolchain: &'a Toolchain, program: &'a Path, folder: &'a Path) -> Evidence<'a> {
    Evidence {
        run_folder: folder,
        kit: kit_of(toolchain),
        // The record names a file as `pytorch/main.py`.
        source_folder: program.ancestors().nth(2).expect("a program is in its source folder"),
        is_simulated: true,
    }
}

/// Runs a program whose answer is known, as `why` runs an exercise.
fn run_self_test(toolchain: &Toolchain) -> Result<()> {
    let scratch = ScratchFolder::new(&std::env::temp_dir(), "leaklings-self-test-")
        .context("no temporary folder can be made; set TMPDIR")?;
    let folder = &std::path::absolute(scratch.path())?;
    let program = folder.join(PYTORCH.path_of(PYTORCH.entry_file));
    files::create_folder(&folder.join(PYTORCH.source_folder))?;
    files::write(&program, self_test::as_an_exercise())?;
    let moment = Moment::AfterStep { step: self_test::STEPS };
    let settings = serde_json::to_string(&Settings {
        device: "cpu".to_owned(),
        capacities: vec![record::DEFAULT_CAPACITY.0],
        distributed: false,
        seed: record::DEFAULT_SEED,
        threads: None,
        heap_limit: None,
        capture: Some(CaptureRequest { moments: vec![moment], ..CaptureRequest::default() }),
        trace: None,
    })?;
    let arguments = [&program.to_string_lossy(), record::SETTINGS_FLAG, &settings];
    let server = interpreter(Command::new(&toolchain.program), toolchain);
    let limits = Limits { time: self_test::TIME, memory: u64::MAX, cancel: None };
    let job = warm::Job { folder, arguments: &arguments, confinement: None };
    let (ending, output) = warm::run(server, &job, limits)?;
    evidence(toolchain, &program, folder).check(&ending)?;
    ensure!(
        matches!(ending, Ending::Exited(status) if status.success()),
        "it did not finish:\n{}",
        output.trim_end()
    );
    let text = files::read_text(&folder.join(record::RECORD_FILE))?;
    let record = Record::parse(&text)?;
    self_test::check(&record.curve, record.capture_at(moment))
}

/// It is the last of the interpreter's arguments.
fn kit_of(toolchain: &Toolchain) -> &Path {
    Path::new(toolchain.arguments.last().expect("`prepare` gave it some"))
}

/// Makes a bare `python` import the probe and PyTorch.
fn interpreter(mut python: Command, toolchain: &Toolchain) -> Command {
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    python.args(&toolchain.arguments).env_clear().envs(kept);
    // So that a set of strings has the same order in every run.
    python
        .env("PYTHONHASHSEED", "0")
        .env("PYTHONUTF8", "1")
        .env("PYTHONIOENCODING", "utf-8:replace");
    python
}
