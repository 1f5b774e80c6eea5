//! The programs recorded on PyTorch, judged by the rules of `pytorch/compare`.

#[path = "../../examples/replay/program.rs"]
mod program;

use needs::needs;
use serde_json::Value;

macro_rules! recorded {
    ($($name:literal),+) => {
        [$(include_str!(concat!("../../../../pytorch/recordings/", $name, ".jsonl"))),+]
            .iter()
            .flat_map(|file| file.lines())
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
}

/// How far a value may be from PyTorch's, given that and the largest of its tensor.
type Tolerance = fn(f64, f64) -> f64;

const F32: Tolerance = |value, _| 1e-4 + 1e-4 * value.abs();
/// Two units in the last place of the largest. PyTorch's CPU rounds between an op's steps too.
const BF16: Tolerance = |_, largest| largest / 64.0;

fn agrees(key: &str, want: &Value, got: &Value, tolerance: Tolerance) -> bool {
    let (Some(want), Some(got), "values") = (want.as_array(), got.as_array(), key) else {
        return want == got;
    };
    let want = Vec::from_iter(want.iter().map(|value| value.as_f64().unwrap()));
    let largest = want.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let close = |(&want, got): (&f64, &Value)| {
        got.as_f64().is_some_and(|got| (want - got).abs() <= tolerance(want, largest))
    };
    want.len() == got.len() && want.iter().zip(got).all(close)
}

fn assert_agrees(want: &Value, tolerance: Tolerance) {
    let name = &want["name"];
    let steps = want["steps"].as_array().unwrap();
    let computes = steps.iter().any(|step| step["op"] == "read");
    let mut got = want.clone();
    got["peak"].take();
    for step in got["steps"].as_array_mut().unwrap() {
        step["expect"].take();
    }
    program::replay(&mut got, (computes && crate::on_cuda()).then_some("cuda")).unwrap();

    for (number, step) in steps.iter().enumerate() {
        let (expected, seen) = (&step["expect"], &got["steps"][number]["expect"]);
        for key in expected.as_object().unwrap().keys().map(String::as_str).chain(["error"]) {
            assert!(
                agrees(key, &expected[key], &seen[key], tolerance),
                "{name}, step {number}: {key} is {}, not {}",
                seen[key],
                expected[key]
            );
        }
    }
    if let Some(peak) = want["peak"].as_f64() {
        let gap = (got["peak"].as_f64().unwrap() - peak).abs();
        let limit = want["peak_within"].as_f64().unwrap() * peak;
        assert!(gap <= limit, "{name} peaks at {}, PyTorch at {peak}", got["peak"]);
    }
}

#[needs(pytorch)]
#[test]
fn all_179_programs_agree_with_pytorch() {
    let programs = recorded![
        "allocator",
        "classics",
        "errors",
        "graphs",
        "language",
        "language_ops",
        "ops",
        "training"
    ];
    assert_eq!(programs.len(), 179);
    programs.iter().for_each(|program| assert_agrees(program, F32));
}

#[test]
fn each_op_and_some_unusual_transformers_have_pytorchs_peak() {
    let programs = recorded!["generated/op_peaks", "generated/transformers"];
    assert!(programs.iter().filter(|program| program["peak"].is_u64()).count() > 180);
    programs.iter().for_each(|program| assert_agrees(program, F32));
}

#[test]
fn each_op_has_the_values_and_gradients_of_pytorchs_cpu_in_both_types() {
    let programs = recorded!["generated/op_values"];
    assert!(programs.len() > 90);
    for program in programs {
        let is_bf16 = program["name"].as_str().unwrap().ends_with("bf16");
        assert_agrees(&program, if is_bf16 { BF16 } else { F32 });
    }
}
