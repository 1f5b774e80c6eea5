//! What `--json` prints. Programs rely on these fields, so they may be added to and never changed.

use super::{price, why};
use crate::course::{Exercise, Status};
use crate::judge::costs::Price;
use crate::judge::{Graded, memory};
use analysis::findings::Counter;
use analysis::render::Line;
use analysis::render::json::{FORMAT, explained};
use analysis::render::why::Room;
use analysis::why::Explanation;
use serde_json::{Value, json};

pub fn list(exercises: &[Exercise], statuses: &[Status]) -> Value {
    let entry = |(exercise, status): (&Exercise, &Status)| {
        json!({
            "name": exercise.slug,
            "number": exercise.number,
            "title": exercise.manifest.title.0,
            "chapter": exercise.manifest.chapter.0,
            "status": status.name(),
        })
    };
    let exercises: Vec<_> = exercises.iter().zip(statuses).map(entry).collect();
    json!({ "format": FORMAT, "exercises": exercises })
}

pub fn check(results: &[Graded], device: &str) -> Value {
    let exercises: Vec<_> = results.iter().map(checked).collect();
    json!({ "format": FORMAT, "device": device, "exercises": exercises })
}

fn checked(graded: &Graded) -> Value {
    let Graded { exercise, run, findings, .. } = graded;
    let budgets = |device| {
        let of = |counter| memory::budget(counter, device, graded.standard());
        json!({ "allocated": of(Counter::Allocated), "reserved": of(Counter::Reserved) })
    };
    let cost = |Price { kind, spent, base, budget }| {
        (kind.name().to_owned(), json!({ "spent": spent, "base": base, "budget": budget }))
    };
    json!({
        "name": exercise.slug,
        "number": exercise.number,
        "verdict": graded.verdict(),
        "findings": findings,
        "notes": graded.notes,
        "budgets": (0..exercise.manifest.device_count()).map(budgets).collect::<Vec<_>>(),
        "costs": serde_json::Map::from_iter(graded.prices().into_iter().map(cost)),
        "price": price::sentence(graded),
        "curve": run.record.curve,
        "results": run.record.training.results,
        "output": run.output,
        "compiler_message": run.compiler_message(),
    })
}

pub fn why(graded: &Graded, explanation: Option<&Explanation>) -> Value {
    let lines = why::lines(graded, explanation, Room::UNLIMITED);
    json!({
        "format": FORMAT,
        "name": graded.exercise.slug,
        "verdict": graded.verdict(),
        "text": lines.iter().map(Line::text).collect::<Vec<_>>(),
        "explanation": explanation.map(explained),
        "devices": Vec::from_iter(explanation.iter().flat_map(|it| &it.each_device).map(explained)),
    })
}
