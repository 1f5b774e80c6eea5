//! Rust and the probe agree on the schema. `python/tests/test_schema.py` holds Python to the same two files.

use record::{CaptureRequest, Event, FORMAT, Moment, Settings};
use serde_json::Value;

/// Every event that the probe writes, with every field and every case of every enum.
const WRITTEN: &str = include_str!("probe.jsonl");

/// Whether `whole` has all of `part`. It may have more fields, which only the lab writes.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|it| includes(it, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(it, part)| includes(it, part))
        }
        _ => whole == part,
    }
}

#[test]
fn all_that_the_probe_writes_is_read() {
    for line in WRITTEN.lines() {
        let event: Event =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line}"));
        let read = serde_json::to_value(event).unwrap();
        assert!(includes(&read, &serde_json::from_str(line).unwrap()), "{line}\nbecame\n{read}");
    }
}

#[test]
fn the_probe_is_at_this_version() {
    let start = Event::Start { format: FORMAT }.to_line();
    assert!(WRITTEN.replace(' ', "").contains(&start), "no {start}");
}

#[test]
fn settings_are_written_as_the_probe_reads_them() {
    let moments = vec![
        Moment::AfterStep { step: 1 },
        Moment::End,
        Moment::Allocated { device: 0, bytes: 2 },
        Moment::Reserved { device: 1, bytes: 3 },
        Moment::OutOfMemory,
        Moment::Heap { step: 4, last_step: 5 },
    ];
    let step_source = Some("Loop".to_owned());
    let settings = Settings {
        device: "cpu".to_owned(),
        capacities: vec![1024, 2048],
        distributed: true,
        seed: 7,
        threads: None,
        heap_limit: None,
        capture: Some(CaptureRequest {
            moments,
            step_source,
            history: true,
            ..CaptureRequest::default()
        }),
        trace: None,
    };
    let expected: Value = serde_json::from_str(include_str!("settings.json")).unwrap();
    assert_eq!(serde_json::to_value(settings).unwrap(), expected);
}
