use super::{Explanation, How, Question, explain};
use crate::findings::{Counter, Finding, Measure, Verdict};
use record::{Block, Curve, DeviceCapture, HeapBlock, Link, Moment, Origin, Place, TeardownReport};
use record::{Capture, Record, RetainerPath, Root, Segment, Within};
use record::{Counters, Sample};

const MIB: u64 = 1 << 20;

fn sample(bytes: u64) -> Sample {
    let counters = Counters { requested: bytes, peak_allocated: bytes, ..Counters::default() };
    Sample { devices: vec![counters], ..Sample::default() }
}

/// Twelve steps, each of which keeps 1 MiB.
fn leaking() -> Curve {
    let samples = (0..=12).map(|step| sample(step * MIB)).collect();
    Curve { samples, end: Some(sample(0)), ..Curve::default() }
}

fn finding(verdict: Verdict, counter: Counter) -> Vec<Finding> {
    let measure = Measure { counter, device: 0, figure: MIB as f64, limit: 0.0, climb: None };
    vec![Finding { verdict, message: String::new(), measure: Some(measure) }]
}

fn moment(curve: Curve, findings: &[Finding]) -> Option<Moment> {
    Question::of_exercise(&curve, findings, 0).map(|question| question.moment)
}

#[test]
fn each_kind_of_finding_has_its_moment() {
    let of = |verdict| moment(leaking(), &finding(verdict, Counter::Requested));
    let peak = Some(Moment::Allocated { device: 0, bytes: 12 * MIB });
    assert_eq!(of(Verdict::Grows), Some(Moment::AfterStep { step: 12 }));
    assert_eq!(of(Verdict::LeftBehind), Some(Moment::End));
    assert_eq!(moment(leaking(), &finding(Verdict::PeakTooHigh, Counter::Allocated)), peak);
    assert_eq!(moment(leaking(), &[]), peak);
    assert_eq!(moment(Curve { out_of_memory: true, ..leaking() }, &[]), Some(Moment::OutOfMemory));
    assert_eq!(moment(Curve { end: None, ..leaking() }, &[]), None);
}

#[test]
fn the_heap_is_traced_in_an_ordinary_step_and_not_where_a_table_doubles() {
    let mut curve = leaking();
    for (step, sample) in (0..).zip(&mut curve.samples) {
        sample.host_heap = step * MIB + if step >= 2 { 3 * MIB / 2 } else { 0 };
    }
    let findings = finding(Verdict::Grows, Counter::HostHeap);
    assert_eq!(moment(curve, &findings), Some(Moment::Heap { step: 3, last_step: 12 }));
}

fn at(line: u32) -> Origin {
    Origin { file: "train".to_owned(), line, op: "op".to_owned() }
}

/// A weight from line 1, and a loss for each step from line 2, each with 100 bytes saved at line 3.
fn capture(losses: usize) -> Capture {
    let block = |requested, line, root, link| Block {
        offset: 0,
        size: 512,
        requested,
        origin: Some(at(line)),
        root,
        link,
        kept_by: Vec::from_iter(root),
        shape: None,
    };
    let handle = |id, line, nodes| Root {
        id,
        origin: at(line),
        nodes,
        callers: Vec::new(),
        lacks_optimizer: false,
        variable: None,
    };
    let mut roots = vec![handle(0, 1, 0)];
    let mut blocks = vec![
        block(500, 1, Some(0), Link::Buffer { seen: 500 }),
        block(64, 9, None, Link::Workspace),
    ];
    for root in 1..=losses {
        roots.push(handle(root as u64, 2, 2));
        let saved = Link::Saved { by: at(3), slot: "input".to_owned(), retained: false };
        blocks.push(block(4, 2, Some(root), Link::Buffer { seen: 4 }));
        blocks.push(block(100, 3, Some(root), saved));
    }
    let segments =
        vec![Segment { number: 0, size: 2 * MIB, small: true, expandable: false, blocks }];
    let devices = vec![DeviceCapture { segments, ..DeviceCapture::default() }];
    Capture { moment: Moment::AfterStep { step: losses }, roots, devices, ..Capture::default() }
}

