//! What is kept of a run to compare another with. A baseline has these fields alone, and
//! `why --json` has them among its others, so one reader serves both.

use super::matching::{words, words_in};
use super::{Setup, earlier};
use crate::render::json::FORMAT;
use crate::why::{GpuPeak, Holding, Source};
use anyhow::{Context, Result, anyhow, bail, ensure};
use files::shown;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// `why --json` lists every block of a job, and every sample of its curve.
const LARGEST: u64 = 1 << 30;
/// No GPU comes near this, and sums of such figures cannot overflow.
const MOST_BYTES: u64 = 1 << 50;

#[derive(Deserialize)]
pub struct Profile {
    pub verdict: String,
    /// `None` in an output of Leaklings 0.2.
    pub setup: Option<Setup>,
    pub peaks: Vec<GpuPeak>,
}

impl Profile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = shown(path);
        let text = read(path)?;
        let json: Value = serde_json::from_str(&text)
            .map_err(|error| anyhow!("{name} {}", why_it_is_no_json(&text, &error)))?;
        refuse_a_newer_format(&json, &name)?;
        let has = |field: &str| json.get(field).is_some();
        ensure!(
            json["format"] == FORMAT
                && has("verdict")
                && (has("setup") || has("summary") && has("curve")),
            "{name} is JSON, but neither a baseline nor an output of `leaklings why --json`."
        );
        let profile = if has("setup") { Self::deserialize(&json) } else { earlier::read(&json) };
        let mut profile = profile.map_err(|error| anyhow!("{name} is damaged: {error}."))?;
        let is_sound = |peak: &GpuPeak| {
            let held = peak.holders.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
            peak.bytes.max(held) <= MOST_BYTES
        };
        ensure!(profile.peaks.iter().all(is_sound), "{name} is damaged: no GPU has such sizes.");

        // With `--rank`, the top-level verdict is of that rank alone.
        let of_ranks = json["ranks"].as_array().into_iter().flatten();
        let worst = of_ranks.filter_map(|it| it["verdict"].as_str()).find(|it| *it != "steady");
        if let Some(worst) = worst.filter(|_| profile.verdict == "steady") {
            profile.verdict = worst.to_owned();
        }
        Ok(profile)
    }

    /// An error if a baseline that is written to `path` would replace something else.
    pub fn ensure_replaceable(path: &Path) -> Result<()> {
        if !path.exists() {
            return Ok(());
        }
        let name = shown(path);
        let not_ours =
            || format!("{name} is no baseline, so it was left as it is. Name another file");
        let text = read(path).with_context(not_ours)?;
        if let Ok(json) = serde_json::from_str(&text) {
            refuse_a_newer_format(&json, &name)?;
        }
        // One that is cut short, or has a merge conflict, is just what needs to be written again.
        let is_ours = text.trim_start().starts_with(['{', '<'])
            && ["\"format\"", "\"verdict\""].iter().all(|field| text.contains(field));
        ensure!(is_ours || text.trim().is_empty(), "{}.", not_ours());
        Ok(())
    }

    /// Whether most of its code is still there, in the `text` of the files that it names.
    ///
    /// It counts pairs of neighbouring words. So an edited line counts in part, and a short one that
    /// any script has, such as `loss.backward()`, counts for little.
    pub fn has_its_lines_in(&self, text: impl Fn(&str) -> Option<String>) -> bool {
        let mut pairs = BTreeMap::<&str, BTreeSet<String>>::new();
        let pairs_of =
            |words: Vec<&str>| BTreeSet::from_iter(words.windows(2).map(|it| it.join(" ")));
        for Holding { source, .. } in self.peaks.iter().flat_map(|peak| &peak.holders) {
            if source.code.is_some() {
                pairs.entry(&source.file).or_default().extend(pairs_of(words(source)));
            }
        }
        let (mut all, mut found) = (0, 0);
        for (file, pairs) in pairs {
            let now = pairs_of(words_in(&text(file).unwrap_or_default()));
            all += pairs.len();
            found += pairs.intersection(&now).count();
        }
        3 * found > 2 * all
    }

    /// For a project to commit. Each holder has one line, and nothing in it changes unless the memory or its code does.
    pub fn as_a_baseline(&self) -> Result<String> {
        let mut peaks = Vec::new();
        for peak in &self.peaks {
            let mut holders = Vec::new();
            for holding in &peak.holders {
                let source = lasting(&holding.source);
                let holding = Holding { source, set_at: None, ..holding.clone() };
                holders.push(format!("\n      {}", serde_json::to_string(&holding)?));
            }
            let during = peak.during.as_ref().map(lasting);
            let head = GpuPeak { during, holders: Vec::new(), ..peak.clone() };
            let head = serde_json::to_string(&head)?;
            let head = head.strip_suffix("]}").expect("`holders` is the last field");
            peaks.push(format!("    {head}{}\n    ]}}", holders.join(",")));
        }
        Ok(format!(
            "{{\n  \"format\": {FORMAT},\n  \"verdict\": {},\n  \"setup\": {},\n  \"peaks\": [\n{}\n  ]\n}}\n",
            serde_json::to_string(&self.verdict)?,
            serde_json::to_string_pretty(&self.setup)?.replace('\n', "\n  "),
            peaks.join(",\n")
        ))
    }
}

/// Without this machine's folders, and without the line's number where its text is known.
fn lasting(source: &Source) -> Source {
    let mut source = source.clone();
    if Path::new(&source.file).has_root() {
        source.file = files::name_of(Path::new(&source.file));
    }
    if source.code.is_some() {
        (source.line, source.cell) = (None, None);
    }
    source
}

fn read(path: &Path) -> Result<String> {
    record::text::decode(&files::read_limited(path, LARGEST)?)
        .map_err(|why| anyhow!("{} is no JSON text: {why}.", shown(path)))
}

fn refuse_a_newer_format(json: &Value, name: &str) -> Result<()> {
    match json["format"].as_u64() {
        Some(format) if format > u64::from(FORMAT) => bail!(
            "{name} is in format {format}, and this release reads only format {FORMAT}. Upgrade Leaklings."
        ),
        _ => Ok(()),
    }
}

fn why_it_is_no_json(text: &str, error: &serde_json::Error) -> String {
    if text.trim().is_empty() {
        "is empty: the command that wrote it may have failed.".to_owned()
    } else if text.lines().any(|line| line.starts_with("<<<<<<< ")) {
        "has the marks of a merge conflict.".to_owned()
    } else if text.starts_with("version https://git-lfs") {
        "is a pointer of Git LFS. Run `git lfs pull` first.".to_owned()
    } else if error.is_eof() {
        format!("is cut short, at line {}.", error.line())
    } else if text.lines().any(|line| line.starts_with("Running ")) {
        "is not JSON: it has the progress that `why` prints to stderr. Leave out `2>&1`.".to_owned()
    } else {
        format!("is not JSON: {error}.")
    }
}
