//! The `data` of a `leaklings.why()`. Programs rely on these fields, so they may be added to and never changed.

use super::Line;
use super::json::{FORMAT, explained};
use super::why::live::Report;
use crate::why::Split;
use crate::why::live::DeviceHolders;
use record::Moment;
use serde_json::{Value, json};

pub fn answer(report: &Report<'_>) -> Value {
    let process = report.process;
    let fullest = report.devices.iter().rev().max_by_key(|device| device.requested());
    json!({
        "format": FORMAT,
        "text": Vec::from_iter(report.lines().iter().map(Line::text)),
        "findings": process.findings(),
        "explanation": fullest.map(device),
        "devices": Vec::from_iter(report.devices.iter().map(device)),
        "curve": process.watch.as_ref().map(|watch| watch.curve()),
        "simulated": process.is_simulated,
        "caveats": process.caveats,
    })
}

fn device(holders: &DeviceHolders) -> Value {
    let mut value = explained(&holders.explanation);
    if holders.explanation.moment == Moment::End {
        value["moment"] = json!("now");
    }
    value["split"] = json!(Split::of(&holders.explanation));
    value["likely_workspaces"] = json!(holders.unreached.likely_workspaces);
    value["unattributed"] = json!(holders.unreached.unattributed);
    value
}
