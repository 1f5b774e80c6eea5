//! Captures as the probe takes them, in which each block has a variable.

use super::schemes::OnARank;
use super::{Cause, Explanation, Question, explain, outlier};
use crate::findings::{Counter, Finding, Measure, Verdict};
use crate::render::why::{Brief, Room};
use record::script::{Reach, Role, Variable};
use record::{Block, Capture, Counters, Curve, DeviceCapture, Framework, Link, Moment, Origin};
use record::{Place, Record, Root, Sample, Segment, Stream};

const MIB: u64 = 1 << 20;

/// Each variable has so many blocks of one size.
fn after(step: usize, variables: &[(&str, usize, u64)]) -> Capture {
    let origin = Origin { file: "train.py".to_owned(), line: 4, op: "empty".to_owned() };
    let (mut roots, mut blocks) = (Vec::new(), Vec::new());
    for &(path, count, size) in variables {
        for _ in 0..count {
            blocks.push(Block {
                offset: 0,
                size,
                requested: size,
                origin: Some(origin.clone()),
                root: Some(roots.len()),
                link: Link::Buffer { seen: size },
                kept_by: vec![roots.len()],
                shape: None,
            });
            roots.push(Root {
                id: roots.len() as u64,
                origin: origin.clone(),
                nodes: 0,
                callers: Vec::new(),
                lacks_optimizer: false,
                variable: Some(Variable { path: path.to_owned(), ..Variable::default() }),
            });
        }
    }
    let segments = vec![Segment { number: 0, size: 0, small: false, expandable: false, blocks }];
    let devices = vec![DeviceCapture { segments, ..DeviceCapture::default() }];
    let moment = Moment::AfterStep { step };
    Capture { framework: Framework::PyTorch, moment, roots, devices, ..Capture::default() }
}

/// Each pair is a level between steps, and the peak before it.
fn curve(steps: &[(u64, u64)]) -> Curve {
    let sample = |&(level, peak_allocated): &(u64, u64)| {
        let counters =
            Counters { requested: level, allocated: level, peak_allocated, ..Counters::default() };
        Sample { devices: vec![counters], ..Sample::default() }
    };
    Curve { samples: steps.iter().map(sample).collect(), ..Curve::default() }
}

fn growing(counter: Counter, rate: u64, curve: Curve, captures: Vec<Capture>) -> Explanation {
    let measure = Measure { counter, device: 0, figure: rate as f64, limit: 0.0, climb: None };
    let finding =
        Finding { verdict: Verdict::Grows, message: String::new(), measure: Some(measure) };
    let moment = captures.last().unwrap().moment;
    let record = Record { curve, captures, ..Record::default() };
    explain(&record, Question { finding: Some(finding), moment, device: 0 }, &[]).unwrap()
}

/// In their order.
fn suspects(rate: u64, curve: Curve, captures: Vec<Capture>) -> Vec<String> {
    let holders = growing(Counter::Requested, rate, curve, captures).holders;
    holders.into_iter().filter(|it| it.suspect).map(|it| it.variable.unwrap().path).collect()
}

fn text(explanation: &Explanation) -> String {
    let brief = Brief { opening: Vec::new(), explanation, code: &|_, _| None, last_step: 30 };
    Vec::from_iter(brief.lines(Room::UNLIMITED).iter().map(|line| line.text())).join("\n")
}

#[test]
fn a_batch_that_happens_to_be_larger_is_a_bystander() {
    let captures = |early, late| {
        vec![after(10, &[early, ("x", 1, MIB)]), after(30, &[late, ("x", 1, 3 * MIB)])]
    };
    let list = || captures(("losses[*]", 10, 8), ("losses[*]", 30, 8));
    assert_eq!(suspects(8, Curve::default(), list()), ["losses[*]"]);
    let joined = captures(("all", 1, 80), ("all", 1, 240));
    assert_eq!(suspects(8, Curve::default(), joined), ["all"]);
    // Batches of many sizes may have got into the rate too.
    assert_eq!(suspects(MIB / 10, curve(&[(4 * MIB, 0), (MIB, 0)]), list()), ["losses[*]"]);
}

#[test]
fn what_falls_between_two_captures_does_not_grow() {
    let at = |step, x| after(step, &[("all", 1, step as u64 * MIB), ("x", 1, x * MIB)]);
    assert_eq!(suspects(MIB, Curve::default(), vec![at(10, 2), at(20, 1), at(30, 9)]), ["all"]);
}

#[test]
fn holders_come_in_the_order_of_their_gains_and_the_largest_is_named_too() {
    let at = |step| {
        after(
            step,
            &[("logits", 1, 900 * MIB), ("old[*]", 100 + step, MIB), ("new[*]", step, 2 * MIB)],
        )
    };
    assert_eq!(suspects(3 * MIB, Curve::default(), vec![at(10), at(30)]), ["new[*]", "old[*]"]);
    let text = text(&growing(Counter::Requested, 3 * MIB, Curve::default(), vec![at(10), at(30)]));
    assert!(text.contains("900 MiB  logits, from empty at train.py:4 (not growing)"), "{text}");
    assert!(!text.contains("elsewhere"), "{text}");
}