fn explained(captures: Vec<Capture>, teardown: TeardownReport) -> Option<Explanation> {
    let moment = captures.last().map_or(Moment::End, |capture| capture.moment);
    let record = Record { curve: leaking(), captures, teardown, ..Record::default() };
    explain(&record, Question { finding: None, moment, device: 0 }, &[])
}

#[test]
fn growth_is_compared_with_the_first_step_if_that_is_another() {
    let after = |step| Moment::AfterStep { step };
    let moments = |moment| Question { finding: None, moment, device: 0 }.request().moments;
    assert_eq!(moments(after(12)), [after(1), after(12)]);
    assert_eq!(moments(after(1)), [after(1)]);
}

#[test]
fn the_handles_of_one_line_are_one_holder_and_only_what_grew_is_a_suspect() {
    let types = vec!["Meter".to_owned(), "Vec".to_owned()];
    let path = RetainerPath { handles: (1..=12).collect(), types, within: Within::Program };
    let teardown = TeardownReport { retainer_paths: vec![path], ..TeardownReport::default() };
    let holders = explained(vec![capture(1), capture(12)], teardown).unwrap().holders;
    let [losses, weight] = &holders[..] else { panic!("the workspace is no holder") };
    assert_eq!((losses.handles, losses.bytes, losses.nodes), (12, 12 * 104, 24));
    assert_eq!(losses.held_in, ["Meter", "Vec"]);
    assert!(matches!(&losses.parts[0].how, How::Saved { by, .. } if by.line == 3));
    assert_eq!((losses.suspect, weight.suspect, weight.bytes), (true, false, 500));
}

#[test]
fn a_holder_knows_its_cycle_and_whether_it_was_ever_dropped() {
    let role = "forward hook".to_owned();
    let cycle =
        record::Cycle { role, name: None, origin: at(7), held_its_owner: true, freed: vec![1] };
    let teardown =
        TeardownReport { cycles: vec![cycle], survivors: vec![0], ..TeardownReport::default() };
    let holders = explained(vec![capture(1)], teardown).unwrap().holders;
    let fates: Vec<_> = holders
        .iter()
        .map(|holder| (holder.never_dropped, holder.cycle.as_ref().map(|cycle| cycle.origin.line)))
        .collect();
    assert_eq!(fates, [(true, None), (false, Some(7))]);
}

#[test]
fn a_record_with_no_capture_or_without_the_device_explains_nothing() {
    assert!(explained(vec![], TeardownReport::default()).is_none());
    assert!(explained(vec![Capture::default()], TeardownReport::default()).is_none());
}

#[test]
fn heap_blocks_are_folded_by_line_and_add_up_to_the_growth() {
    let block = |bytes, lines: &[u32]| HeapBlock {
        bytes,
        lines: lines.iter().map(|&line| Place { file: "train".to_owned(), line }).collect(),
    };
    let blocks = [block(10, &[4]), block(30, &[5, 9]), block(30, &[5, 9]), block(5, &[])];
    let folded = super::heap::fold(&blocks, 100);
    let rows: Vec<_> = folded.iter().map(|row| (row.bytes, row.blocks, row.lines.len())).collect();
    assert_eq!(rows, [(60, 2, 2), (10, 1, 1), (30, 0, 0)]);
}

#[test]
fn a_block_that_another_holder_reaches_is_not_freed_alone() {
    let alone = |edges: Vec<(usize, usize)>| {
        let capture = Capture { edges, ..capture(2) };
        let holders = explained(vec![capture], TeardownReport::default()).unwrap().holders;
        Vec::from_iter(holders.iter().map(|holder| (holder.bytes, holder.bytes_alone)))
    };
    // One loss holds the other, which is no sharing: they are one holder.
    assert_eq!(alone(vec![(2, 1)]), [(500, 500), (208, 208)]);
    // It reaches the weight too, through a graph node.
    assert_eq!(alone(vec![(2, 3), (3, 0)]), [(500, 0), (208, 208)]);
}
