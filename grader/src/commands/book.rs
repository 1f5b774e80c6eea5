//! `book`: redraws what the book takes from the exercises.

use crate::book;
use crate::files::shown;
use crate::ui::{self, Tone};
use crate::workbook::Workbook;
use anyhow::Result;

pub fn run(workbook: &Workbook, check: bool) -> Result<bool> {
    let stale = book::refresh(workbook, &workbook.select(&[])?, !check)?;
    let (tone, word) = if check { (Tone::Bad, "stale") } else { (Tone::Plain, "changed") };
    let mut lines: Vec<_> =
        stale.iter().map(|path| tone.line(format!("{word}: {}", shown(path)))).collect();
    let current = !check || stale.is_empty();
    lines.push(match current {
        true => Tone::Good.line("The book's plots, listings and contents are current."),
        false => Tone::Code.line(format!("Redraw them with `{}`.", ui::command("book"))),
    });
    ui::print(&lines)?;
    Ok(current)
}
