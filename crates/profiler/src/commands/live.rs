//! `live`: what the Python package calls. It is hidden, since only the package of the same release speaks with it.
//!
//! It reads one question from stdin and prints the reply, both in JSON. With a command, it runs
//! that on a simulated GPU instead, as the pytest plugin needs.

use super::console;
use crate::NEEDS_LINUX;
use crate::cards::Card;
use crate::kit::Kit;
use analysis::render::why::live::Report;
use analysis::render::why::marked_test::verdict;
use analysis::render::{Line, live_html, live_json};
use analysis::why::live::{Process, Sources};
use analysis::why::marked_test::{MarkedTest, parse_limit};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

/// Where no card is named.
const USUAL_CAPACITY: u64 = 80 << 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// The card to simulate
    #[arg(long, value_name = "NAME", value_parser = Card::find)]
    gpu: Option<&'static Card>,
    /// A command to run on a simulated GPU
    #[arg(last = true)]
    command: Vec<String>,
}

/// `python/leaklings/live/schema.py` writes it.
#[derive(Deserialize)]
struct Request {
    question: Question,
    sources: Sources,
    width: usize,
}

#[derive(Deserialize)]
enum Question {
    Why { process: Box<Process> },
    MarkedTest(Box<MarkedTest>),
    Limit { text: String },
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    match arguments.command.split_first() {
        Some((program, words)) => simulate(program, words, arguments.gpu),
        None => answer(),
    }
}

pub fn answer() -> Result<bool> {
    let request = std::io::read_to_string(std::io::stdin())?;
    let request = serde_json::from_str(&request).context(
        "the question cannot be read. The `leaklings` command and the package may be of different releases, so install them again",
    )?;
    console::print_json(&reply(request))?;
    Ok(true)
}

fn reply(Request { question, sources, width }: Request) -> Value {
    match question {
        Question::Why { process } => {
            let devices = &process.holders();
            let report = Report { process: &process, devices, sources: &sources, width };
            let html = live_html::answer(&Report { width: usize::MAX, ..report });
            json!({ "data": live_json::answer(&report), "html": html })
        }
        Question::MarkedTest(test) => {
            let (outcome, lines) = verdict(&test, &sources, width);
            json!({ "outcome": outcome, "text": Vec::from_iter(lines.iter().map(Line::text)) })
        }
        Question::Limit { text } => match parse_limit(&text) {
            Ok(bytes) => json!({ "bytes": bytes }),
            Err(problem) => json!({ "problem": problem }),
        },
    }
}

fn simulate(program: &str, words: &[String], card: Option<&Card>) -> Result<bool> {
    ensure!(cfg!(target_os = "linux"), NEEDS_LINUX);
    let mut kit = Kit::unpack(Path::new(program))?;
    let budget = card.map(Card::budget);
    kit.simulate(1);
    let capacity = budget.as_ref().map_or(USUAL_CAPACITY, |it| it.capacity.usual);
    kit.set("NULLCUDA_BYTES", capacity.to_string());
    if let (Some(card), Some(budget)) = (card, budget) {
        kit.set("NULLCUDA_CONTEXT", budget.outside().usual.to_string());
        kit.set("NULLCUDA_CARD", card.for_the_runtime());
        kit.set("NULLCUDA_L2", (card.cache << 20).to_string());
    }
    // What is compiled and timed for a simulated card must not get into the user's caches.
    kit.set("TORCHINDUCTOR_CACHE_DIR", kit.folder.join("inductor"));
    kit.set("TRITON_CACHE_DIR", kit.folder.join("triton"));
    let mut command = kit.with_libraries(Command::new(program))?;
    let status =
        command.args(words).status().with_context(|| format!("{program} did not start"))?;
    ensure!(status.code().is_some(), "the simulated process was ended by {status}");
    Ok(status.success())
}
