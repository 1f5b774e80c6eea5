//! `doctor`: the toolchain, the GPU, and which device will be used.

use crate::cli::{DeviceChoice, Options};
use crate::files::shown;
use crate::judge;
use crate::progress::Progress;
use crate::reference::Reference;
use crate::run::{Job, Runner, engine, nvidia};
use crate::source::Source;
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::process::Command;

pub fn run(workbook: &Workbook, options: &Options) -> Result<bool> {
    let say = |tone: Tone, mark: char, topic: &str, text: &str| {
        ui::print(&tone.wrapped(&format!("{mark} {topic:10}"), text, ui::WIDTH))
    };
    let good = |topic: &str, text: &str| say(Tone::Good, '✓', topic, text);

    // Each check needs those before it, so the first failure ends the list with its own advice.
    let exercises = workbook.select(&[])?;
    exercises.iter().try_for_each(|exercise| Reference::load(exercise).map(drop))?;
    Progress::load(workbook)?;
    good(
        "workbook",
        &format!("{}, with {}", shown(&workbook.root), ui::count(exercises.len(), "exercise")),
    )?;
    let cargo = engine::find_cargo()?;
    good("cargo", &version(&cargo)?)?;
    good("rustc", &version(&engine::find_rustc(workbook, &cargo)?)?)?;
    let runner = Runner::on_cpu(workbook, options)?;
    let trial = runner.run(Job::new(&exercises[0], &Source::empty_program()))?;
    if let Some(finding) = judge::unfinished(&trial.outcome) {
        bail!(
            "an empty exercise fails: {} Remove {}, and try again.",
            finding.message,
            shown(&workbook.cache_folder())
        );
    }
    good("engine", "it builds, and an exercise links and runs")?;

    for (topic, found, needed) in [
        ("driver", nvidia::has_driver(), "an NVIDIA driver for CUDA 12 or later"),
        ("cuBLAS", nvidia::has_cublas(), "cuBLAS 12 or 13 on the library path"),
    ] {
        if found {
            good(topic, "found")?
        } else {
            say(Tone::Plain, '·', topic, &format!("not found; only a GPU needs {needed}"))?
        }
    }
    let device = match options.device {
        DeviceChoice::Cpu => "cpu, as `--device` asks".to_owned(),
        choice => match runner.find_gpu()? {
            Ok(name) => format!("cuda: {name}, which passed its self-test"),
            Err(why) if choice == DeviceChoice::Auto => {
                format!("cpu, because {why}. The byte counts are the same as on a GPU.")
            }
            Err(why) => bail!("cannot use `--device cuda`: {why}. Use `--device cpu`."),
        },
    };
    good("device", &device)?;
    Ok(true)
}

fn version(program: &Path) -> Result<String> {
    let output = Command::new(program)
        .arg("--version")
        .output()
        .ok()
        .filter(|output| output.status.success());
    let output = output.with_context(|| {
        format!("{} does not run; install Rust from https://rustup.rs", program.display())
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
