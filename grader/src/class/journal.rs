//! The verdicts of a marking so far, so that an interrupted one goes on where it stopped.

use crate::course::toml_file::FORMAT;
use analysis::findings::Verdict;
use anyhow::{Context, Result};
use files::shown;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

#[derive(Clone, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    /// The share of the points that a run which is not fixed has earned.
    #[serde(default)]
    pub share: f64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    seed: u64,
}

/// One JSON value a line: the header, and then a key and its judgement.
pub struct Journal {
    pub seed: u64,
    pub earlier: HashMap<String, Judgement>,
    path: PathBuf,
    file: Mutex<File>,
}

impl Journal {
    /// Goes on with the journal at `path`, unless another seed is asked for.
    pub fn open(path: PathBuf, seed: Option<u64>) -> Result<Self> {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
        let header = text.lines().next().and_then(|line| serde_json::from_str::<Header>(line).ok());
        let resumed = header.filter(|header| {
            header.format == FORMAT && seed.is_none_or(|seed| seed == header.seed)
        });
        // A line that a kill cut short is skipped, and its source is marked again.
        let lines = text.lines().skip(1).filter(|_| resumed.is_some());
        let earlier = lines.filter_map(|line| serde_json::from_str(line).ok()).collect();
        let fresh = || 1 + files::random() % 999_999_999;
        let seed = resumed.as_ref().map(|header| header.seed).or(seed).unwrap_or_else(fresh);
        if resumed.is_none() {
            files::write(&path, serde_json::to_string(&Header { format: FORMAT, seed })?)?;
        }
        Ok(Self { seed, earlier, file: Mutex::new(files::open_lock(&path)?), path })
    }

    pub fn add(&self, key: &str, judgement: &Judgement) -> Result<()> {
        let line = format!("\n{}", serde_json::to_string(&(key, judgement))?);
        let written = self.file.lock().expect("writing cannot panic").write_all(line.as_bytes());
        written.with_context(|| format!("{} cannot be written", shown(&self.path)))
    }

    /// Where the part of a feedback page about this source waits. It is too large for a line here.
    pub fn feedback_file(&self, key: &str) -> PathBuf {
        self.path.with_extension("").join(files::digest([key.as_bytes()]))
    }

    /// The next marking starts afresh, with a seed of its own.
    pub fn close(self) {
        drop(self.file);
        let _ = std::fs::remove_dir_all(self.path.with_extension(""));
        let _ = std::fs::remove_file(self.path);
    }
}
