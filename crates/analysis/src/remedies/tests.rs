//! The search and its text, on a made-up job whose peak is a formula.

use super::*;
use crate::render::remedies::{Sheet, html, json};
use crate::why::{Fit, Peak, Summary};
use record::remedy::RemedyKind::{self, *};
use record::remedy::{Insertion, Proposal};

const GIB: u64 = 1 << 30;

/// Its peak is in backward or in the update, whichever is higher.
struct Job {
    card: u64,
    fails: Option<RemedyKind>,
    runs: Vec<String>,
}

impl Job {
    fn outcome(&self, change: &Change) -> Outcome {
        let state = 16 * GIB / change.gpus() as u64;
        let activations = if change.has(Checkpointing) { GIB } else { 8 * GIB };
        let is_lean = change.has(FusedUpdate) || change.has(PerParameterUpdate);
        let update = if is_lean { 0 } else { state / 4 };
        let bytes = state + activations.max(update) + if change.has(Autocast) { GIB } else { 0 };
        let has_room = bytes <= self.card;
        let answer = if has_room { Answer::Fits } else { Answer::DoesNotFit };
        Outcome {
            verdict: if has_room { "steady" } else { "out_of_memory" },
            summary: Summary::default(),
            fit: Some(Fit {
                answer,
                needs: Some(bytes),
                available: self.card,
                reasons: Vec::new(),
            }),
            peak: Some(Peak { allocated: bytes, reserved: bytes }),
            has_room,
            failure: None,
            caveats: Vec::new(),
        }
    }
}

impl Runner for Job {
    fn measure(&mut self, change: &Change) -> Result<Remedy, Skipped> {
        self.runs.push(change.name());
        if self.fails.is_some_and(|kind| change.has(kind)) {
            let reason = "it raised <an error>".to_owned();
            return Err(Skipped { name: change.name(), status: Status::Failed, reason });
        }
        Ok(Remedy { change: change.clone(), command: None, outcome: self.outcome(change) })
    }

    fn gets_through(&mut self, change: &Change) -> bool {
        self.outcome(change).has_room
    }
}

fn searched(gib: u64, fails: Option<RemedyKind>) -> (Remedies, Vec<String>) {
    let single = [ExpandableSegments, FusedUpdate, PerParameterUpdate, Checkpointing, Autocast];
    let kinds = single.map(|kind| (kind, 1)).into_iter().chain([2, 4, 8].map(|it| (Sharding, it)));
    let proposals = Vec::from_iter(kinds.map(|(kind, gpus)| Proposal {
        kind,
        gpus,
        insertions: vec![Insertion {
            file: "train.py".to_owned(),
            line: 9,
            indent: "  ".to_owned(),
            code: format!("import os\n{kind:?}(a < b)"),
        }],
        notes: Vec::new(),
        needs_torchrun: false,
        obstacle: None,
        is_done: false,
    }));
    let mut job = Job { card: gib * GIB, fails, runs: Vec::new() };
    let mut remedies = Remedies {
        name: "train.py".to_owned(),
        setting: "PyTorch 2.11, on a simulated GPU".to_owned(),
        job: job.outcome(&Change { parts: Vec::new() }),
        leak: None,
        tried: Vec::new(),
        skipped: Vec::new(),
        answer: None,
    };
    search(&mut remedies, &proposals, &mut job);
    (remedies, job.runs)
}

fn answer_for(gib: u64) -> Option<String> {
    searched(gib, None).0.answer().map(|remedy| remedy.change.name())
}

fn sheet(remedies: &Remedies) -> Sheet<'_> {
    Sheet { remedies, code: &|_, _| Some("train(<model>)".to_owned()), width: 200 }
}

fn text(remedies: &Remedies) -> String {
    Vec::from_iter(sheet(remedies).lines().iter().map(|line| line.text().to_owned())).join("\n")
}

#[test]
fn the_answer_is_the_cheapest_that_fits_and_has_no_spare_part() {
    assert_eq!(answer_for(20).unwrap(), "checkpointing");
    // Two GPUs would do too. The fused update does nothing alone, and is needed.
    assert_eq!(answer_for(17).unwrap(), "fused update + checkpointing");
    assert_eq!(answer_for(16).unwrap(), "sharding over 2 GPUs");
    assert_eq!(answer_for(6).unwrap(), "checkpointing + sharding over 4 GPUs");
}

#[test]
fn a_job_that_fits_gets_each_remedy_alone() {
    let (remedies, runs) = searched(24, None);
    assert_eq!((runs.len(), remedies.answer, remedies.is_solved()), (8, None, true));
    let effects =
        Vec::from_iter(remedies.tried.iter().map(|it| it.outcome.effect_on(&remedies.job)));
    assert_eq!(effects[2..5], [Effect::Same, Effect::Better, Effect::Worse]);
    assert!(text(&remedies).contains("train.py fits as it is"));
}

#[test]
fn where_nothing_fits_the_nearest_is_named() {
    let (remedies, runs) = searched(2, None);
    assert!(!remedies.is_solved() && json(&remedies)["answer"].is_null());
    assert!(runs.iter().all(|name| runs.iter().filter(|&other| other == name).count() == 1));
    let text = text(&remedies);
    assert!(text.contains("No remedy that was tried makes train.py fit"), "{text}");
    assert!(text.contains("checkpointing + sharding over 8 GPUs, which needs 3 GiB"), "{text}");
}

#[test]
fn what_fails_on_two_gpus_is_not_tried_on_more() {
    let (remedies, runs) = searched(2, Some(Sharding));
    assert_eq!(runs.iter().filter(|name| name.contains("sharding")).count(), 1);
    let statuses = Vec::from_iter(remedies.skipped.iter().map(|it| it.status));
    assert_eq!(statuses, [Status::Failed, Status::NotTried, Status::NotTried]);
}

#[test]
fn lines_for_one_place_are_one_piece() {
    let (remedies, _) = searched(17, None);
    let code = remedies.answer().unwrap().change.code();
    assert_eq!(code, "import os\nFusedUpdate(a < b)\nCheckpointing(a < b)\n");
    assert!(
        text(&remedies).contains("\n  import os\n  FusedUpdate(a < b)\n  Checkpointing(a < b)")
    );
}

#[test]
fn the_html_keeps_the_users_text_as_text() {
    let html = html(&sheet(&searched(17, Some(Autocast)).0));
    for text in ["Checkpointing(a &#60; b)", "train(&#60;model&#62;)", "raised &#60;an error&#62;"]
    {
        assert!(html.contains(text), "no {text} in {html}");
    }
    assert!(!html.contains("<model") && !html.contains("<script"));
}
