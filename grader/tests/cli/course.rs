//! The exercises themselves: their snapshots, their two tracks and their attempts.

use crate::stock;
use crate::workbook::{Output, Workbook, stand_in};
use needs::needs;
use record::Curve;
use serde_json::Value;

fn folder(entry: &Value) -> String {
    format!("{:02}_{}", entry["number"].as_u64().unwrap(), entry["name"].as_str().unwrap())
}

#[test]
fn every_starter_and_solution_gives_its_snapshot() {
    let workbook = Workbook::whole();
    for (name, arguments, code) in
        [("buggy", "check --json", 1), ("fixed", "check --json --solutions", 0)]
    {
        for entry in
            workbook.run(arguments).expect(code, &[]).json()["exercises"].as_array().unwrap()
        {
            let verdicts = if code == 0 {
                &["fixed"][..]
            } else {
                &["grows", "left_behind", "peak_too_high", "out_of_memory"]
            };
            assert!(verdicts.contains(&entry["verdict"].as_str().unwrap()), "{entry}");

            let reference = format!("exercises/{}/reference", folder(entry));
            let recorded = workbook.read(&format!("{reference}/{name}.snap")).replace('\r', "");
            let curve: Curve = serde_json::from_value(entry["curve"].clone()).unwrap();
            let table = grader::table::write(&curve);
            // The path is in the copy, so not even INSTA_UPDATE can change a real reference.
            insta::with_settings!({ snapshot_path => workbook.root.join(&reference), prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(name, table);
            });
            assert!(recorded.ends_with(&table), "{reference}/{name}.snap");
        }
    }
}

#[needs(standin)]
#[test]
fn the_cuda_stand_in_gives_the_same_curves_and_verdicts() {
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&Vec::from_iter(stock::sample(stock::numbers()))) else {
        return;
    };
    let mut verify =
        workbook.command(&["verify", "--no-attempts", "--device", "cuda", "--timeout", "300"]);
    Output::of(verify.env("LD_LIBRARY_PATH", libraries)).expect(0, &["stand-in", "sound on cuda"]);
}

/// Requested bytes after the last step, less those after the second, on each device.
fn growth(curve: &Curve) -> Option<Vec<i64>> {
    let (first, last) =
        (curve.samples.get(2)?, curve.samples.last().filter(|_| !curve.out_of_memory)?);
    let level = |counters: &record::Counters| (counters.requested - counters.workspace) as i64;
    Some(
        first
            .devices
            .iter()
            .zip(&last.devices)
            .map(|(first, last)| level(last) - level(first))
            .collect(),
    )
}

/// The most that was ever requested on each device, without the workspace.
fn peaks(curve: &Curve) -> Vec<u64> {
    let of = |device| {
        curve.highest(|sample| {
            let counters = sample.device(device);
            counters.peak_requested - counters.workspace
        })
    };
    (0..curve.end.as_ref().unwrap().devices.len()).map(of).collect()
}

/// The folders of the course's own exercises. An instructor's need not be on both tracks.
fn lessons() -> impl Iterator<Item = String> {
    stock::numbers().filter(|&number| stock::has(number)).map(stock::folder_of)
}

/// Other tests, and `verify`, hold each track's programs to these snapshots.
#[test]
fn the_two_tracks_grow_alike_and_peak_alike() {
    let workbook = Workbook::whole();
    for folder in lessons() {
        let mut differences = Vec::new();
        for name in ["buggy", "fixed"] {
            let [rust, pytorch] = ["reference", "reference/pytorch"].map(|reference| {
                let snapshot =
                    workbook.read(&format!("exercises/{folder}/{reference}/{name}.snap"));
                grader::table::read(snapshot.rsplit("---").next().unwrap(), 1).unwrap()
            });
            assert_eq!(rust.out_of_memory, pytorch.out_of_memory, "{folder}, {name}");
            assert_eq!(rust.samples.len(), pytorch.samples.len(), "{folder}, {name}");
            let is_near = |(rust, pytorch): (u64, u64)| rust.abs_diff(pytorch) * 20 <= rust;
            if growth(&rust) != growth(&pytorch)
                || !peaks(&rust).into_iter().zip(peaks(&pytorch)).all(is_near)
            {
                differences
                    .push([rust, pytorch].map(|curve| (name, growth(&curve), peaks(&curve))));
            }
        }
        let page = workbook.read(&format!("book/src/exercises/{}.md", &folder[3..]));
        let says_why = page.contains("<!-- twin differs -->");
        assert_eq!(!differences.is_empty(), says_why, "{folder}: {differences:?}");
    }
}

#[test]
fn each_lesson_has_honest_attempts_and_wrong_ones_on_both_tracks() {
    let workbook = Workbook::whole();
    for folder in lessons() {
        for (file, least) in [("attempts.toml", (2, 3)), ("attempts.pytorch.toml", (1, 2))] {
            let attempts = workbook.read(&format!("solutions/{folder}/{file}"));
            let honest = attempts.matches("verdict = \"fixed\"").count();
            let wrong = attempts.matches("verdict = ").count() - honest;
            assert!(honest >= least.0 && wrong >= least.1, "{folder}/{file} has too few");
        }
    }
}
