//! The programs recorded on PyTorch, judged by the rules of `pytorch/compare`.

#[path = "../../examples/replay/program.rs"]
mod program;

use serde_json::Value;

const FILES: [&str; 6] = [
    include_str!("../../../../pytorch/programs/allocator.jsonl"),
    include_str!("../../../../pytorch/programs/classics.jsonl"),
    include_str!("../../../../pytorch/programs/errors.jsonl"),
    include_str!("../../../../pytorch/programs/graphs.jsonl"),
    include_str!("../../../../pytorch/programs/ops.jsonl"),
    include_str!("../../../../pytorch/programs/training.jsonl"),
];

fn agrees(key: &str, want: &Value, got: &Value) -> bool {
    let (Some(want), Some(got), "values") = (want.as_array(), got.as_array(), key) else {
        return want == got;
    };
    let close = |(want, got): (&Value, &Value)| {
        want.as_f64()
            .zip(got.as_f64())
            .is_some_and(|(want, got)| (want - got).abs() <= 1e-4 + 1e-4 * want.abs())
    };
    want.len() == got.len() && want.iter().zip(got).all(close)
}

#[test]
fn all_138_programs_agree_with_pytorch() {
    let programs: Vec<Value> = FILES
        .iter()
        .flat_map(|file| file.lines())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(programs.len(), 138);
    for want in programs {
        let (name, steps) = (&want["name"], want["steps"].as_array().unwrap());
        let computes = steps.iter().any(|step| step["op"] == "read");
        let mut got = want.clone();
        got["peak"].take();
        got["steps"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|step| drop(step["expect"].take()));
        program::replay(&mut got, (computes && crate::on_cuda()).then_some("cuda")).unwrap();

        for (number, step) in steps.iter().enumerate() {
            let (expected, seen) = (&step["expect"], &got["steps"][number]["expect"]);
            for key in expected.as_object().unwrap().keys().map(String::as_str).chain(["error"]) {
                assert!(
                    agrees(key, &expected[key], &seen[key]),
                    "{name}, step {number}: {key} is {}, not {}",
                    seen[key],
                    expected[key]
                );
            }
        }
        if let Some(peak) = want["peak"].as_f64() {
            assert!(
                (1.0..=1.1 * peak).contains(&got["peak"].as_f64().unwrap()),
                "{name} peaks at {}, PyTorch at {peak}",
                got["peak"]
            );
        }
    }
}
