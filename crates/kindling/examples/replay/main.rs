//! Runs programs that were recorded on PyTorch, and writes what the engine does at each step.
//!
//! `cargo run -p kindling --example replay -- [--device cpu|cuda|dry] IN OUT`, and then
//! `pytorch/compare IN OUT`. The book's page on matching PyTorch has the format.

mod program;

use std::process::ExitCode;

const USAGE: &str = "usage: replay [--device cpu|cuda|dry] IN OUT";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::from(2)
}

fn run() -> Result<(), String> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut device = None;
    if let Some(flag) = arguments.iter().position(|argument| argument == "--device") {
        arguments.remove(flag);
        device = Some((flag < arguments.len()).then(|| arguments.remove(flag)).ok_or(USAGE)?);
    }
    let [source, target] = &arguments[..] else { return Err(USAGE.to_owned()) };
    let text = std::fs::read_to_string(source).map_err(|error| format!("{source}: {error}"))?;
    let mut replayed = String::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let at_line = |error: &dyn std::fmt::Display| format!("{source}:{number}: {error}");
        let mut program = serde_json::from_str(line).map_err(|error| at_line(&error))?;
        program::replay(&mut program, device.as_deref()).map_err(|error| at_line(&error))?;
        replayed += &format!("{program}\n");
    }
    std::fs::write(target, replayed).map_err(|error| format!("{target}: {error}"))
}
