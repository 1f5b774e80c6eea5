//! What `fit --json` prints. Programs rely on these fields, so they may be added to and never changed.

use crate::remedies::{Outcome, Remedies, Remedy};
use crate::render::json::FORMAT;
use serde_json::{Value, json};

pub fn json(remedies: &Remedies) -> Value {
    let job = &remedies.job;
    json!({
        "format": FORMAT,
        "name": remedies.name,
        "verdict": job.verdict,
        "summary": job.summary,
        "fit": job.fit,
        "peak": peak(job),
        "caveats": job.caveats,
        "failure": job.failure,
        "leak": remedies.leak,
        "answer": remedies.answer().map(|remedy| remedy.change.name()),
        "remedies": Vec::from_iter(remedies.tried.iter().map(|it| remedy(it, job))),
        "skipped": remedies.skipped,
    })
}

fn remedy(Remedy { change, command, outcome }: &Remedy, job: &Outcome) -> Value {
    json!({
        "name": change.name(),
        "parts": change.names(),
        "change": change.code(),
        "insertions": change.insertions(),
        "command": command,
        "gpus": change.gpus(),
        "cost": change.cost(),
        "notes": change.notes(),
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "fit": outcome.fit,
        "peak": peak(outcome),
        "effect": outcome.effect_on(job),
        "caveats": outcome.caveats,
    })
}

fn peak(outcome: &Outcome) -> Option<Value> {
    outcome.peak.map(|peak| json!({ "allocated": peak.allocated, "reserved": peak.reserved }))
}
