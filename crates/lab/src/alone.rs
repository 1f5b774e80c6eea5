//! An exercise run by itself, as by `cargo run -p lost_detach` or a debugger.

use record::chart::{Chart, Panel};
use record::{Record, Settings, Size, format_bytes};
use std::path::{Path, PathBuf};
use std::{env, fs};

const USAGE: &str = "an exercise takes `--device auto|cpu|cuda` and `--seed NUMBER`";

pub fn settings(arguments: &[String]) -> Result<Settings, String> {
    let mut device = "auto";
    let mut seed = record::DEFAULT_SEED;
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    while let Some(flag) = words.next() {
        match (flag, words.next()) {
            ("--device", Some(choice @ ("auto" | "cpu" | "cuda"))) => device = choice,
            ("--seed", Some(number)) => seed = number.parse().map_err(|_| USAGE)?,
            _ => return Err(USAGE.to_owned()),
        }
    }
    let capacities = match find_manifest() {
        Some(path) => capacities(&path).map_err(|error| format!("{}: {error}", path.display()))?,
        None => {
            eprintln!(
                "No exercise.toml was found for this program, so it gets one device of 1 GiB."
            );
            vec![record::DEFAULT_CAPACITY.0]
        }
    };
    let device = device.to_owned();
    Ok(Settings {
        device,
        capacities,
        distributed: false,
        seed,
        threads: None,
        heap_limit: None,
        capture: None,
        trace: None,
    })
}

/// The capacity of each device in an `exercise.toml`.
fn capacities(manifest: &Path) -> Result<Vec<u64>, Box<dyn std::error::Error>> {
    #[derive(serde::Deserialize)]
    struct Manifest {
        devices: Option<Vec<Size>>,
    }
    let manifest: Manifest = toml::from_str(&record::text::decode(&fs::read(manifest)?)?)?;
    let devices = manifest.devices.filter(|devices| !devices.is_empty());
    Ok(devices.unwrap_or(vec![record::DEFAULT_CAPACITY]).iter().map(|size| size.0).collect())
}

/// A program is named after its exercise's slug, with `_solution` if it is the solution.
fn find_manifest() -> Option<PathBuf> {
    let program = env::current_exe().ok()?;
    let name = program.file_stem()?.to_str()?;
    let slug = name.strip_suffix("_solution").unwrap_or(name);
    let in_workbook = |root: &Path| {
        let folders = fs::read_dir(root.join("exercises")).ok()?.flatten();
        let mut ours = folders.filter(|folder| {
            folder.file_name().to_string_lossy().trim_start_matches(|c: char| !c.is_alphabetic())
                == slug
        });
        Some(ours.next()?.path().join("exercise.toml"))
    };
    let starts = [
        env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from),
        env::current_dir().ok(),
        Some(program.clone()),
    ];
    starts.iter().flatten().flat_map(|start| start.ancestors()).find_map(in_workbook)
}

pub fn print(record: &Record) {
    let curve = &record.curve;
    let end = curve.end.clone().unwrap_or_default();
    let panel = |device: usize| Panel {
        title: format!("device {device}"),
        levels: curve.samples.iter().map(|sample| sample.device(device).allocated).collect(),
        peaks: curve.samples.iter().map(|sample| sample.device(device).peak_allocated).collect(),
        end: Some((end.device(device).allocated, end.device(device).peak_allocated)),
    };
    let panels: Vec<_> = (0..end.devices.len()).map(panel).collect();
    let first_steps: Vec<_> =
        panels[0].levels.iter().take(6).map(|&b| format!("{:.3}", b as f64 / 1048576.0)).collect();
    let chart = Chart {
        counter: "allocated".to_owned(),
        bytes: true,
        panels,
        budget: None,
        duration: None,
    };
    println!("\n{}\n{}", chart.lines(78, 8).join("\n"), chart.legend());
    println!("The first samples, in MiB: {}", first_steps.join(", "));
    if let Some(last) = curve.samples.last() {
        let first_heap = format_bytes(curve.samples[0].host_heap);
        let reserved = format_bytes(last.device(0).reserved);
        let heap = format_bytes(last.host_heap);
        println!(
            "After the last step: {reserved} reserved, {} graph nodes. Host heap: {first_heap} to {heap}.",
            last.nodes
        );
    }
    for (name, value) in &record.training.results {
        println!("{name} = {value:.6}");
    }
    if let Some(failure) = &record.failure {
        eprintln!("error: {}", failure.message);
    }
}
