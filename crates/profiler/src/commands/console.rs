//! All that is printed. Results go to stdout, and everything else to stderr.

use crate::Notice;
use analysis::render::WIDTH;
use analysis::render::bar;
use analysis::render::why::Room;
use analysis::render::{Line, printable};
use anyhow::{Context, Result};
use crossterm::terminal::{Clear, ClearType};
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};

/// With the command above it and the prompt below, this fills a screen of 24 lines.
const HEIGHT: usize = 22;
const BAR: usize = 30;
/// Into a log, work of this many parts reports each tenth on a line of its own.
const WORTH_LOGGING: usize = 100;
/// A job reports there every so many seconds.
const LOG_PERIOD: u64 = 15;

pub fn print(lines: &[Line]) -> Result<()> {
    print_raw(lines.iter().map(|line| line.painted() + "\n").collect::<String>().as_bytes())
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print_raw(format!("{value}\n").as_bytes())
}

pub fn print_raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // As after `| head`: the reader has all it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("the output cannot be written"),
    }
}

pub fn note(text: &str) {
    let lines: Vec<_> = text.lines().map(printable).collect();
    let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
}

pub fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// The listener that the lower layers are given.
pub fn tell(notice: Notice<'_>) {
    let redraws = |total: usize| total > 1 && std::io::stderr().is_terminal();
    match notice {
        Notice::Note(text) => note(text),
        Notice::Warning(text) => warn(text),
        Notice::Progress { label, done, total } => {
            let meter = format!("{label} {} {done}/{total}", bar(done, total, BAR));
            let begins_a_tenth = done > 0 && done * 10 / total != (done - 1) * 10 / total;
            if redraws(total) {
                let _ = write!(std::io::stderr(), "\r{meter}");
            } else if total >= WORTH_LOGGING && begins_a_tenth {
                note(&meter);
            }
        }
        Notice::Finished { label, total } if redraws(total) => {
            let _ = write!(std::io::stderr(), "\r{:1$}\r", "", label.len() + BAR + 20);
        }
        Notice::Finished { .. } => {}
        Notice::Status { text, elapsed } => show_status(text, elapsed.as_secs()),
        Notice::StatusIsOver if redraws(2) => {
            let _ = write!(std::io::stderr(), "\r{}", Clear(ClearType::CurrentLine));
        }
        Notice::StatusIsOver => {}
    }
}

/// For the runs that a longer task is made of, which makes its own remarks.
pub fn tell_only_the_status(notice: Notice<'_>) {
    if !matches!(notice, Notice::Note(_)) {
        tell(notice);
    }
}

fn show_status(text: &str, seconds: u64) {
    static LAST_LOGGED: AtomicU64 = AtomicU64::new(0);
    let line = format!("{seconds} s, {}", printable(text));
    if std::io::stderr().is_terminal() {
        let columns = crossterm::terminal::size().map_or(WIDTH, |(columns, _)| columns.into());
        let line = format!("Ctrl-C answers now. {line}");
        let line = String::from_iter(line.chars().take(columns.saturating_sub(1)));
        let _ = write!(std::io::stderr(), "\r{line}{}", Clear(ClearType::UntilNewLine));
    } else if LAST_LOGGED.swap(seconds / LOG_PERIOD, Ordering::Relaxed) < seconds / LOG_PERIOD {
        note(&line);
    }
}

/// A larger terminal gets more of the quoted lines, and more holders.
pub fn room() -> Room {
    if std::io::stdout().is_terminal()
        && let Ok((columns, rows)) = crossterm::terminal::size()
    {
        let width = usize::from(columns).clamp(WIDTH, 120);
        let height = usize::from(rows).saturating_sub(3).max(HEIGHT);
        return Room { width, height, cuts_code: true };
    }
    Room { width: WIDTH, height: HEIGHT, cuts_code: false }
}
