//! A progress bar on stderr.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;

const BAR: usize = 30;
/// Into a log, a job this long reports each tenth on a line of its own.
const WORTH_LOGGING: usize = 100;

pub struct Meter {
    label: String,
    total: usize,
    done: Mutex<usize>,
    redraws: bool,
}

pub fn bar(done: usize, total: usize, width: usize) -> String {
    let filled = done * width / total.max(1);
    format!("[{}{}]", "#".repeat(filled), "-".repeat(width - filled))
}

impl Meter {
    pub fn new(label: &str, total: usize) -> Self {
        let redraws = total > 1 && std::io::stderr().is_terminal();
        let meter = Self { label: label.to_owned(), total, done: Mutex::new(0), redraws };
        meter.draw(0);
        meter
    }

    pub fn advance(&self) {
        let mut done = self.done.lock().expect("drawing cannot panic");
        *done += 1;
        self.draw(*done);
    }

    fn draw(&self, done: usize) {
        let text = format!("{} {} {done}/{}", self.label, bar(done, self.total, BAR), self.total);
        if self.redraws {
            let _ = write!(std::io::stderr(), "\r{text}");
        } else if self.total >= WORTH_LOGGING
            && done > 0
            && done * 10 / self.total != (done - 1) * 10 / self.total
        {
            super::note(&text);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.redraws {
            let _ = write!(std::io::stderr(), "\r{:1$}\r", "", self.label.len() + BAR + 20);
        }
    }
}