#[test]
fn what_is_held_from_outside_python_is_no_cycle_and_has_no_lesson() {
    let explained = |collectable| {
        let mut capture = after(30, &[("hook → closure → mask", 1, MIB)]);
        let variable = capture.roots[0].variable.as_mut().unwrap();
        (variable.reach, variable.collectable) = (Reach::Garbage, collectable);
        growing(Counter::Requested, 1, Curve::default(), vec![after(10, &[]), capture])
    };
    let outside = explained(None);
    assert!(!text(&outside).contains("cycle") && outside.holders[0].cycle.is_none());
    assert_eq!(Cause::of(&outside), None);
    assert_eq!(Cause::of(&explained(Some(true))), Some(Cause::ObjectCycle));
}

#[test]
fn the_caches_of_many_streams_are_told_from_a_trail_of_sizes() {
    let explained = |streams: u64| {
        let segment =
            |size| Segment { number: 0, size, small: false, expandable: false, blocks: Vec::new() };
        let made_at = Some(Place { file: "train.py".to_owned(), line: 11 });
        let cached = 120 * MIB / streams;
        let stream = Stream { is_default: false, made_at, reserved: cached, cached };
        let device = DeviceCapture {
            counters: Counters { reserved: 120 * MIB, ..Counters::default() },
            segments: [20 * MIB, 40 * MIB, 60 * MIB].map(segment).to_vec(),
            streams: vec![stream; streams as usize],
            ..DeviceCapture::default()
        };
        let moment = Moment::Reserved { device: 0, bytes: 120 * MIB };
        let capture = Capture { moment, devices: vec![device], ..Capture::default() };
        growing(Counter::Reserved, MIB, Curve::default(), vec![capture])
    };
    let (many, one) = (explained(6), explained(1));
    assert!(text(&many).contains("120 MiB  cached by 6 streams made at train.py:11, 20 MiB each"));
    assert!(!text(&one).contains("stream"));
    assert_eq!([Cause::of(&many), Cause::of(&one)], [None, Some(Cause::GrowingSizes)]);
}

#[test]
fn a_usual_step_is_looked_at_only_beside_a_far_larger_one() {
    let usual = |steps: &[(u64, u64)]| outlier::usual_peak(&curve(steps), 0);
    let lengths = [(0, 0), (0, 10), (0, 14), (0, 12), (0, 19), (0, 90), (0, 13)];
    assert_eq!(usual(&lengths), Some(Moment::Allocated { device: 0, bytes: 14 }));
    assert_eq!(usual(&lengths[..5]), None);
    // In a leak, the last peak is the highest, but no step is larger than another.
    assert_eq!(usual(&[(0, 0), (9, 10), (18, 19), (27, 28), (36, 37)]), None);
}

/// At the peak of one of four ranks. Sizes are in MiB, and a path tells what its tensors are.
fn on_a_rank(variables: &[(&str, usize, u64)]) -> Option<Cause> {
    let mut capture = after(
        1,
        &Vec::from_iter(variables.iter().map(|&(path, count, size)| (path, count, size * MIB))),
    );
    let device = &mut capture.devices[0];
    for (root, block) in capture.roots.iter_mut().zip(&mut device.segments[0].blocks) {
        let variable = root.variable.as_mut().unwrap();
        match variable.path.as_str() {
            "weights" => variable.role = Role::Parameter,
            "gradients" => block.link = Link::Gradient,
            path if path.ends_with(".state") => variable.role = Role::OptimizerState,
            path if path.ends_with(".fwd_cache[*]") => {
                let (by, slot) = (root.origin.clone(), "input".to_owned());
                block.link = Link::Saved { by, slot, retained: false };
            }
            _ => {}
        }
        device.counters.requested += block.requested;
    }
    let (moment, notable) = (capture.moment, device.counters.requested / 10);
    let record = Record { captures: vec![capture], ..Record::default() };
    let explanation =
        &explain(&record, Question { finding: None, moment, device: 0 }, &[]).unwrap();
    OnARank { explanation, world: 4, at_the_start: None, notable }.cause()
}

#[test]
fn ddp_has_a_lesson_for_what_it_holds_twice_or_whole() {
    let with = |other| on_a_rank(&[("weights", 8, 4), ("DDP's buckets", 2, 16), other]);
    assert_eq!(with(("gradients", 8, 4)), Some(Cause::GradientsTwice));
    assert_eq!(with(("optimizer.state", 16, 4)), Some(Cause::ReplicatedState));
    // One that is on its way into its bucket, and a shard that happens to be large.
    assert_eq!(with(("gradients", 1, 8)), None);
    assert_eq!(with(("optimizer.optim.state", 2, 31)), None);
}

#[test]
fn fsdp_has_a_lesson_only_if_most_of_the_model_is_whole() {
    let with = |other| on_a_rank(&[("this rank's shard of FSDP's parameters", 8, 1), other]);
    let (gathered, gradients) = ("a gathered block of FSDP's parameters", "whole gradients");
    assert_eq!(with((gathered, 8, 4)), Some(Cause::LargeUnit));
    assert_eq!(with((gradients, 8, 4)), Some(Cause::UnreducedGradients));
    assert_eq!(with((gradients, 1, 32)), Some(Cause::LargeUnit));
    assert_eq!([with((gathered, 3, 8)), with((gradients, 2, 4))], [None, None]);
}

#[test]
fn a_pipeline_may_have_a_micro_batch_in_flight_for_each_stage() {
    let in_flight = |path, count| on_a_rank(&[(path, count, 4)]);
    assert_eq!(in_flight("stage.fwd_cache[*]", 5), Some(Cause::ManyInFlight));
    assert_eq!(in_flight("stage.fwd_cache[*]", 4), None);
    assert_eq!(in_flight("stages[*].fwd_cache[*]", 8), None);
}
