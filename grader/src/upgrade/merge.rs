//! The three kinds of file in which both the owner's edits and the release's are needed.

use super::earlier::RULES;
use anyhow::Result;
use toml_edit::{DocumentMut, Item};

/// The release's `Cargo.toml`, with the owner's address, and the members and dependencies that they have added.
pub fn workspace(own: &str, new: &str) -> Result<String> {
    let own: DocumentMut = own.parse()?;
    let mut merged: DocumentMut = new.parse()?;
    let part = |name: &str| own.get("workspace").and_then(|workspace| workspace.get(name));
    if let Some(members) = merged["workspace"]["members"].as_array_mut() {
        for member in part("members").and_then(Item::as_array).into_iter().flatten() {
            if members.iter().all(|known| known.as_str() != member.as_str()) {
                members.push(member.as_str().unwrap_or_default());
            }
        }
    }
    for (name, dependency) in part("dependencies").and_then(Item::as_table).into_iter().flatten() {
        merged["workspace"]["dependencies"][name].or_insert(dependency.clone());
    }
    let address = part("package").and_then(|package| package.get("repository"));
    if let Some(address) = address.filter(|address| address.as_str() != Some("")) {
        merged["workspace"]["package"]["repository"] = address.clone();
    }
    Ok(merged.to_string())
}

/// The same file without the members that are missing, with which cargo would build nothing.
pub fn without_missing_members(manifest: &str, exists: &dyn Fn(&str) -> bool) -> Result<String> {
    let mut manifest: DocumentMut = manifest.parse()?;
    if let Some(members) = manifest["workspace"]["members"].as_array_mut() {
        let is_there =
            |member: &str| member.contains('*') || exists(&format!("{member}/Cargo.toml"));
        members.retain(|member| member.as_str().is_some_and(is_there));
    }
    Ok(manifest.to_string())
}

/// The owner's `exercise.toml`, with the rules under which the release's references were recorded,
/// and with its hints for a PyTorch version that is new.
pub fn manifest(own: &str, new: &str) -> Result<String> {
    let mut merged: DocumentMut = own.parse()?;
    let new: DocumentMut = new.parse()?;
    for key in RULES {
        match new.get(key) {
            Some(rule) => merged[key] = rule.clone(),
            None => drop(merged.remove(key)),
        }
    }
    if let Some(wording) = new.get("pytorch") {
        merged["pytorch"].or_insert(wording.clone());
    }
    Ok(merged.to_string())
}

/// The owner's `SUMMARY.md`, with a line for each page that is new, and none for one that goes.
/// Each new line follows the one that it follows in the release.
pub fn contents(
    own: &str,
    new: &str,
    is_new: &dyn Fn(&str) -> bool,
    is_gone: &dyn Fn(&str) -> bool,
) -> String {
    let mut merged = Vec::from_iter(own.lines().filter(|line| !page_in(line).is_some_and(is_gone)));
    let mut place = 0;
    // A part's heading comes with the first of its pages, unless the owner has it.
    let mut heading = None;
    for line in new.lines().filter(|line| !line.is_empty()) {
        let is_the_same =
            |own: &&str| *own == line || page_in(line).is_some() && page_in(own) == page_in(line);
        if let Some(found) = merged.iter().position(is_the_same) {
            (place, heading) = (found + 1, None);
        } else if line.starts_with('#') {
            heading = Some(line);
        } else if page_in(line).is_some_and(is_new) {
            let mut lines = heading.take().map_or(Vec::new(), |heading| vec!["", heading, ""]);
            lines.push(line);
            merged.splice(place..place, lines.clone());
            place += lines.len();
        }
    }
    merged.join("\n") + "\n"
}

fn page_in(line: &str) -> Option<&str> {
    line.trim_end().strip_suffix(')')?.rsplit_once("](").map(|(_, page)| page)
}
