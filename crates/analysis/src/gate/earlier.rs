//! Reads the `why --json` of Leaklings 0.2. It has no `setup` and no `peaks`, and has the holders
//! of the peak only if nothing else needed explaining.

use super::Profile;
use crate::why::{GpuPeak, Holding, Kind, Source};
use record::script::Role;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Why {
    verdict: String,
    summary: Summary,
    explanation: Option<Explanation>,
}

#[derive(Deserialize)]
struct Summary {
    peak_requested: Option<u64>,
    peak_allocated: Option<u64>,
    peak_reserved: Option<u64>,
}

#[derive(Deserialize)]
struct Explanation {
    moment: String,
    finding: Option<Value>,
    device: usize,
    counters: Counters,
    holders: Vec<Holder>,
}

#[derive(Deserialize)]
struct Counters {
    requested: u64,
    workspace: u64,
}

#[derive(Deserialize)]
struct Holder {
    origin: Source,
    variable: Option<Variable>,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
struct Variable {
    path: String,
    role: Role,
}

#[derive(Deserialize)]
struct Part {
    how: String,
    bytes: u64,
    #[serde(alias = "made_by")]
    by: Option<Source>,
    slot: Option<String>,
}

pub fn read(json: &Value) -> serde_json::Result<Profile> {
    let Why { verdict, summary, explanation } = Why::deserialize(json)?;
    let has_run = !["crashed", "timeout"].contains(&verdict.as_str());
    let bytes = summary.peak_allocated.or(summary.peak_requested).filter(|_| has_run);
    let at_the_peak = explanation.filter(|it| it.moment == "peak" && it.finding.is_none());
    let peak = bytes.map(|bytes| GpuPeak {
        device: at_the_peak.as_ref().map_or(0, |it| it.device),
        bytes,
        reserved: summary.peak_reserved.unwrap_or(0),
        cut_short: verdict == "out_of_memory",
        holders: at_the_peak.map(|it| holdings(&it, bytes)).unwrap_or_default(),
        ..GpuPeak::default()
    });
    Ok(Profile { verdict, setup: None, peaks: Vec::from_iter(peak) })
}

fn holdings(Explanation { holders, counters, .. }: &Explanation, peak: u64) -> Vec<Holding> {
    let mut all: Vec<Holding> = Vec::new();
    for new in holders.iter().flat_map(|it| it.parts.iter().map(|part| holding(it, part))) {
        // A part was cut in two where some of it is shared.
        let is_alike = |it: &&mut Holding| {
            (&it.path, &it.source, &it.saved) == (&new.path, &new.source, &new.saved)
        };
        match all.iter_mut().find(is_alike) {
            Some(alike) => alike.bytes = alike.bytes.saturating_add(new.bytes),
            None => all.push(new),
        }
    }
    all.push(Holding::overhead(Kind::Workspace, counters.workspace));
    all.push(Holding::overhead(Kind::Rounding, peak.saturating_sub(counters.requested)));
    all
}

fn holding(holder: &Holder, part: &Part) -> Holding {
    let path = holder.variable.as_ref().map(|it| it.path.clone()).unwrap_or_default();
    let (kind, path) = match (part.how.as_str(), holder.variable.as_ref().map(|it| it.role)) {
        ("gradient", _) => (Kind::Gradients, format!("{path} → grad")),
        ("saved", _) => (Kind::SavedActivations, path),
        ("working", _) => (Kind::Rest, "working memory".to_owned()),
        ("parameter", _) | (_, Some(Role::Parameter)) => (Kind::Parameters, path),
        (_, Some(Role::OptimizerState)) => (Kind::OptimizerState, path),
        _ => (Kind::Rest, path),
    };
    let source = part.by.as_ref().unwrap_or(&holder.origin).clone();
    Holding {
        bytes: part.bytes,
        kind,
        path,
        source,
        saved: part.slot.clone(),
        ..Holding::default()
    }
}
