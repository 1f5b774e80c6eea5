//! What was run, and on what. Two peaks say something about the code only if all this is the same.

use record::format_bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The words before the script, such as `torchrun --nproc-per-node 8`, or all of a command that names none.
    pub launcher: Vec<String>,
    /// From the folder in which `leaklings` was run.
    pub script: Option<String>,
    pub arguments: Vec<String>,
    /// `None` for a snapshot, which records none of this.
    pub pytorch: Option<String>,
    pub simulated: bool,
    /// `None` if a simulation was given no card. That of a real GPU is known only after the run.
    pub card: Option<String>,
    /// These three are the options of the same names.
    pub gpu_memory: Option<u64>,
    pub gpus: Option<usize>,
    pub steps: Option<usize>,
    /// How many the job has. It is known only after the run.
    pub ranks: Option<usize>,
}

/// One thing in which two setups differ, in words.
pub struct Difference {
    pub what: &'static str,
    pub before: String,
    pub after: String,
}

impl Setup {
    pub fn is_a_snapshot(&self) -> bool {
        self.pytorch.is_none()
    }

    /// It passes over what either does not know yet. The script's name is for the caller to judge,
    /// since a script may be renamed.
    pub fn differences(&self, after: &Self) -> Vec<Difference> {
        let pairs = self.facts().into_iter().zip(after.facts());
        let differences = pairs.filter_map(|((what, before), (_, after))| {
            let (before, after) = (before?, after?);
            (before != after).then_some(Difference { what, before, after })
        });
        differences.collect()
    }

    fn facts(&self) -> Vec<(&'static str, Option<String>)> {
        if self.is_a_snapshot() {
            return vec![("the input", Some("a snapshot".to_owned()))];
        }
        let or_none = |text: Option<String>| text.or(Some("none".to_owned()));
        let words = |words: &[String]| {
            let quoted = |it: &String| match it.is_empty() || it.contains(' ') {
                true => format!("{it:?}"),
                false => it.clone(),
            };
            let line = Vec::from_iter(words.iter().map(quoted)).join(" ");
            or_none((!words.is_empty()).then(|| format!("`{line}`")))
        };
        let card = match (self.simulated, self.card.as_deref()) {
            (true, Some(card)) => Some(card.to_owned()),
            (true, None) => Some("none (no `--gpu`)".to_owned()),
            (false, card) => card.map(String::from),
        };
        vec![
            ("the input", Some("a job that was run".to_owned())),
            ("PyTorch", self.pytorch.clone()),
            ("the GPU", Some(if self.simulated { "simulated" } else { "real" }.to_owned())),
            ("the card", card),
            ("the capacity (`--gpu-memory`)", or_none(self.gpu_memory.map(exact_size))),
            ("`--gpus`", Some(self.gpus.unwrap_or(1).to_string())),
            ("`--steps`", or_none(self.steps.map(|it| it.to_string()))),
            ("the number of ranks", self.ranks.map(|it| it.to_string())),
            ("the command", words(&self.launcher)),
            ("the script's arguments", words(&self.arguments)),
        ]
    }
}

/// Sizes that differ must not read the same.
fn exact_size(bytes: u64) -> String {
    let text = format_bytes(bytes);
    if text.parse() == Ok(record::Size(bytes)) { text } else { format!("{bytes} bytes") }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} before, and {} now", self.what, self.before, self.after)
    }
}
