"""`crates/record/tests/probe.rs` holds Rust to the same two files."""

import dataclasses
import json
import typing
from pathlib import Path

import pytest
from leaklings import faults, schema
from leaklings.record import Record
from leaklings_course import schema as course

SHARED = Path(__file__).parents[2] / "crates/record/tests"


def examples(kind):
    """Values of a type which, between them, have every field and every case of every enum."""
    arguments = [it for it in typing.get_args(kind) if it is not type(None)]
    origin = typing.get_origin(kind)
    if dataclasses.is_dataclass(kind):
        fields = {name: examples(hint) for name, hint in typing.get_type_hints(kind).items()}
        count = max(map(len, fields.values()))
        return [
            kind(**{name: values[min(at, len(values) - 1)] for name, values in fields.items()}) for at in range(count)
        ]
    if origin is typing.Literal:
        return arguments
    if origin is list:
        return [examples(arguments[0])]
    if origin is tuple:
        return [tuple(examples(it)[0] for it in arguments)]
    if origin is dict:
        return [{"name": examples(arguments[1])[0]}]
    if origin is not None:
        return [value for case in arguments for value in examples(case)]
    return [{int: 1, float: 0.5, bool: True, str: "é"}[kind]]


def test_every_field_is_written_as_rust_reads_it(tmp_path):
    record = Record(str(tmp_path))
    record.write(schema.Start())
    for kind in sorted(set(schema.Event.__subclasses__()) - {schema.Start}, key=lambda kind: kind.__name__):
        for event in examples(kind):
            record.write(event)
    written = Path(record.path).read_text(encoding="utf-8")
    expected = (SHARED / "probe.jsonl").read_text(encoding="utf-8")
    assert written == expected, f"if the schema has changed, copy {record.path} over probe.jsonl, and run Rust's test"


def test_settings_are_read_as_rust_writes_them():
    settings = course.Settings.parse((SHARED / "settings.json").read_text())
    assert (settings.seed, settings.capacities) == (7, [1024, 2048])
    moments = [
        schema.AfterStep(1),
        "End",
        schema.Allocated(0, 2),
        schema.Reserved(1, 3),
        "OutOfMemory",
        schema.Heap(4, 5),
    ]
    assert settings.capture == schema.CaptureRequest(moments, step_source="Loop", history=True)


def test_a_job_writes_none_of_an_exercises_fields():
    capture = json.loads(schema.to_json(schema.Capture("End", [], [], [])))
    assert capture.keys() == {"moment", "roots", "devices", "edges", "framework"}
    assert json.loads(schema.to_json(schema.Start())) == {"format": schema.FORMAT}


def test_text_that_is_not_unicode_still_makes_a_line_of_json(tmp_path):
    record = Record(str(tmp_path))
    record.write(course.Panic("caf\udce9\nau lait"))
    assert json.loads(Path(record.path).read_bytes()) == {"Panic": {"message": "caf?\nau lait"}}


def test_a_record_that_cannot_be_written_is_our_fault(tmp_path):
    with pytest.raises(faults.ProbeError, match="the run record cannot be written"):
        Record(str(tmp_path / "absent")).write(schema.Start())
