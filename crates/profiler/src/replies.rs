//! What `leaklings.why()` has said inside a job. All else that a job prints is shown only if it fails.

use std::path::Path;

/// `python/leaklings/live/reply.py` writes it: a string in JSON on each line.
const ANSWERS_FILE: &str = "answers.jsonl";
/// A script may ask at every step.
const MOST_SHOWN: usize = 5;
const MOST_BYTES: u64 = 64 << 20;

/// The last few answers of the run in this folder, for the user. `None` if the script never asked.
pub fn read(run_folder: &Path) -> Option<String> {
    let text = files::read_limited(&run_folder.join(ANSWERS_FILE), MOST_BYTES).ok()?;
    let answers = serde_json::Deserializer::from_slice(&text).into_iter::<String>();
    let answers = Vec::from_iter(answers.map_while(Result::ok));
    let quote = |(index, answer): (usize, &String)| {
        let lines = String::from_iter(answer.lines().map(|line| format!("│ {line}\n")));
        format!(
            "The script asked, and got this answer ({} of {}):\n{lines}",
            index + 1,
            answers.len()
        )
    };
    let last = answers.iter().enumerate().skip(answers.len().saturating_sub(MOST_SHOWN));
    Some(Vec::from_iter(last.map(quote)).join("\n"))
}
