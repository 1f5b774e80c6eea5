use super::Snapshot;
use super::opcodes::*;
use super::pickle::Pickler;
use crate::render::job_page;
use crate::render::why::job::Report;
use serde_json::json;

const SEEDS: [&[u8]; 3] = [
    include_bytes!("../../../../pytorch/test_scripts/snapshots/leak.pickle"),
    include_bytes!("../../../../pytorch/test_scripts/snapshots/no_optimizer.pickle"),
    include_bytes!("../../../../pytorch/test_scripts/snapshots/fragmented.pickle"),
];

/// Changes a few places. Most changes to a number leave a valid pickle, and so reach the replay.
fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..bytes.len() - 10);
        let number = bytes[at..].iter().position(|byte| [BININT, BININT1, LONG1].contains(byte));
        let number = (at + number.unwrap_or(0) + random.usize(1..7)).min(bytes.len() - 1);
        match random.u8(..10) {
            0 => bytes[at] = random.u8(..),
            1 => drop(bytes.drain(at..at + random.usize(..8))),
            2 => {
                let from = random.usize(..bytes.len() - 10);
                bytes.splice(at..at, bytes[from..from + 10].to_vec());
            }
            3 => {
                let huge = [LONG1, 8, 255, 255, 255, 255, 255, 255, 255, 127];
                let found = bytes[at..].iter().position(|&byte| byte == BININT);
                let start = at + found.unwrap_or(0);
                bytes.splice(start..(start + 5).min(bytes.len()), huge);
            }
            _ => bytes[number] = [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)],
        }
    }
}

/// `FUZZ_ROUNDS` makes it longer.
#[test]
fn a_mutated_snapshot_is_refused_or_explained_and_never_panics() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1500, |text| text.parse().unwrap());
    let mut explained = 0;
    for seed in 0..rounds {
        let mut bytes = SEEDS[seed % SEEDS.len()].to_vec();
        mutate(&mut bytes, &mut fastrand::Rng::with_seed(seed as u64));
        let Ok(snapshot) = Snapshot::read(&bytes) else { continue };
        let use_it = || {
            let diagnosis = &snapshot.diagnose(String::new());
            let report = Report { diagnosis, code: &|_, _| None, lesson: None, width: 80 };
            assert!(!report.lines().is_empty() && !job_page::page(&report, "").is_empty());
            assert!(Snapshot::read(&super::rewrite(&snapshot)).is_ok());
        };
        assert!(std::panic::catch_unwind(use_it).is_ok(), "with the seed {seed}");
        explained += 1;
    }
    assert!(explained > rounds / 10, "only {explained} got past the reader");
}

#[test]
fn every_prefix_of_a_snapshot_is_refused() {
    let whole = SEEDS[2];
    assert!((0..whole.len()).all(|end| Snapshot::read(&whole[..end]).is_err()));
}

/// PyTorch's viewer overflows its stack on a group of some 120,000 items.
#[test]
fn a_long_list_is_written_a_thousand_at_a_time() {
    let bytes = Pickler::dictionary(|it| it.key("").values((0..2500).map(|_| json!(null))));
    let groups = bytes.split(|&byte| byte == MARK);
    let sizes = groups.map(|group| group.iter().filter(|&&byte| byte == NONE).count());
    assert_eq!(Vec::from_iter(sizes), [0, 0, 1000, 1000, 500]);
}
